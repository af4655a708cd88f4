"""Text on its way in and out: sanitising, making inert, markers, splitting and templates."""
