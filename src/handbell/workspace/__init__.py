"""The checkout, through one git wrapper."""
