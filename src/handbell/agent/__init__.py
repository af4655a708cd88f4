"""The Claude Code session."""
