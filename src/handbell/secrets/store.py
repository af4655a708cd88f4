"""The secrets that a run knows. The log, the relay and the write gate all ask here."""

import re
from collections.abc import Callable, Iterable
from functools import cache
from secrets import token_hex

from handbell.secrets.matcher import Matcher

SHORTEST_SCRUBBED = 20  # a gateway's token may be a word, which must not vanish from the agent's code
_SHORTEST_RANDOM_PART = 24
_MARK = "handbell"
# Programs tell the kind of a credential by its prefix. Claude Code chooses the model for its side calls by it.
GITHUB_PREFIX = re.compile(r"gh[pousr]_|github_pat_")
_PREFIX = re.compile(rf"{GITHUB_PREFIX.pattern}|sk-ant-[a-z]+\d*-")


def looks_like_placeholder(text: str) -> bool:
    """Of any run, if its credential has a known prefix."""
    return bool((found := _PREFIX.match(text)) and text.startswith(_MARK, found.end()))


class Placeholders:
    """Only this run's relay knows what each stands for."""

    def __init__(self) -> None:
        self.values: set[str] = set()
        self.of = cache(self.like)  # the one placeholder of a credential

    def like(self, example: str) -> str:
        """A new placeholder with the example's prefix and length."""
        prefix = found[0] + _MARK if (found := _PREFIX.match(example)) else ""
        length = max(len(example) - len(prefix), _SHORTEST_RANDOM_PART)
        placeholder = prefix + token_hex(length)[:length]
        self.values.add(placeholder)
        return placeholder


class Secrets:
    """`announce` is told of each new credential, so that the runner masks it in later steps' logs."""

    def __init__(self, announce: Callable[[str], None] | None = None) -> None:
        self.credentials: set[str] = set()  # the agent gets placeholders for these
        self.placeholders = Placeholders()
        self._announce = announce
        self._tool_credentials: set[str] = set()
        self._tool_values: set[str] = set()

    def add(self, *credentials: str) -> None:
        for credential in filter(None, map(str.strip, credentials)):
            if self._announce and credential not in self.credentials:
                self._announce(credential)
            self.credentials.add(credential)

    def add_from_tools(self, values: Iterable[str], credentials: Iterable[str]) -> None:
        """A custom tool's `values` are only redacted. Its `credentials` are kept from pushes and the model too."""
        self._tool_values.update(values)
        self._tool_credentials.update(credentials)

    @property
    def redacted(self) -> Matcher:
        """What no published text may hold."""
        return Matcher(self.credentials | self._tool_values, shapes=True)

    @property
    def refused(self) -> Matcher:
        """What no push may hold."""
        return Matcher(self.credentials | self._tool_credentials | self.placeholders.values)

    @property
    def scrubbed(self) -> Matcher:
        """What the model may not read. Mere shapes of tokens stay, since a project's tests may need them."""
        return Matcher(each for each in self.credentials | self._tool_credentials if len(each) >= SHORTEST_SCRUBBED)

    def redact(self, text: str) -> str:
        return self.redacted.redact(text)
