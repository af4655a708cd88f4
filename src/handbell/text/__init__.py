"""Text on its way in and out: mentions, sanitiser, redactor, markers, splitting."""
