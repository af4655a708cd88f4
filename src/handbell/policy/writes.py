"""The verdict on a write, and what the classifiers of every forge share."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from handbell.domain.policy import PushPolicy
from handbell.domain.write import MoveKind, Write
from handbell.policy import refs

MOVE_LIMIT = 100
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
    """Why a request is not passed on. `reasons` has one for each of its refused writes, by `Write.what`."""

    def __init__(self, reason: str, status: int = 403, *, reasons: Mapping[str, str] | None = None) -> None:
        super().__init__(reason)
        self.status, self.reasons = status, reasons or {}


@dataclass(frozen=True, kw_only=True)
class State:
    """What is known of the run and the forge when a write is judged. Repositories are in lower case."""

    home: str
    default_branches: Mapping[str, str] = field(default_factory=dict)
    created: Collection[tuple[str, str]] = ()  # the repository and ref of each branch that this run made
    dry_run: bool = False


@dataclass(frozen=True)
class Decision:
    action: Literal["allow", "refuse", "withhold"]
    reason: str = ""  # of a refusal, with its remedy


def judge(write: Write, policy: PushPolicy, state: State) -> Decision:
    for clause in (_is_open, _is_understood, _moves_allowed_refs):
        if reason := clause(write, policy, state):
            return Decision("refuse", reason)
    return Decision("withhold" if state.dry_run else "allow")


def _is_open(write: Write, policy: PushPolicy, _: State) -> str:
    is_early = policy.scope == "nothing" and write.author != "handbell" and not write.moves
    return "The repository is read-only at this point of the run." if is_early else ""


def _is_understood(write: Write, *_: object) -> str:
    return f"One request may change {MOVE_LIMIT} refs at most." if len(write.moves) > MOVE_LIMIT else write.objection


def _moves_allowed_refs(write: Write, policy: PushPolicy, state: State) -> str:
    for move in write.moves:
        default = state.default_branches.get(move.repository, "")
        if reason := refs.objection(policy, move, home=state.home, default_branch=default, created=state.created):
            return reason
    return ""


def branch_ref(name: object) -> str:
    return refs.HEADS + str(name).removeprefix(refs.HEADS)


def forward_unless(forced: object) -> MoveKind:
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
