"""The push policy of a run: what its mode allows, completed by the inputs, the branch and who asks."""

from dataclasses import replace

from handbell.domain.inputs import Inputs
from handbell.domain.plan import Branch
from handbell.domain.platform import Platform
from handbell.domain.policy import PushPolicy
from handbell.domain.sandbox import SandboxPolicy
from handbell.domain.thread import Thread

UNTRUSTED_WRITE_LIMIT = 20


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
    if branch:
        policy = replace(policy, base_branch=branch.base, start=branch.tip)
    if thread and thread.pull:
        is_forceable = branch and not branch.is_own and branch.name != policy.default_branch
        lease = thread.pull.head_sha if is_forceable and is_asked and not untrusted_actor else ""
        policy = replace(policy, base_branch=thread.pull.base_ref, pull=thread.number, lease=lease)
    return policy
