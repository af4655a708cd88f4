"""Keeps credentials from the agent: their placeholders, and the files that hold copies of them."""
