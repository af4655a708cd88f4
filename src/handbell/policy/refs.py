"""The push policy of a run: which refs may move, and how."""

import re
from dataclasses import replace

from handbell.domain.inputs import Inputs
from handbell.domain.plan import Branch
from handbell.domain.platform import Platform
from handbell.domain.policy import PushPolicy, SandboxPolicy
from handbell.domain.thread import Thread
from handbell.domain.write import Move

HEADS = "refs/heads/"

UNTRUSTED_WRITE_LIMIT = 20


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
