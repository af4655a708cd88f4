"""Running git, and reading and building its objects."""
