"""The stages of a run, in the order that run.py calls them."""
