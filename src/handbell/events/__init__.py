"""What happened on the forge, and whether it is a request."""
