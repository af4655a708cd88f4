"""What the agent's processes can see and do."""
