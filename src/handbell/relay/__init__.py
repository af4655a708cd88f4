"""The loopback relay that holds the credentials."""
