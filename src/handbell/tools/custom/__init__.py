"""The user's own tools: commands and Python functions."""
