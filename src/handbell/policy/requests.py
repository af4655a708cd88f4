"""What the classifiers of every forge share."""

import base64
import hashlib
import re
from collections.abc import Callable
from typing import Any

from handbell.domain.write import File, MoveKind, words_of
from handbell.policy.writes import HEADS

UNCLASSIFIED = (
    "handbell cannot tell whether this would move a ref or expose a credential, so it is refused. "
    "Use git to change branches."
)
CREDENTIALS = "Credentials cannot be read, made or revoked from inside a run. git and gh work without them."

IN_THE_ADDRESS = "Send a write's parameters as JSON, not in the address."
WRITE_METHODS = ("POST", "PUT", "PATCH", "DELETE")
PULL_NUMBER = re.compile(r"[1-9][0-9]{0,9}")
_FILE_CONTENT = ("content", "contents")
_MOVES_NO_REF = re.compile(r"linked branch|branch protection|commit comment|file as viewed|auto merge|merge pull")
_ABOUT_REFS = re.compile(
    r"\b(git|branch(es)?|(ref|commit|tag|file|content|patch|suggestion|merge|import|migration|mirror|token|key)s?"
    r"|credentials?|push|rebase|sync|history|autofix|(delete|transfer|rename) (repo|repository|organization))\b"
)


def may_move_a_ref(operation: str) -> bool:
    """Whether the name or path of an operation that no classifier knows speaks of refs, files or credentials."""
    return bool(_ABOUT_REFS.search(_MOVES_NO_REF.sub("", " ".join(words_of(operation)))))


def branch_ref(name: object) -> str:
    return HEADS + str(name).removeprefix(HEADS)


def forward_unless(forced: object) -> MoveKind:
    return "forward" if forced is None or forced is False else "force"


def kind_between(old: str, new: str, otherwise: MoveKind) -> MoveKind:
    """An id of zeros stands for a ref that does not exist."""
    if not new.strip("0"):
        return "delete"
    return otherwise if old.strip("0") else "create"


def file_of(path: object, content: object = None, *, is_text: bool = False) -> File:
    """Secrets are sought in the content both as it is and as base64. Its id is of the one that the forge stores."""
    given = str(content or "").encode(errors="replace")
    digits = re.sub(rb"[^A-Za-z0-9+/]", b"", given)
    decoded = base64.b64decode(digits + b"A" * (-len(digits) % 4))
    stored = given if is_text else decoded[: len(digits) * 3 // 4]
    blob = hashlib.sha1(b"blob %d\0%b" % (len(stored), stored), usedforsecurity=False).hexdigest()
    return File(str(path or ""), given + b" " + decoded, blob if path and content else "")


def unnamed_content(value: Any) -> tuple[File, ...]:
    """What `cleaned` leaves as it is, in a request that names no path of the repository: a blob or a gist."""
    match value:
        case list():
            return tuple(file for item in value for file in unnamed_content(item))
        case dict():
            own = [file_of("", value[key]) for key in _FILE_CONTENT if key in value]
            return (*own, *unnamed_content(list(value.values())))
    return ()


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
