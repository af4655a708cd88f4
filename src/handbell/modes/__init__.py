"""Tag mode and agent mode, behind one interface."""
