"""Rewrites the steps of claude-code-action for handbell."""
