"""Prepares the agent's text for posting."""

from collections.abc import Callable

from handbell.text.marker import strip_markers


def outgoing(text: str, redact: Callable[[str], str]) -> str:
    """Removes markers and secrets, and changes nothing else: code and suggestions must arrive as written."""
    # In this order, because removing a marker could join the halves of a secret.
    return redact(strip_markers(text))
