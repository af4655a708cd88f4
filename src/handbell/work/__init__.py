"""What the agent changed, and how it gets onto a branch."""
