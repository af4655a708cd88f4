"""What people say to a run: handbell's own commands, and mentions that arrive while it works."""
