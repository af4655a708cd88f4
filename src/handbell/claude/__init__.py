"""Claude Code's formats: arguments, rules, settings, project files and tool calls."""
