"""The push policy of a run, and the verdict on a write: a pure function of its refs and its files."""

import os
import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Literal

from handbell.domain.errors import Problem
from handbell.domain.inputs import Inputs
from handbell.domain.job import Platform
from handbell.domain.plan import Branch
from handbell.domain.policy import PushPolicy, SandboxPolicy
from handbell.domain.thread import Thread
from handbell.domain.write import File, Move, Write
from handbell.text.templating import render

HEADS = "refs/heads/"

UNTRUSTED_WRITE_LIMIT = 20
MOVE_LIMIT = 100
PATHS_SHOWN = 5

_MALFORMED = re.compile(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|/\.|[/.]$")
# GitHub's API reads `heads/main` as `main`, so a new branch of that name would allow moving the other.
_AMBIGUOUS = re.compile(r"refs/heads/((refs|heads|tags|remotes)/.*|HEAD|@)")
_EARLIER = "An earlier step of the job made this file, or one with the same content."  # one note for many files
_UNNAMED = "A commit message, or an upload that names no file,"


def is_repository(name: str) -> bool:
    return bool(re.fullmatch(r"[\w-]+/[\w.-]+", name, re.ASCII)) and not name.endswith(("/.", "/.."))


def is_leased(policy: PushPolicy, change: Move, home: str) -> bool:
    """Whether it is a change of the pull request's branch, and that may be forced while nobody else has pushed."""
    is_working = (change.repository, change.ref) == (home, HEADS + policy.working_branch)
    return bool(policy.lease) and is_working and policy.default_branch not in ("", policy.working_branch)


def plan_pushes(
    of_mode: PushPolicy,
    inputs: Inputs,
    platform: Platform,
    sandbox: SandboxPolicy,
    branch: Branch | None,
    thread: Thread | None,
    *,
    is_asked: bool,
    untrusted_actor: bool,
) -> PushPolicy:
    policy = replace(
        of_mode,
        protected_paths=platform.protecting(inputs.protected_paths),
        max_writes=UNTRUSTED_WRITE_LIMIT if untrusted_actor and inputs.max_writes is None else inputs.max_writes,
        commands_only_push=sandbox.commands_only_push,
        commands_only_read=sandbox.shell and inputs.commits_by_api,
    )
    if sandbox.fork and policy.scope == "any_branch":  # its code could otherwise merge its own pull request
        policy = replace(policy, scope="working_branch")
    if branch:
        policy = replace(policy, base_branch=branch.base, start=branch.tip)
    if thread and thread.pull:
        is_forceable = branch and not branch.is_own and branch.name != policy.default_branch
        lease = thread.pull.head_sha if is_forceable and is_asked and not untrusted_actor else ""
        policy = replace(policy, base_branch=thread.pull.base_ref, pull=thread.number, lease=lease)
    return policy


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
    if reason := _objection(write, policy, state):
        return Decision("refuse", reason)
    if paths := refused_paths(write.files, policy, state):
        return Decision("refuse", _about_paths(paths, is_push=write.kind == "push"), paths)
    if write.counts and policy.max_writes is not None and state.writes_made >= policy.max_writes:
        return Decision("refuse", _refusal("max_writes", limit=policy.max_writes), is_over_limit=True)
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


def _objection(write: Write, policy: PushPolicy, state: State) -> str:
    """Why the write is refused, whatever its files hold, or nothing."""
    if policy.plans_only and (write.moves or write.kind == "push" or write.opens_pull):
        return _refusal("plans_only")
    if policy.scope == "nothing" and write.author != "handbell" and not write.moves:
        return _refusal("read_only")
    if len(write.moves) > MOVE_LIMIT:
        return _refusal("too_many_refs", limit=MOVE_LIMIT)
    if write.objection:
        return write.objection
    if policy.commands_only_read and write.author == "agent":
        return _refusal("commands_only_read")
    if policy.commands_only_push and write.author == "agent" and write.kind != "push":
        return _refusal("commands_only_push")
    for move in write.moves:
        if rule := _broken_rule(move, policy, state):
            default = state.default_branches.get(move.repository)
            return _refusal(rule, move=move, working_branch=policy.working_branch, default_branch=default)
    return ""


def _broken_rule(move: Move, policy: PushPolicy, state: State) -> str:
    """The name of the rule that forbids moving the ref, or nothing."""
    if state.secrets_in(move.ref.encode(errors="replace")):
        return "credential_in_ref"
    if policy.scope == "nothing":
        return "no_push"
    if not move.ref.startswith("refs/") or _MALFORMED.search(move.ref):
        return "malformed_ref"
    if move.ref.startswith("refs/replace/"):
        return "replacement_ref"
    if policy.scope == "any_branch":
        default = state.default_branches.get(move.repository)
        is_default = move.ref == HEADS + default if default else move.ref.startswith(HEADS)
        return "default_branch" if is_default and move.loses_history else ""
    return _broken_rule_of_tag_mode(move, policy, state)


def _broken_rule_of_tag_mode(move: Move, policy: PushPolicy, state: State) -> str:
    if move.restores:
        return "restores_dropped_commits"
    if move.kind == "force" and is_leased(policy, move, state.home):
        if not move.old:
            return "force_without_lease"
        return "" if move.old == (state.last_push or policy.lease) else "stale_lease"
    if not move.ref.startswith(HEADS):
        return "not_a_branch"
    if (move.repository, move.ref) in state.created:
        return ""
    if (move.repository, move.name) == (state.home, policy.working_branch):
        return "only_forward" if move.loses_history else ""
    if move.kind != "create":
        return "other_branch"
    return "ambiguous_name" if _AMBIGUOUS.fullmatch(move.ref) else ""


def _refusal(rule: str, **values: object) -> str:
    return render("policy/refusal.md", rule=rule, **values)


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
