"""Claude Code as a teammate on GitHub issues and pull requests."""

__version__ = "0.1.0"
