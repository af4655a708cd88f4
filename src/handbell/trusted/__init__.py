"""The agent's configuration, which comes from a trusted revision and not from the branch under work."""
