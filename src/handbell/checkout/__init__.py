"""The checkout as the run finds it, and the commits and the branch that the run starts from."""
