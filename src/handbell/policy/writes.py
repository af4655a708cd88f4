"""What a request to GitHub's API would do, as far as the relay cares."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from handbell.policy.refs import HEADS, Kind

UNCLASSIFIED = (
    "handbell cannot tell whether this would move a ref or expose a credential, so it is refused. "
    "Use git to change branches."
)
CREDENTIALS = "Credentials cannot be read, made or revoked from inside a run. git and gh work without them."

_FILE_CONTENT = ("content", "contents")
_HARMLESS_NOUN = re.compile(
    r"issue|pull_?request|comment|review|label|reaction|project|discussion|assign|milestone|check|star|upvote|lockable"
    r"|subscription|topic|blocked_?by|file_?as_?viewed|deployment|environment|alert|gist|notification|workflow|jobs"
    r"|^(create|fork|clone_?template)_?repository$|^(create|delete)_?linked_?branch$",
    re.IGNORECASE,
)
_RISKY_NOUN = re.compile(r"(?<!Linked)Branch|Refs?(?![a-z])|Commit|Tag|Token|_(branch|refs?|commit|tag|token)(_|$)")


class Refusal(Exception):
    """The relay's own answer to a request that it does not pass on."""

    def __init__(self, reason: str, status: int = 403) -> None:
        super().__init__(reason)
        self.status = status


@dataclass(frozen=True)
class Move:
    """A change of a ref as the request names it. What the request leaves open is looked up."""

    kind: Kind
    repository: str = ""
    ref: str = ""  # empty for the default branch, or where `node` or `pull` stands for it
    node: str = ""  # the GraphQL id of the repository, the ref or a pull request
    pull: int = 0  # the pull request whose head moves


@dataclass(frozen=True)
class Write:
    what: str
    text: str = ""
    publishes: str = ""  # what people get to read: a comment, review, issue, pull request or discussion
    moves: tuple[Move, ...] = ()
    objection: str = ""


def branch_ref(name: object) -> str:
    return HEADS + str(name).removeprefix(HEADS)


def forward_unless(forced: object) -> Kind:
    return "forward" if forced is None or forced is False else "force"


def is_harmless(operation: str) -> bool:
    """Whether the name of a mutation or tool shows that it is about neither refs nor credentials."""
    return bool(_HARMLESS_NOUN.search(operation)) and not _RISKY_NOUN.search(operation)


def cleaned(value: Any, clean: Callable[[str], str]) -> Any:
    """A JSON value with `clean` applied to its strings, except the content of files."""
    match value:
        case str():
            return clean(value)
        case list():
            return [cleaned(item, clean) for item in value]
        case dict():
            return {key: item if key in _FILE_CONTENT else cleaned(item, clean) for key, item in value.items()}
    return value


def words(value: Any) -> str:
    """The titles and bodies in a JSON value."""
    match value:
        case list():
            found = [words(item) for item in value]
        case dict():
            found = [text for key in ("title", "body") if isinstance(text := value.get(key), str)]
            found += map(words, value.values())
        case _:
            found = []
    return "\n\n".join(filter(None, found))
