"""The tools that handbell serves to the agent."""
