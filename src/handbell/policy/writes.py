"""The verdict on a write: one pure function, of which each rule is a clause, and the protected paths."""

import os
import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Literal

from handbell.domain.errors import Problem
from handbell.domain.policy import PushPolicy
from handbell.domain.write import File, Write
from handbell.policy import refs

MOVE_LIMIT = 100
PATHS_SHOWN = 5

_EARLIER = "An earlier step of the job made this file, or one with the same content."  # one note for many files
_UNNAMED = "A commit message, or an upload that names no file,"


class Refusal(Problem):
    """Why a request is not passed on. `reasons` has one for each of its refused writes, by `Write.what`."""

    def __init__(self, reason: str, status: int = 403, *, reasons: Mapping[str, str] | None = None) -> None:
        super().__init__(reason)
        self.status, self.reasons = status, reasons or {}


@dataclass(frozen=True, kw_only=True)
class State:
    """What is known of the run and the forge when a write is judged. Repositories are in lower case."""

    home: str
    secrets_in: Callable[[bytes], Collection[str]]  # the run's credentials, and their placeholders
    default_branches: Mapping[str, str] = field(default_factory=dict)
    created: Collection[tuple[str, str]] = ()  # the repository and ref of each branch that this run made
    last_push: str = ""  # the commit that this run last put on the working branch
    writes_made: int = 0  # of those that count


@dataclass(frozen=True)
class Decision:
    action: Literal["allow", "refuse"]
    reason: str = ""  # of a refusal, with its remedy
    paths: Mapping[str, str] = field(default_factory=dict)  # that it is refused for, each with its reason
    is_over_limit: bool = False


def judge(write: Write, policy: PushPolicy, state: State) -> Decision:
    for clause in (_is_open, _is_understood, _is_for_this_author, _moves_allowed_refs):
        if reason := clause(write, policy, state):
            return Decision("refuse", reason)
    if paths := refused_paths(write.files, policy, state):
        return Decision("refuse", _about_paths(paths, is_push=write.kind == "push"), paths)
    if write.counts and policy.max_writes is not None and state.writes_made >= policy.max_writes:
        reason = (
            f"This run may make {policy.max_writes} write{'s' * (policy.max_writes != 1)} at most, pushes aside, "
            "and no more are sent. The workflow's `max_writes` sets that limit."
        )
        return Decision("refuse", reason, is_over_limit=True)
    return Decision("allow")


def refused_paths(files: Iterable[File], policy: PushPolicy, state: State) -> dict[str, str]:
    """Why each of these files may not be written, as a sentence. A credential comes first: no patch may show it."""
    is_protected, leaks, protected = protected_by(policy.protected_paths), {}, {}
    for file in files:
        name = _shown(file.path) if file.path else _UNNAMED
        if state.secrets_in(os.fsencode(file.path) + b" " + file.content):
            leaks[file.path] = f"{name} holds one of this run's credentials."
        elif file.blob and policy.earlier.would_publish(file.path, file.blob):
            leaks.setdefault(file.path, _EARLIER)
        elif is_protected(file.path):
            protected[file.path] = f"{name} is one of this run's `protected_paths`."
    return leaks | {path: why for path, why in protected.items() if path not in leaks}


def _is_open(write: Write, policy: PushPolicy, _: State) -> str:
    if policy.plans_only and (write.moves or write.kind == "push" or write.opens_pull):
        return "This run only plans, so nothing is pushed. Give the plan as your final message."
    is_early = policy.scope == "nothing" and write.author != "handbell" and not write.moves
    return "The repository is read-only at this point of the run." if is_early else ""


def _is_understood(write: Write, *_: object) -> str:
    return f"One request may change {MOVE_LIMIT} refs at most." if len(write.moves) > MOVE_LIMIT else write.objection


def _is_for_this_author(write: Write, policy: PushPolicy, _: State) -> str:
    if policy.commands_only_read and write.author == "agent":
        return "In this run, commands can only read the repository. Commit with the tool that signs the commits."
    if policy.commands_only_push and write.author == "agent" and write.kind != "push":
        return (
            "In this run, commands can read the repository and `git push`, and write nothing else. Say in your answer "
            "what should be done. A workflow allows more with a rule such as `Bash(gh:*)` in `--allowedTools`."
        )
    return ""


def _moves_allowed_refs(write: Write, policy: PushPolicy, state: State) -> str:
    for move in write.moves:
        if state.secrets_in(move.ref.encode(errors="replace")):
            return "The name of the ref holds one of this run's credentials. Choose another name."
        default = state.default_branches.get(move.repository, "")
        if reason := refs.objection(
            policy, move, home=state.home, default_branch=default, created=state.created, last_push=state.last_push
        ):
            return reason
    return ""


def _about_paths(paths: Mapping[str, str], *, is_push: bool) -> str:
    more = [f"{len(paths) - PATHS_SHOWN:,} more files are refused too."] if len(paths) > PATHS_SHOWN else []
    remedy = "Take that out of every commit, not only the last, and push the rest." if is_push else "Leave that out."
    reasons = [f"{_shown(path)}: {why}" if why == _EARLIER else why for path, why in paths.items()]
    return " ".join([*reasons[:PATHS_SHOWN], *more, remedy])


def _shown(path: str) -> str:
    """On one line, and as code, since it ends up in git's report and in a comment."""
    return "`" + "".join(char if char.isprintable() and char != "`" else "?" for char in path[:200]) + "`"


@cache
def protected_by(text: str) -> Callable[[str], bool]:
    """Whether a path is protected by an input's patterns. Letter case is ignored, as some file systems ignore it."""
    lines = [line.strip() for line in text.lower().splitlines()]
    patterns = [part.strip() for line in lines if not line.startswith("#") for part in line.split(",")]
    if not any(patterns):
        return lambda path: False
    from pathspec import GitIgnoreSpec  # most runs have no patterns

    try:
        # In a .gitignore, a pattern that starts with ./ would match nothing.
        spec = GitIgnoreSpec.from_lines(re.sub(r"^(!?)\./", r"\1/", pattern) for pattern in patterns)
    except (ValueError, re.error) as error:
        raise Problem(
            f"The input `protected_paths` has a pattern that cannot be read ({error}).",
            "Write one pattern a line, as in .gitignore.",
        ) from error
    return lambda path: bool(path) and spec.match_file(posixpath.normpath(f"/{path.lower()}").lstrip("/"))
