"""All that `handbell check` has to say about one step."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from handbell.claude.names import CI, INLINE, did_you_mean
from handbell.claude.rules import mcp_name
from handbell.cli.checking.cases import Case, cases
from handbell.cli.checking.left_on_runner import later_steps, missing_programs
from handbell.cli.checking.prompt import hidden_mention, unmet_by_tools
from handbell.cli.checking.requirements import missing_requirements
from handbell.cli.checking.risks import risks
from handbell.cli.checking.step_config import StepConfig, has_unknown, is_unknown
from handbell.cli.checking.switching import changes
from handbell.cli.diagnostics import Diagnostic, Level, Rank, by_importance, from_warning
from handbell.cli.retired_inputs import Undecidable, changed_meanings, is_v0, retired_inputs, translate
from handbell.cli.workflows import Step
from handbell.domain.inputs import input_table
from handbell.runner.retired import RETIRED, check_retired


@dataclass(frozen=True)
class StepReport:
    step: Step
    config: StepConfig  # what holds whatever the event
    cases: tuple[Case, ...]
    diagnostics: tuple[Diagnostic, ...]
    switching: tuple[str, ...]

    @property
    def unknown(self) -> dict[str, list[str]]:
        """The expressions that no event settles, by input. Credentials and blanks in a prompt change no tool."""
        found: dict[str, list[str]] = {}
        for config in [case.config for case in self.cases if case.runs] or [self.config]:
            for name, spec, _ in input_table():
                if not spec.secret and (name != "prompt" or is_unknown(config.inputs.prompt)):
                    found[name] = [*found.get(name, ()), *config.unknown_in(name)]
        return {name: list(dict.fromkeys(expressions)) for name, expressions in found.items() if expressions}


def check_step(step: Step, root: Path) -> StepReport:
    """A step of the reference action is checked as if it had switched: on v0, as `migrate` would leave it."""
    config = StepConfig(step, {}, root)
    diagnostics = [*config.diagnostics, *_input_names(config), *changed_meanings(step), *later_steps(step)]
    found: tuple[Case, ...] = ()
    try:
        switched = replace(step, inputs=translate(step).applied_to(step)) if is_v0(step) else step
    except Undecidable as refusal:
        diagnostics.append(refusal.diagnostic)
    else:
        found = tuple(cases(switched, root))
        diagnostics += map(switched.locate, _on_events(found))
    if is_v0(step):  # it works as it is, and would break only on switching
        diagnostics = [replace(diagnostic, level="warning") for diagnostic in diagnostics]
    switching = changes(step, found) if step.action == "reference" else []
    return StepReport(step, config, found, tuple(by_importance(map(step.locate, diagnostics))), tuple(switching))


def _on_events(found: Sequence[Case]) -> Iterator[Diagnostic]:
    running = [case for case in found if case.runs]
    yield from _never_runs(found)
    yield from _tools_that_differ(running)
    for case in running:
        yield from case.config.diagnostics
        yield from _broken_files(case)
        yield from _rule_warnings(case)
        for check in (missing_programs, missing_requirements, unmet_by_tools, hidden_mention, risks):
            yield from check(case)


def _input_names(config: StepConfig) -> Iterator[Diagnostic]:
    step = config.step
    known = [name for name, spec, _ in input_table() if spec.actions in ("both", "base" if step.is_base else "main")]
    for name, text in config.given.items():
        if is_v0(step) and name in retired_inputs(step):
            cause = f"`{name}` is an input of v0, which handbell does not have."
            yield Diagnostic("warning", name, cause, "Switch with `handbell migrate`.", Rank.BREAKS)
        elif name in RETIRED:
            warnings, problem = check_retired({name: text})
            yield from (from_warning(name, config.shown(warning)) for warning in warnings)
            if problem:
                yield Diagnostic("error", name, problem.cause, config.shown(problem.remedy))
        elif name not in known:
            remedy = did_you_mean(name, known) or "Remove it."
            yield Diagnostic("warning", name, f"There is no input `{name}`, so it has no effect.", remedy)
    if step.is_base and all(config.given.get(n) and not config.unknown_in(n) for n in ("prompt", "prompt_file")):
        yield Diagnostic("error", "prompt_file", "Both `prompt` and `prompt_file` are given.", "Keep one.")


def _never_runs(found: Sequence[Case]) -> Iterator[Diagnostic]:
    if not found:
        yield Diagnostic("error", "", "The workflow names no event, so it never runs.", "Add `on:` at the top.")
    if any(case.mode == "skipped" for case in found) and not any(case.runs for case in found):
        cause = "The agent never runs: there is no `prompt`, and no event of this workflow can carry a mention."
        yield Diagnostic("error", "", cause, "Add a `prompt`.")


def _tools_that_differ(running: Sequence[Case]) -> Iterator[Diagnostic]:
    """A prompt should have the same tools on every event. Mentions are not compared, since each is a task of its own.

    The tools for checks and for lines need a pull request, so no rule could give them to another event.
    """
    prompted = [case for case in running if case.config.inputs.prompt and case.mode != "unknown"]
    tools = {
        case.label: {offer.name for offer in case.policy.tools}
        | {mcp_name(server.name) for server in case.policy.servers if server.name not in (CI, INLINE)}
        for case in prompted
    }
    everywhere = set().union(*tools.values())
    lacking = [
        f"{label} lacks {', '.join(sorted(everywhere - own))}" for label, own in tools.items() if own < everywhere
    ]
    if lacking:
        remedy = "List in `--allowedTools` what the prompt needs, or keep events apart with an `if` or a step each."
        yield Diagnostic("warning", "claude_args", f"The tools differ between events: {'; '.join(lacking)}.", remedy)


def _rule_warnings(case: Case) -> Iterator[Diagnostic]:
    config = case.config
    for warning in case.policy.warnings:
        is_a_plugins = bool(config.inputs.plugins) and warning.rule.startswith("mcp__plugin_")
        may_appear = warning.kind == "unknown_server" and (is_a_plugins or not config.servers_are_known)
        if not (may_appear or has_unknown(warning.text)):
            yield from_warning(warning.source, warning.text)


def _broken_files(case: Case) -> Iterator[Diagnostic]:
    """Claude Code ignores such a file whole, which is an error if denials go with it."""
    for fault in case.request.project.faults:
        if not case.config.is_written_earlier(os.path.relpath(fault.path, case.config.directory)):
            level: Level = "error" if fault.has_denials else "warning"
            yield Diagnostic(level, "", fault.cause, fault.remedy, file=fault.path, line=fault.line)
