"""What will change for a step that still uses the reference action, once its `uses:` names handbell."""

from collections.abc import Iterator, Sequence

from handbell.claude.names import INLINE
from handbell.claude.rules import mcp_name
from handbell.claude.shell import ShellCommand
from handbell.cli.checking.cases import Case, program_of
from handbell.cli.retired_inputs import is_v0
from handbell.cli.workflows import Step
from handbell.text.templating import names


def changes(step: Step, cases: Sequence[Case]) -> list[str]:
    notes = [note for case in cases if case.runs for note in _on_event(case)]
    if "timeout_minutes" in step.inputs and not is_v0(step):
        notes.append("`timeout_minutes` takes effect, and the answer and the work are still delivered at the deadline.")
    return list(dict.fromkeys(notes))


def _on_event(case: Case) -> Iterator[str]:
    policy, request = case.policy, case.request
    lacks_agents = request.project.has_agents and not policy.offers("Agent")
    if lacks_agents and case.config.rules_are_known and request.args.tools is None and not request.denial("Agent"):
        yield "The repository's subagents are no longer offered unless `--allowedTools` names `Agent`."
    idle = [mcp_name(name) for name in request.project.servers if not policy.server(name)]
    if idle and not request.args.strict_mcp:
        yield f"Servers in .mcp.json start only when a rule names them. These will not: {names(idle)}."
    if case.has_unasked_shell:
        yield "For a person with write access, the agent can run any command, in a sandbox. `sandbox: false` ends that."
    if case.mode == "tag":
        yield "The agent can push only to its working branch and to new ones, and work that it leaves is saved."
    if case.mode == "tag" and case.event in ("pull_request", "pull_request_target") and not case.config.inputs.prompt:
        yield "A mention in a pull request's description starts a run."
    if case.mode == "agent" and case.on and case.config.inputs.use_sticky_comment:
        yield "`use_sticky_comment` works in agent mode: the final message is posted if the agent published nothing."
    if case.mode == "agent" and case.event.endswith(("comment", "review")):
        yield "After a mention, the final message is posted if the agent published nothing."
    if _may_start_other_programs(case) and not case.config.step.is_base:
        yield (
            "The agent holds placeholders, which work only through the run's proxy. "
            "A program that ignores HTTPS_PROXY, such as Docker's daemon, needs `bypass_relay: github` to sign in."
        )
    if policy.server(INLINE):
        yield "Inline comments are checked against the diff and posted as one review."


def _may_start_other_programs(case: Case) -> bool:
    """git, gh and the programs that only read do not count, since they work with a placeholder."""
    programs = set(map(program_of, case.bash_rules)) - {"git", "gh"}
    runs_others = any(not ShellCommand([program]).only_reads for program in programs)
    starts_server = any("command" in (server.config or {}) for server in case.policy.servers)
    return runs_others or starts_server or case.allows("docker") or not case.config.rules_are_known
