"""What a step does on each event, by the action's own `choose_mode`, `plan_tools` and `choose_sandbox`."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from operator import attrgetter
from typing import NamedTuple

from handbell.auth.clouds import CLOUDS
from handbell.claude.project import read_project
from handbell.cli.checking.step_config import StepConfig, custom_tool_names, has_unknown, is_unknown
from handbell.cli.diagnostics import Diagnostic, finding
from handbell.cli.expressions import Context
from handbell.cli.workflows import CALLED, Step
from handbell.domain.errors import Skip
from handbell.domain.policy import SandboxPolicy, SourcedRule, ToolPolicy
from handbell.domain.rules import Rule
from handbell.domain.thread import Event
from handbell.events.parse import about_number, parse_event
from handbell.events.request import choose_mode, command_name, unused_inputs
from handbell.policy.sandbox import choose_sandbox, without_sandbox
from handbell.policy.tool_request import ToolRequest
from handbell.policy.tools import SHELL_SOURCE, plan_tools


class ThreadEvent(NamedTuple):
    subjects: tuple[str, ...]
    types: tuple[str, ...]  # the activity types to try where a workflow lists none
    request_field: str  # the part of the payload that has the words of whoever asks


_PULL_EVENT = ThreadEvent(("pull request",), ("opened", "synchronize", "reopened"), "pull_request")
THREAD_EVENTS = {
    "issues": ThreadEvent(("issue",), ("opened", "labeled", "assigned"), "issue"),
    "issue_comment": ThreadEvent(("issue", "pull request"), ("created",), "comment"),
    "pull_request": _PULL_EVENT,
    "pull_request_target": _PULL_EVENT,
    "pull_request_review": ThreadEvent(("pull request",), ("submitted",), "review"),
    "pull_request_review_comment": ThreadEvent(("pull request",), ("created",), "comment"),
}
ON_A_FORK = "on a fork's code"
_NOT_LINUX = re.compile(r"\b(macos|windows)\b", re.IGNORECASE)
_read_project = cache(read_project)


class Case(StepConfig):
    """A step on one event. Its `mode` is tag, agent, unknown, skipped, or excluded by an `if`."""

    def __init__(self, step: Step, event: str, action: str, on: str) -> None:
        context = _context(event, action, on)
        super().__init__(step, context)
        self.variables = {name: value.text for name, value in step.env.items()} | self.settings.get("env", {})
        self.uses_cloud = any(cloud.is_chosen(self.inputs, self.variables) for cloud in CLOUDS)
        self.event = event
        self.on = on  # "issue", "pull request", or nothing
        self.mode, self.why = "excluded", "an `if` is false"
        self.request = ToolRequest()
        self.policy = ToolPolicy()
        self.sandboxes: dict[str, SandboxPolicy] = {}
        if step.may_run(step.with_env(context)):
            self._plan(self._asking_event(action))

    @property
    def runs(self) -> bool:
        return self.mode not in ("skipped", "excluded")

    @property
    def label(self) -> str:
        if self.event == CALLED:
            return f"{CALLED if self.step.job else 'any event'} (if called for a comment on a pull request)"
        return f"{self.event} ({self.on})" if self.event == "issue_comment" else self.event

    @property
    def admits_outsiders(self) -> bool:
        return bool(self.inputs.allowed_non_write_users and self.inputs.github_token)

    @property
    def has_unasked_shell(self) -> bool:
        return self.sandboxes[""].shell

    @property
    def sandbox_is_uncertain(self) -> bool:
        deciding = ("sandbox", "bypass_relay", *(cloud.input for cloud in CLOUDS))
        is_known = self.mode != "unknown" and self.rules_are_known and self.servers_are_known
        return not is_known or any(map(self.unknown_in, deciding))

    @property
    def may_be_sandboxed(self) -> bool:
        return self.sandboxes[""].applies or bool(self.unknown_in("sandbox"))

    @property
    def bash_entries(self) -> list[SourcedRule]:
        """The rules for Bash with their sources, without those that a deny rule overrules."""
        entries = (entry for entry in self.policy.rules if entry.rule.tool == "Bash" and entry.source != SHELL_SOURCE)
        return [entry for entry in entries if entry.effect == "deny" or entry.rule not in self.request.denied]

    @property
    def bash_rules(self) -> list[Rule]:
        """Those that let a command run."""
        allowing = [entry.rule for entry in self.bash_entries if entry.effect in ("allow", "inherited")]
        return allowing if self.policy.offers("Bash") else []

    def allows(self, *commands: str) -> bool:
        """Whether the workflow lets the agent run one of the commands. The sandbox's own shell does not count."""
        is_named = any(rule.covers_command(command) for rule in self.bash_rules for command in commands)
        return is_named or (self.request.bypassed and self.policy.offers("Bash"))

    def _asking_event(self, action: str) -> Event:
        """An event that asks for the agent in every way that it can, with `issue_number` applied."""
        name, inputs = "issue_comment" if self.event == CALLED else self.event, self.inputs
        asking: dict[str, object] = {"user": {"login": "someone"}, "body": f"{inputs.trigger_phrase} please help"}
        asking |= {"created_at": 0, "updated_at": 0}
        in_thread = {
            "issue": asking | {"number": 1, "pull_request": self.on != "issue"},
            "comment": asking | {"id": 1},
            "label": {"name": inputs.label_trigger},
            "assignee": {"login": inputs.assignee_trigger},
            "changes": {"body": {"from": ""}},
        }
        event = parse_event(name, {"action": action} | (in_thread if self.on else {}), "someone")
        with self.reporting("issue_number"):
            event = about_number(
                event, replace(inputs, issue_number="1") if has_unknown(inputs.issue_number) else inputs
            )
        if event.subject and event.is_by_number:  # taken to be a pull request, which gets the most tools
            return replace(event, subject=replace(event.subject, is_pull=True))
        return event

    def _plan(self, event: Event) -> None:
        try:
            mode = choose_mode(event, self.inputs)
        except Skip:
            self.mode, self.why = "skipped", "this event cannot ask for the agent, and there is no `prompt`"
            return
        project = _read_project(self.directory, sources=self.args.setting_sources)
        self.request = ToolRequest(
            args=self.args,
            settings=self.settings,
            project=replace(project, has_plugins=any(not is_unknown(plugin) for plugin in self.inputs.plugins)),
            servers=self.servers,
            tag_mode=mode.gives_tools,
            command=command_name(mode.command_line),
            custom_tools=() if self.step.is_base else custom_tool_names(self),
            builtin_servers=not self.step.is_base,
            forge_lacks=self.step.platform.lacks,
        ).for_event(event, self.inputs)
        self.sandboxes = self._sandboxes()
        self.policy = plan_tools(self.request.with_sandbox(self.sandboxes[""]))
        self.mode, self.why = mode.name, self.shown(mode.why)
        if deciding := self._unknown_deciding_input(event):
            self.mode, self.why = "unknown", f"`{deciding}` cannot be known, so these are the tools of {mode.name} mode"
        else:
            for warning, about in unused_inputs(mode, event, self.inputs, self.step.platform).items():
                self.warn(about, warning)
        self._report_settings()

    def _report_settings(self) -> None:
        for fault in self.request.project.faults:
            if not self.is_written_earlier(os.path.relpath(fault.path, self.directory)):
                level = "error" if fault.has_denials else "warning"  # Claude Code ignores such a file whole
                self.diagnostics.append(Diagnostic(fault.cause, fault.remedy, level).at(fault.path, fault.line))
        for warning in self.policy.warnings:
            is_a_plugins = self.inputs.plugins and warning.rule.startswith("mcp__plugin_")
            if not warning.is_about_unknown_server or (self.servers_are_known and not is_a_plugins):
                self.warn(warning.source, warning.text)

    def _unknown_deciding_input(self, event: Event) -> str:
        """The input on whose unknown value the mode depends."""
        if self.step.is_base:
            return ""
        if is_unknown(self.inputs.prompt):
            return "prompt"
        return "track_progress" if self.unknown_in("track_progress") and self.inputs.prompt and event.subject else ""

    def _sandboxes(self) -> dict[str, SandboxPolicy]:
        """Under "", for a person with write access and the repository's own code. Then each case that differs."""
        inputs = replace(self.inputs, allowed_hosts=())
        usual = {"untrusted_actor": False, "fork": False, "cloud": self.uses_cloud}
        choose = partial(choose_sandbox, inputs, self.request, self.variables, **usual)
        found = {"": choose()}
        if self.request.has_ci:  # on a pull request, or after a workflow's run
            found[ON_A_FORK] = choose(fork=True)
        if inputs.allowed_bots:
            found["for a bot"] = choose(bot=True)
        if self.admits_outsiders:
            found["without write access"] = choose(untrusted_actor=True)
        if _NOT_LINUX.search(self.step.runs_on) and "${{" not in self.step.runs_on:
            if inputs.sandbox == "true":
                self.diagnostics.append(finding("sandbox_needs_linux"))
            found = {asker: without_sandbox(one, "the job does not run on Linux") for asker, one in found.items()}
        effect = attrgetter("applies", "shell", "fork")
        return {asker: one for asker, one in found.items() if not asker or effect(one) != effect(found[""])}


def cases(step: Step) -> Iterator[Case]:
    """For each event, the first of its activity types on which the step runs, if there is one."""
    for event, types in step.events.items():
        usual = THREAD_EVENTS.get("issue_comment" if event == CALLED else event, ThreadEvent(("",), ("",), ""))
        for on in ("pull request",) if event == CALLED else usual.subjects:
            tried = [Case(step, event, action, on) for action in types or usual.types]
            yield min(tried, key=lambda case: (not case.runs, case.mode == "excluded"))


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
