"""The parts of `handbell try`."""
