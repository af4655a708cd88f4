"""What a step does on each event of its workflow, decided by the action's own `choose_mode` and `plan_tools`."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import NamedTuple

from handbell.claude.project import read_project
from handbell.claude.rules import Rule
from handbell.cli.checking.custom_tools import custom_tool_names
from handbell.cli.checking.sandbox import sandboxes
from handbell.cli.checking.step_config import StepConfig, has_unknown, is_unknown
from handbell.cli.expressions import Context
from handbell.cli.workflows import CALLED, Step
from handbell.domain.errors import Skip
from handbell.domain.event import Event, Subject
from handbell.domain.inputs import Inputs
from handbell.domain.policy import ToolPolicy
from handbell.domain.sandbox import SandboxPolicy
from handbell.domain.thread import Account, Post, PostKind
from handbell.events.mode import Mode, choose_mode, command_name, unused_inputs
from handbell.events.numbered import about_number
from handbell.policy.tool_request import ToolRequest
from handbell.policy.tools import plan_tools


class ThreadEvent(NamedTuple):
    subjects: tuple[str, ...]
    types: tuple[str, ...]  # the activity types to try where a workflow lists none
    request_field: str  # the part of the payload that has the words of whoever asks
    post: PostKind | None = None


_PULL_EVENT = ThreadEvent(("pull request",), ("opened", "synchronize", "reopened"), "pull_request")
THREAD_EVENTS = {
    "issues": ThreadEvent(("issue",), ("opened", "labeled", "assigned"), "issue"),
    "issue_comment": ThreadEvent(("issue", "pull request"), ("created",), "comment", "comment"),
    "pull_request": _PULL_EVENT,
    "pull_request_target": _PULL_EVENT,
    "pull_request_review": ThreadEvent(("pull request",), ("submitted",), "review", "review"),
    "pull_request_review_comment": ThreadEvent(("pull request",), ("created",), "comment", "inline"),
}
_read_project = cache(read_project)


@dataclass(frozen=True, kw_only=True)
class Case:
    event: str
    on: str  # "issue", "pull request", or nothing
    config: StepConfig
    mode: str  # tag, agent, unknown, skipped, or excluded by an `if`
    why: str
    request: ToolRequest = field(default_factory=ToolRequest)
    policy: ToolPolicy = field(default_factory=ToolPolicy)  # without the shell that the sandbox may add
    sandboxes: Mapping[str, SandboxPolicy] = field(default_factory=dict)

    @property
    def has_unasked_shell(self) -> bool:
        return any(sandbox.shell for sandbox in self.sandboxes.values())

    @property
    def bash_rules(self) -> list[Rule]:
        """Those that let a command run."""
        rules = map(Rule.parse, self.policy.rules_that("allow", "inherited"))
        return [rule for rule in rules if rule.tool == "Bash"] if self.policy.offers("Bash") else []

    def allows(self, *commands: str) -> bool:
        """Whether the workflow lets the agent run one of the commands. The sandbox's own shell does not count."""
        is_named = any(rule.covers_command(command) for rule in self.bash_rules for command in commands)
        return is_named or (self.request.bypassed and self.policy.offers("Bash"))

    @property
    def runs(self) -> bool:
        return self.mode not in ("skipped", "excluded")

    @property
    def label(self) -> str:
        if self.event == CALLED:
            return f"{CALLED if self.config.step.job else 'any event'} (if called for a comment on a pull request)"
        return f"{self.event} ({self.on})" if self.event == "issue_comment" else self.event


def cases(step: Step, root: Path) -> Iterator[Case]:
    """For each event, the first of its activity types on which the step runs, if there is one."""
    for event, types in step.events.items():
        kind = "issue_comment" if event == CALLED else event
        usual = THREAD_EVENTS.get(kind, ThreadEvent(("",), ("",), ""))
        for on in ("pull request",) if event == CALLED else usual.subjects:
            tried = [_case(step, root, event, kind, action, on) for action in types or usual.types]
            yield min(tried, key=lambda case: (not case.runs, case.mode == "excluded"))


