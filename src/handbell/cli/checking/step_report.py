"""All that `handbell check` has to say about one step."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace

from handbell.cli.checking import job
from handbell.cli.checking.cases import Case, cases
from handbell.cli.checking.prompt import hidden_mention, unmet_by_tools
from handbell.cli.checking.step_config import StepConfig, is_unknown
from handbell.cli.checking.switching import changes, later_steps, missing_programs
from handbell.cli.diagnostics import Diagnostic, by_importance, finding, from_warning
from handbell.cli.retired_inputs import (
    RETIRED_PROMPTS,
    Translation,
    Undecidable,
    changed_meanings,
    is_v0,
    retired_inputs,
)
from handbell.cli.workflows import Step
from handbell.domain.inputs import input_table
from handbell.domain.rules import CI, INLINE, did_you_mean, mcp_name
from handbell.runner.inputs import RETIRED, check_retired


class StepReport(StepConfig):
    """What holds whatever the event, and a case for each event.

    A step of the reference action is checked as if it had switched: on v0, as `migrate` would leave it.
    """

    def __init__(self, step: Step) -> None:
        super().__init__(step, {})
        found = [*self.diagnostics, *_input_names(self), *changed_meanings(step), *later_steps(step)]
        self.cases: list[Case] = []
        try:
            switched = copy(step)
            switched.inputs = Translation(step).inputs() if is_v0(step) else step.inputs
        except Undecidable as refusal:
            found.append(refusal.diagnostic)
        else:
            self.cases += cases(switched)
            found += map(switched.locate, _on_events(self.cases))
        self.is_v0 = is_v0(step)
        if self.is_v0:  # it works as it is, and would break only on switching
            found = [replace(diagnostic, level="warning") for diagnostic in found]
        self.diagnostics = by_importance(map(step.locate, found))
        switching = (case for case in self.cases if case.runs and step.action == "reference")
        self.switching = list(dict.fromkeys(note for case in switching for note in changes(case, step)))

    @property
    def unknown(self) -> dict[str, list[str]]:
        """The expressions that no event settles, by input. Credentials and blanks in a prompt change no tool."""
        found: dict[str, list[str]] = defaultdict(list)
        for config in [case for case in self.cases if case.runs] or (self,):
            for name, spec, _ in input_table():
                if not spec.secret and (name != "prompt" or is_unknown(config.inputs.prompt)):
                    found[name] += config.unknown_in(name)
        return {name: list(dict.fromkeys(expressions)) for name, expressions in found.items() if expressions}


def _on_events(found: Sequence[Case]) -> Iterator[Diagnostic]:
    running = [case for case in found if case.runs]
    if not found:
        yield finding("no_event")
    if not running and any(case.mode == "skipped" for case in found):
        yield finding("never_runs", retired=[name for name in found[0].given if name in RETIRED_PROMPTS][:1])
    yield from _tools_that_differ(running)
    of_job = (job.missing_checkout, job.model_credential, job.forge_credential, job.missing_permissions, job.risks)
    for case in running:
        yield from case.diagnostics
        for check in (missing_programs, unmet_by_tools, hidden_mention, *of_job):
            yield from check(case)


def _input_names(config: StepConfig) -> Iterator[Diagnostic]:
    step = config.step
    known = [name for name, spec, _ in input_table() if spec.actions in ("both", "base" if step.is_base else "main")]
    for name, text in config.given.items():
        if is_v0(step) and name in retired_inputs(step):
            yield finding("input_of_v0", name=name)
        elif name in RETIRED:
            warnings, problem = check_retired({name: text})
            yield from (from_warning(name, config.shown(warning)) for warning in warnings)
            if problem:
                yield Diagnostic(problem.cause, config.shown(problem.remedy), "error", about=name)
        elif name not in known:
            yield finding("unknown_input", name=name, suggestion=did_you_mean(name, known))
    if step.is_base and all(config.given.get(n) and not config.unknown_in(n) for n in ("prompt", "prompt_file")):
        yield finding("two_prompts")


def _tools_that_differ(running: Sequence[Case]) -> Iterator[Diagnostic]:
    """A prompt should have the same tools on every event. Mentions are not compared, since each is a task of its own.

    The tools for checks and for lines need a pull request, so no rule could give them to another event.
    """
    prompted = [case for case in running if case.inputs.prompt and case.mode != "unknown"]
    tools = {
        case.label: {offer.name for offer in case.policy.tools}
        | {mcp_name(server.name) for server in case.policy.servers if server.name not in (CI, INLINE)}
        for case in prompted
    }
    everywhere = set().union(*tools.values())
    if lacking := [(label, sorted(everywhere - own)) for label, own in tools.items() if own < everywhere]:
        yield finding("tools_differ", lacking=lacking)
