"""What happened on GitHub, and whether it is a request."""
