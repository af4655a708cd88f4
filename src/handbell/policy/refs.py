"""The push policy of a run: which refs may move, and how."""

import re
from collections.abc import Collection
from dataclasses import replace

from handbell.domain.inputs import Inputs
from handbell.domain.plan import Branch
from handbell.domain.platform import Platform
from handbell.domain.policy import PushPolicy, SandboxPolicy
from handbell.domain.thread import Thread
from handbell.domain.write import Move

HEADS = "refs/heads/"

_MALFORMED = re.compile(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|/\.|[/.]$")
# GitHub's API reads `heads/main` as `main`, so a new branch of that name would allow moving the other.
_AMBIGUOUS = re.compile(r"refs/heads/((refs|heads|tags|remotes)/.*|HEAD|@)")
UNTRUSTED_WRITE_LIMIT = 20


def is_repository(name: str) -> bool:
    return bool(re.fullmatch(r"[\w-]+/[\w.-]+", name, re.ASCII)) and not name.endswith(("/.", "/.."))


def is_leased(policy: PushPolicy, change: Move, home: str) -> bool:
    """Whether it is a change of the pull request's branch, and that may be forced while nobody else has pushed."""
    is_working = (change.repository, change.ref) == (home, HEADS + policy.working_branch)
    return bool(policy.lease) and is_working and policy.default_branch not in ("", policy.working_branch)


def objection(
    policy: PushPolicy,
    change: Move,
    *,
    home: str,
    default_branch: str,
    created: Collection[tuple[str, str]],
    last_push: str = "",
) -> str:
    """Why the change is refused and what may be done instead, or nothing if it is allowed.

    `home` is the job's repository, `default_branch` that of the changed one (empty if unknown), and `created` holds the
    repository and ref of each branch that this run made. `last_push` is what it last put on the working branch.
    """
    if policy.scope == "nothing":
        return "This run may not push."
    if not change.ref.startswith("refs/") or _MALFORMED.search(change.ref):
        return f"{change.ref!r} is not the name of a ref."
    if change.ref.startswith("refs/replace/"):
        return "Replacement refs change what other refs mean, so they cannot be pushed."
    if policy.scope == "any_branch":
        is_default = change.ref == HEADS + default_branch if default_branch else change.ref.startswith(HEADS)
        if is_default and change.loses_history:
            return (
                f"The default branch is never forced or deleted, and {change.name} "
                f"{'is' if default_branch else 'may be'} that of {change.repository}. "
                "Add commits on top of it, or push to another branch."
            )
        return ""
    if change.restores:
        return (
            f"Someone has rewritten {change.name} during this run, and this push would put back commits that they "
            "dropped. Leave your commits as they are: handbell rebases them when you finish."
        )
    if change.kind == "force" and is_leased(policy, change, home):
        return _objection_to_force(change, last_push or policy.lease)
    return _objection_in_tag_mode(policy.working_branch, change, home, created)


def _objection_to_force(change: Move, lease: str) -> str:
    if not change.old:
        return f"Only `git push` can force {change.name}, since it says which commit it replaces."
    if change.old != lease:
        return (
            f"Someone else has pushed to {change.name} during this run, and a forced push would undo that. "
            "Fetch it, put your commits on top, and push without force."
        )
    return ""


def _objection_in_tag_mode(working_branch: str, change: Move, home: str, created: Collection[object]) -> str:
    allowed = f"You may push to {working_branch} or to a new branch." if working_branch else "Push to a new branch."
    if not change.ref.startswith(HEADS):
        return f"{change.ref} is not a branch, and this run changes no tags or other refs. {allowed}"
    if (change.repository, change.ref) in created:
        return ""
    if (change.repository, change.name) == (home, working_branch):
        if change.loses_history:
            return (
                f"{working_branch} existed before this run, so it only moves forward. "
                "Fetch it, put your commits on top, and push without force."
            )
        return ""
    if change.kind != "create":
        return f"{change.name} in {change.repository} is not this run's branch, so it is left alone. {allowed}"
    if _AMBIGUOUS.fullmatch(change.ref):
        return f"A branch named {change.name} could be taken for another ref. Choose another name."
    return ""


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
