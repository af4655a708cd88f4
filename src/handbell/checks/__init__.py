"""Checks: scripts that handbell itself runs on the work, named by the workflow (`verify`) or by the agent."""
