"""Credentials for GitHub and the model, and their renewal."""
