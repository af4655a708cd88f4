"""Pure decisions: from inputs, event and trusted files to a plan."""
