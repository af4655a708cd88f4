"""What `handbell check` works out about a step, offline and without running any of the repository's code."""
