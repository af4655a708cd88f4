"""The service that hosts the repository."""
