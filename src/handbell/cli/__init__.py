"""The `handbell` command. The action never imports it."""
