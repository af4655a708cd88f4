"""Recognises the run's own secrets in variables and files. Other tokens, which a build may need, are left alone."""

import base64
import re
from collections.abc import Callable, Iterable
from urllib.parse import quote, unquote

from handbell.text.redact import SHORTEST_SECRET, spellings

_BASE64 = re.compile(r"[A-Za-z0-9+/]{12,}={0,2}")


def telling_lines(secret: str) -> set[str]:
    """Line by line, since the copies of a key differ in their line endings."""
    lines = map(str.strip, secret.splitlines())
    return {line for line in lines if len(line) >= SHORTEST_SECRET and not line.startswith("-----")}


class KnownSecrets:
    def __init__(self, secrets: Iterable[str]) -> None:
        secrets = set(secrets)
        lines = telling_lines("\n".join(secrets))
        self._tokens = sorted(lines & secrets, key=len, reverse=True)
        self._spellings = {spelling for line in lines for spelling in spellings(line)}

    def within(self, text: str) -> bool:
        return any(spelling in each for each in {text, unquote(text)} for spelling in self._spellings)

    def drop_lines(self, text: str) -> str:
        if not self.within(text):
            return text
        return "".join(line for line in text.splitlines(keepends=True) if not self.within(line))

    def replace(self, text: str, placeholder: Callable[[str], str]) -> str:
        """Replaces each secret of one line: as it is, as in a URL, and inside base64, as in `user:token`."""

        def plain(text: str) -> str:
            for token in self._tokens:
                for spelling in (token, quote(token, safe="")):
                    if spelling in text:
                        text = text.replace(spelling, placeholder(token))
            return text

        def encoded(found: re.Match[str]) -> str:
            try:
                decoded = base64.b64decode(f"{found[0]}==").decode()
            except ValueError:
                return found[0]
            return base64.b64encode(hidden.encode()).decode() if (hidden := plain(decoded)) != decoded else found[0]

        return _BASE64.sub(encoded, plain(text)) if self.within(text) else text
