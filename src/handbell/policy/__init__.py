"""Pure decisions: which tools, which refs, which writes."""
