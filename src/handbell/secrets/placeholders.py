"""Placeholders for credentials. Only this run's relay knows what each stands for."""

import re
from secrets import token_hex

_SHORTEST_RANDOM_PART = 24
_MARK = "handbell"
# Programs tell the kind of a credential by its prefix. Claude Code chooses the model for its side calls by it.
GITHUB_PREFIX = re.compile(r"gh[pousr]_|github_pat_")
_PREFIX = re.compile(rf"{GITHUB_PREFIX.pattern}|sk-ant-[a-z]+\d*-")


def looks_like_placeholder(text: str) -> bool:
    """Of any run, if its credential has a known prefix."""
    return bool((found := _PREFIX.match(text)) and text.startswith(_MARK, found.end()))


class Placeholders:
    def __init__(self) -> None:
        self.values: set[str] = set()
        self._by_secret: dict[str, str] = {}

    def of(self, secret: str) -> str:
        """The one placeholder of this credential."""
        if secret not in self._by_secret:
            self._by_secret[secret] = self.like(secret)
        return self._by_secret[secret]

    def like(self, example: str) -> str:
        """A new placeholder with the example's prefix and length."""
        prefix = found[0] + _MARK if (found := _PREFIX.match(example)) else ""
        length = max(len(example) - len(prefix), _SHORTEST_RANDOM_PART)
        placeholder = prefix + token_hex(length)[:length]
        self.values.add(placeholder)
        return placeholder
