"""Recognises the run's own secrets in variables and files. Other tokens, which a build may need, are left alone."""

import base64
from collections.abc import Iterable
from urllib.parse import unquote

from handbell.text.redact import SHORTEST_SECRET


def telling_lines(secret: str) -> set[str]:
    """Line by line, since the copies of a key differ in their line endings."""
    lines = map(str.strip, secret.splitlines())
    return {line for line in lines if len(line) >= SHORTEST_SECRET and not line.startswith("-----")}


class KnownSecrets:
    def __init__(self, secrets: Iterable[str]) -> None:
        lines = telling_lines("\n".join(secrets))
        self._forms = lines | {base64.b64encode(f"x-access-token:{line}".encode()).decode() for line in lines}

    def within(self, text: str) -> bool:
        return any(form in spelling for spelling in {text, unquote(text)} for form in self._forms)

    def drop_lines(self, text: str) -> str:
        if not self.within(text):
            return text
        return "".join(line for line in text.splitlines(keepends=True) if not self.within(line))
