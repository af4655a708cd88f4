"""What runs on the runner's own Python, with the standard library alone."""
