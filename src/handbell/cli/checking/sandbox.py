"""Whether a step's agent is in the sandbox, by the action's own `choose_sandbox`."""

import re
from collections.abc import Iterator
from dataclasses import replace

from handbell.auth.providers import CLOUDS
from handbell.cli.checking.step_config import StepConfig, has_unknown
from handbell.cli.diagnostics import Diagnostic
from handbell.domain.sandbox import SandboxPolicy
from handbell.policy.sandbox import choose_sandbox, parse_allowed_hosts, without_sandbox
from handbell.policy.tool_request import ToolRequest

USUAL, ON_A_FORK = "", "on a fork's code"
_NOT_LINUX = re.compile(r"\b(macos|windows)\b", re.IGNORECASE)


def sandboxes(config: StepConfig, request: ToolRequest) -> dict[str, SandboxPolicy]:
    """Under `USUAL`, for a person with write access and the repository's own code. Then each case that differs."""
    with config.reporting("allowed_hosts"):
        parse_allowed_hosts(host for host in config.inputs.allowed_hosts if not has_unknown(host))
    found = dict(_by_asker(config, request))
    if _NOT_LINUX.search(config.step.runs_on) and "${{" not in config.step.runs_on:
        if config.inputs.sandbox == "true":
            cause = "`sandbox` is true, and the job does not run on Linux."
            config.diagnostics.append(Diagnostic("error", "sandbox", cause, "Use a Linux runner."))
        found = {case: without_sandbox(policy, "the job does not run on Linux") for case, policy in found.items()}
    return {case: policy for case, policy in found.items() if case == USUAL or _differs(policy, found[USUAL])}


def depends_on_unknown(config: StepConfig) -> bool:
    deciding = ("sandbox", "bypass_relay", *(cloud.input for cloud in CLOUDS))
    return not (config.rules_are_known and config.servers_are_known) or any(map(config.unknown_in, deciding))


def _by_asker(config: StepConfig, request: ToolRequest) -> Iterator[tuple[str, SandboxPolicy]]:
    inputs = replace(config.inputs, allowed_hosts=())
    variables = {name: value.text for name, value in config.step.env.items()} | config.settings.get("env", {})
    in_cloud = any(cloud.is_chosen(inputs, variables) for cloud in CLOUDS)

    def choose(*, outsider: bool = False, fork: bool = False, bot: bool = False) -> SandboxPolicy:
        return choose_sandbox(inputs, request, variables, untrusted_actor=outsider, fork=fork, bot=bot, cloud=in_cloud)

    yield USUAL, choose()
    if request.has_ci:  # on a pull request, or after a workflow's run
        yield ON_A_FORK, choose(fork=True)
    if inputs.allowed_bots:
        yield "for a bot", choose(bot=True)
    if inputs.allowed_non_write_users and inputs.github_token:
        yield "without write access", choose(outsider=True)


def _differs(one: SandboxPolicy, other: SandboxPolicy) -> bool:
    return (one.applies, one.shell, one.fork) != (other.applies, other.shell, other.fork)
