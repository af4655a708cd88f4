"""A write to the forge, described the same way whoever makes it and by whatever route."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Author = Literal["agent", "tool", "handbell"]  # "tool" is the agent, through a tool that handbell serves
Kind = Literal["comment", "review", "issue", "pull request", "discussion", "push", "other"]
MoveKind = Literal["create", "forward", "force", "delete"]

_VERBS = {"post", "create", "add", "submit", "write", "patch", "update"}
PUBLICATIONS: Mapping[Kind, str] = {
    "comment": r"comments?|reply|replies",
    "review": r"reviews?( events)?",
    "issue": r"(?<!sub )issues?",
    "pull request": r"pulls|pull request|pr",
    "discussion": r"discussion",
}


@dataclass(frozen=True)
class Move:
    """A change of a ref. What the request leaves open is looked up. A move not known to be forward counts as forced."""

    kind: MoveKind
    repository: str = ""
    ref: str = ""  # empty for the default branch, or where `node` or `pull` stands for it
    node: str = ""  # the GraphQL id of the repository, the ref or a pull request
    pull: int = 0  # the pull request whose head moves
    old: str = ""  # where the forge requires the ref to be, if the request says so; zeros for nowhere
    new: str = ""  # the commit that it moves to or merges, if the request names one
    restores: bool = False  # it puts back commits that someone dropped from the working branch during the run

    @property
    def name(self) -> str:
        return self.ref.removeprefix("refs/heads/")

    @property
    def loses_history(self) -> bool:
        return self.kind in ("force", "delete")


@dataclass(frozen=True)
class File:
    """A file that a write adds, changes or deletes. Content that belongs to no file has an empty path."""

    path: str
    content: bytes = field(default=b"", repr=False)
    blob: str = ""  # git's id for its new content, in a commit

    @classmethod
    def holding(cls, path: str, secrets: Iterable[str], blob: str = "") -> "File":
        """A file that was too large to keep. Of its content, only the secrets matter."""
        return cls(path, " ".join(secrets).encode(), blob)


@dataclass(frozen=True)
class Write:
    what: str
    text: str = ""  # what a dry run shows
    kind: Kind = "other"
    moves: tuple[Move, ...] = ()
    files: tuple[File, ...] = ()
    objection: str = ""  # why it is refused whatever the policy
    author: Author = "agent"

    @property
    def publishes(self) -> bool:
        return self.kind in PUBLICATIONS

    @property
    def opens_pull(self) -> bool:
        return self.kind == "pull request" and bool(re.search(r"(?i)^POST |create_?pull_?request$", self.what))

    @property
    def counts(self) -> bool:
        """Towards `max_writes`."""
        return self.author != "handbell" and self.kind != "push"


def words_of(operation: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", operation)]


def kind_of(operation: str, fields: Mapping[str, Any] | None = None) -> Kind:
    """What an operation gives people to read, by its verb and its last noun.

    `operation` is a REST method and path, a mutation, a tool or a command of gh. Without `fields`, it is taken to
    have words to post.
    """
    words = words_of(operation)
    verb = next((word for word in (*words[:1], *words[-1:]) if word in _VERBS), None)
    subject = " ".join(word for word in words if word not in _VERBS)
    kind = next((kind for kind, noun in PUBLICATIONS.items() if re.search(rf"\b({noun})$", subject)), None)
    if not (kind and (verb or words[0] in ("pr", "issue"))):  # in `gh pr comment`, the noun is the verb
        return "other"
    if fields is None:
        return kind
    if kind == "review":
        return kind if fields.get("event") else "other"  # without one it stays pending, for its author alone
    return kind if fields.get("body") or verb in ("post", "create") else "other"
