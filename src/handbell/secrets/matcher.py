"""Finds known secrets, however they are spelled, and anything shaped like a token."""

import base64
import json
import re
from collections.abc import AsyncIterable, Callable, Iterable, Iterator
from functools import cache
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from handbell.boot.logins import swap_tokens

SHORTEST_SECRET = 8  # anything shorter turns up in ordinary text
_SHORTEST_KEY_LINE = 16
_LONGEST_KEY = 16 << 10
_IGNORED_BYTES = b"\r\n\0"  # without these, base64 that is wrapped into lines and text in UTF-16 read like the rest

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


class Matcher:
    """With `shapes`, it also finds tokens of the well-known kinds that are not among the `secrets`."""

    def __init__(self, secrets: Iterable[str] = (), *, shapes: bool = False) -> None:
        self._secrets = {secret for secret in secrets if len(secret) >= SHORTEST_SECRET}
        self._shapes = _SHAPES if shapes else ()

    @property
    def tokens(self) -> set[str]:
        """The secrets of one line, for which a placeholder can stand."""
        return {secret for secret in self._secrets if secret in secret_lines(secret)}

    def found_in(self, content: bytes) -> frozenset[str]:
        joined = content.translate(None, _IGNORED_BYTES)
        known = (secret for secret in self._secrets if any(needle in joined for needle in _needles(secret)))
        text = content.decode("latin-1") if self._shapes else ""
        shaped = (found[0] for pattern, _ in self._shapes for found in pattern.finditer(text))
        return frozenset((*known, *shaped))

    async def found_in_stream(self, chunks: AsyncIterable[bytes]) -> frozenset[str]:
        overlap = max((len(needle) for secret in self._secrets for needle in _needles(secret)), default=1)
        found, tail = frozenset[str](), b""
        async for chunk in chunks:
            found |= self.found_in(window := tail + chunk)
            tail = window[-_LONGEST_KEY:] if self._shapes else window.translate(None, _IGNORED_BYTES)[-overlap:]
        return found

    def within(self, text: str) -> bool:
        return any(self.found_in(each.encode(errors="replace")) for each in {text, unquote(text)})

    def drop_lines(self, text: str) -> str:
        if not self.within(text):
            return text
        return "".join(line for line in text.splitlines(keepends=True) if not self.within(line))

    def replace(self, text: str, placeholder: Callable[[str], str]) -> str:
        """Replaces each of the `tokens`."""
        return swap_tokens(text, {token: placeholder(token) for token in self.tokens}) if self.within(text) else text

    def redact(self, text: str) -> str:
        # Everything is found before anything is replaced, so that of two overlapping secrets no half is left.
        pieces: list[str] = []
        done = 0
        for start, end, label in sorted(self._spans(text), key=lambda found: (found[0], -found[1])):
            if start >= done:
                pieces += text[done:start], label
            done = max(done, end)
        return "".join(pieces) + text[done:]

    def _spans(self, text: str) -> Iterator[tuple[int, int, str]]:
        for pattern, label in self._shapes:
            for match in pattern.finditer(text):
                yield match.start(), match.end(), label
        for spelling in (spelling for secret in self._secrets for spelling in _spellings(secret)):
            end = 0
            while (start := text.find(spelling, end)) >= 0:
                end = start + len(spelling)
                yield start, end, "[REDACTED]"


TOKEN_SHAPES = Matcher(shapes=True)


def redact_data(value: Any, redact: Callable[[str], str]) -> Any:
    """A copy of a JSON-like value with every string redacted, keys included."""
    match value:
        case str():
            return redact(value)
        case dict():
            return {redact_data(key, redact): redact_data(item, redact) for key, item in value.items()}
        case list() | tuple():
            return [redact_data(item, redact) for item in value]
    return value


def secret_lines(secret: str, shortest: int = SHORTEST_SECRET) -> set[str]:
    """A key is recognised line by line, since its copies differ in their line endings."""
    lines = map(str.strip, secret.splitlines())
    return {line for line in lines if len(line) >= shortest and not line.startswith("-----")}


@cache
def _spellings(secret: str) -> set[str]:
    in_json = (json.dumps(secret, ensure_ascii=ascii_only)[1:-1] for ascii_only in (True, False))
    in_url = quote(secret), quote(secret, safe=""), quote_plus(secret)
    lines = secret_lines(secret.replace("\\n", "\n"), _SHORTEST_KEY_LINE)
    return {secret, *in_json, *in_url, *_in_base64(secret), *lines}


@cache
def _needles(secret: str) -> list[bytes]:
    """The spellings to search binary content for. One that holds another is needless."""
    needles = {form.encode().translate(None, _IGNORED_BYTES) for form in (*_spellings(secret), secret.encode().hex())}
    return [needle for needle in needles if not any(other in needle for other in needles - {needle})]


def _in_base64(secret: str) -> Iterator[str]:
    """Base64 spells a value in three ways, according to what precedes it: `user:` in basic authentication, say."""
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        for offset, shared in ((0, 0), (1, 2), (2, 3)):
            raw = bytes(offset) + secret.encode()
            encoded = encode(raw).decode()
            yield encoded[shared:]
            yield encoded[shared : len(raw) * 4 // 3]  # when something follows it too