def program_of(rule: Rule) -> str:
    return re.split(r"[\s:*]", rule.scope or "", maxsplit=1)[0]


def _case(step: Step, root: Path, name: str, kind: str, action: str, on: str) -> Case:
    context = _context(name, action, on)
    config = StepConfig(step, context, root)
    case = Case(event=name, on=on, config=config, mode="excluded", why="an `if` is false")
    if not step.may_run(step.with_env(context)):
        return case
    event = _with_numbered_thread(_asking_event(kind, action, on, config.inputs), config)
    try:
        mode = choose_mode(event, config.inputs)
    except Skip:
        return replace(case, mode="skipped", why="this event cannot ask for the agent, and there is no `prompt`")
    request = _tool_request(config, event, mode)
    case = replace(case, mode=mode.name, why=config.shown(mode.why), request=request, policy=plan_tools(request))
    case = replace(case, sandboxes=sandboxes(config, request))
    if deciding := _unknown_deciding_input(config, event):
        why = f"`{deciding}` cannot be known, so these are the tools of {mode.name} mode"
        return replace(case, mode="unknown", why=why)
    for warning, about in unused_inputs(mode, event, config.inputs, step.platform).items():
        config.warn(about, warning)
    return case


def _unknown_deciding_input(config: StepConfig, event: Event) -> str:
    """The input on whose unknown value the mode depends."""
    if config.step.is_base:
        return ""
    if is_unknown(config.inputs.prompt):
        return "prompt"
    tracks = has_unknown(config.given.get("track_progress", ""))
    return "track_progress" if tracks and config.inputs.prompt and event.subject else ""


def _context(name: str, action: str, on: str) -> Context:
    if name == CALLED:
        return {}
    payload: dict[str, object] = {"action": action} if action else {}
    if on == "issue":
        payload |= {"issue": {"pull_request": None}, "pull_request": None}
    elif not on:
        payload |= {"issue": None, "pull_request": None}
    context = {"github": {"event_name": name, "event": payload}}
    return context if name == "workflow_dispatch" else {**context, "inputs": None}


def _asking_event(name: str, action: str, on: str, inputs: Inputs) -> Event:
    """An event that asks for the agent in every way that it can."""
    person = Account("someone")
    if not on:
        return Event(name=name, action=action, actor=person)
    words = f"{inputs.trigger_phrase} please help"
    kind = THREAD_EVENTS[name].post
    return Event(
        name=name,
        action=action,
        actor=person,
        subject=Subject(number=1, is_pull=on != "issue", title="", body=words, author=person),
        post=Post(kind=kind, id=1, author=person, body=words, created_at=datetime.now(UTC)) if kind else None,
        added_labels=(inputs.label_trigger,),
        assignee=inputs.assignee_trigger,
        before_edit={"body": ""},
    )


def _with_numbered_thread(event: Event, config: StepConfig) -> Event:
    """Applies `issue_number`. The thread that it names is taken to be a pull request, which gets the most tools."""
    inputs = config.inputs
    if has_unknown(inputs.issue_number):
        inputs = replace(inputs, issue_number="1")
    with config.reporting("issue_number"):
        event = about_number(event, inputs)
    if event.subject and event.is_by_number:
        return replace(event, subject=replace(event.subject, is_pull=True))
    return event


def _tool_request(config: StepConfig, event: Event, mode: Mode) -> ToolRequest:
    inputs, own = config.inputs, not config.step.is_base
    project = _read_project(config.directory, sources=config.args.setting_sources)
    return ToolRequest(
        args=config.args,
        settings=config.settings,
        project=replace(project, has_plugins=any(not is_unknown(plugin) for plugin in inputs.plugins)),
        servers=config.servers,
        tag_mode=mode.gives_tools,
        command=command_name(mode.command_line),
        custom_tools=custom_tool_names(config) if own else (),
        builtin_servers=own,
        forge_lacks=config.step.platform.lacks,
    ).for_event(event, inputs)
