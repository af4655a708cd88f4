"""Finds given secrets in content of any size and type."""

from collections.abc import AsyncIterable, Iterable

from handbell.text.redact import SHORTEST_SECRET, Redactor, spellings

_LONGEST_KEY = 16 << 10


class SecretFinder:
    _ignored = b"\r\n\0"  # without these, base64 that is wrapped into lines and text in UTF-16 read like the rest

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._needles: dict[bytes, str] = {}
        for secret in secrets:
            if len(secret) >= SHORTEST_SECRET:
                forms = {*spellings(secret), secret.encode().hex()}
                needles = {form.encode().translate(None, self._ignored) for form in forms}
                shortest = (needle for needle in needles if not any(other in needle for other in needles - {needle}))
                self._needles |= dict.fromkeys(shortest, secret)
        self._overlap = max(map(len, self._needles), default=1)

    def found_in(self, content: bytes) -> frozenset[str]:
        content = content.translate(None, self._ignored)
        return frozenset(secret for needle, secret in self._needles.items() if needle in content)

    async def found_in_stream(self, chunks: AsyncIterable[bytes]) -> frozenset[str]:
        found, window = frozenset[str](), b""
        async for chunk in chunks:
            window = window[-self._overlap :] + chunk.translate(None, self._ignored)
            found |= self.found_in(window)
        return found


class RedactedFinder(SecretFinder):
    """Finds whatever a redactor would replace, and so also what only has the shape of a token."""

    _ignored = b""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor, self._overlap = redactor, _LONGEST_KEY

    def found_in(self, content: bytes) -> frozenset[str]:
        return frozenset(self._redactor.found_in(content.decode("latin-1")))
