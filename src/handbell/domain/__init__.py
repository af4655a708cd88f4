"""The values that pass between stages. Standard library only, no input or output."""
