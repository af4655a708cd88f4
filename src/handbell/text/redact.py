"""Keeps secrets out of what is published: the run's own values, and anything shaped like a token."""

import base64
import json
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, quote_plus

SHORTEST_SECRET = 8  # anything shorter turns up in ordinary text
SHORTEST_KEY_LINE = 16

# Not in the middle of a word. A colour code, a JSON escape or a URL escape ends in a letter or digit, yet is no word.
_WORD_START = r"(?:(?<![A-Za-z0-9])|(?<=[\d\[]m)|(?<=\\[bfnrt])|(?<=\\u[0-9a-fA-F]{4})|(?<=%[0-9a-fA-F]{2}))"
_PEM_LABEL = r"[A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
_PEM_BODY = r"(?:(?!-----(?:BEGIN|END))[\s\S])"
_PEM_LINE = r"[A-Za-z0-9+/=]{40}"


def _shape(prefix: str, rest: str) -> str:
    """A token that begins a word. The prefix comes first because `re` scans quickly for a literal."""
    return f"{prefix}(?<={_WORD_START}{prefix}){rest}"


_SHAPES = tuple(
    (re.compile(pattern, re.ASCII), f"[REDACTED_{label}]")
    for label, pattern in (
        ("GITHUB_TOKEN", r"gh[pousr]_[A-Za-z0-9]{36,}"),
        ("GITHUB_TOKEN", r"ghs_\d+_[\w-]{16,}(?:\.[\w-]+){0,2}"),
        ("GITHUB_TOKEN", r"github_pat_[A-Za-z0-9]{11}\w*"),
        ("ANTHROPIC_KEY", _shape("sk-ant-", r"[\w-]{20,}")),
        ("AWS_KEY_ID", _shape("A[KS]IA", r"[A-Z0-9]{16}(?![A-Z0-9])")),
        ("SLACK_TOKEN", _shape("xox[bpasr]-", r"[A-Za-z0-9-]{10,}")),
        ("JWT", r"eyJ(?>(?:(?!eyJ)[\w-])+)\.eyJ[\w-]++\.[\w-]+"),
        ("PRIVATE_KEY", rf"-----BEGIN {_PEM_LABEL}(?={_PEM_BODY}*?{_PEM_LINE})(?>{_PEM_BODY}*)-----END {_PEM_LABEL}"),
        ("PRIVATE_KEY", rf"-----BEGIN {_PEM_LABEL}(?>(?:(?>(?:\s|\\[rn])+){_PEM_LINE}[A-Za-z0-9+/=]*)+)"),  # cut short
    )
)


class Redactor:
    def __init__(self) -> None:
        self.secrets: set[str] = set()
        self.tool_secrets: set[str] = set()  # refused in a push like `secrets`, but they get no placeholder
        self._spellings: set[str] = set()

    def add(self, secret: str) -> None:
        secret = secret.strip()
        if not secret:
            return
        self.secrets.add(secret)
        self._spellings |= spellings(secret)

    def add_text(self, value: str) -> None:
        """A value that is kept out of published text, but is not one of handbell's credentials."""
        self._spellings |= spellings(value.strip())

    def __call__(self, text: str) -> str:
        # Everything is found before anything is replaced, so that of two overlapping secrets no half is left.
        pieces: list[str] = []
        done = 0
        for start, end, label in sorted(self._find(text), key=lambda found: (found[0], -found[1])):
            if start >= done:
                pieces += text[done:start], label
            done = max(done, end)
        return "".join(pieces) + text[done:]

    def found_in(self, text: str) -> set[str]:
        return {text[start:end] for start, end, _ in self._find(text)}

    def data(self, value: Any) -> Any:
        """A copy of a JSON-like value with every string redacted, keys included."""
        match value:
            case str():
                return self(value)
            case dict():
                return {self.data(key): self.data(item) for key, item in value.items()}
            case list() | tuple():
                return [self.data(item) for item in value]
        return value

    def _find(self, text: str) -> Iterator[tuple[int, int, str]]:
        for pattern, label in _SHAPES:
            for match in pattern.finditer(text):
                yield match.start(), match.end(), label
        for spelling in self._spellings:
            end = 0
            while (start := text.find(spelling, end)) >= 0:
                end = start + len(spelling)
                yield start, end, "[REDACTED]"


def spellings(secret: str) -> set[str]:
    """The forms in which a secret is recognised. One that is too short has none."""
    lines = secret_lines(secret.replace("\\n", "\n"), SHORTEST_KEY_LINE)
    return {*_escaped(secret), *_in_base64(secret), *lines} if len(secret) >= SHORTEST_SECRET else set()


def secret_lines(secret: str, shortest: int = SHORTEST_SECRET) -> set[str]:
    """A key is recognised line by line, since its copies differ in their line endings."""
    lines = map(str.strip, secret.splitlines())
    return {line for line in lines if len(line) >= shortest and not line.startswith("-----")}


def _escaped(secret: str) -> set[str]:
    in_json = {json.dumps(secret, ensure_ascii=ascii_only)[1:-1] for ascii_only in (True, False)}
    return {secret, quote(secret), quote(secret, safe=""), quote_plus(secret), *in_json}


def _in_base64(secret: str) -> Iterator[str]:
    """Base64 spells a value in three ways, according to what precedes it: `user:` in basic authentication, say."""
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        for offset, shared in ((0, 0), (1, 2), (2, 3)):
            raw = bytes(offset) + secret.encode()
            encoded = encode(raw).decode()
            yield encoded[shared:]
            yield encoded[shared : len(raw) * 4 // 3]  # when something follows it too
