"""Everything that decides the tools of a run, and the rules that follow from it."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from handbell.claude.args import ClaudeArgs
from handbell.claude.project import Command, Configs, Project
from handbell.claude.settings import default_mode, merge, permission_rules
from handbell.domain.inputs import Inputs
from handbell.domain.job import Feature
from handbell.domain.policy import Effect, SandboxPolicy, SourcedRule
from handbell.domain.rules import GITHUB, RETIRED_TOOLS, Rule
from handbell.domain.thread import Event

NEEDS_GRAPHQL = re.compile(r"gh (api graphql|discussion|issue|label|pr|project|release|repo|search|status)\b")


@dataclass(frozen=True)
class ToolRequest:
    args: ClaudeArgs = field(default_factory=ClaudeArgs)
    settings: Mapping[str, Any] = field(default_factory=dict, repr=False)
    project: Project = field(default_factory=Project)
    servers: Configs = field(default_factory=dict, repr=False)  # from --mcp-config
    tag_mode: bool = False
    on_pull: bool = False
    has_ci: bool = False  # there is a commit whose checks could be read
    commits_by_api: bool = False
    command: str = ""  # the name of the invoked slash command
    custom_tools: tuple[str, ...] = ()
    readable: tuple[Path, ...] = ()  # files and folders outside the workspace
    builtin_servers: bool = True
    has_thread: bool = False
    verdicts: tuple[str, ...] = ("comment",)
    has_findings: bool = True  # of earlier reviews, whose threads could be answered
    unfinished: str = ""  # the branch with an earlier run's work, which the agent may merge
    unasked_shell: bool = False  # the sandbox lets any command run without a rule
    unconfined_fork: bool = False  # the code is a fork's, and there is no sandbox
    forge_lacks: Mapping[Feature, str] = field(default_factory=dict)

    def for_event(self, event: Event, inputs: Inputs) -> "ToolRequest":
        """Adds what follows from the event and the inputs, for a run and for `handbell check` alike."""
        on_pull = bool(event.subject and event.subject.is_pull)
        return replace(
            self,
            on_pull=on_pull,
            has_ci=on_pull or event.name == "workflow_run",
            has_thread=event.subject is not None,
            commits_by_api=inputs.commits_by_api,
            verdicts=inputs.review_verdicts,
        )

    def with_sandbox(self, sandbox: SandboxPolicy) -> "ToolRequest":
        return replace(self, unasked_shell=sandbox.shell, unconfined_fork=sandbox.fork and not sandbox.applies)

    @cached_property
    def rules(self) -> tuple[SourcedRule, ...]:
        """Those of the workflow and the settings files. The repository's files can deny, and cannot allow."""
        rules = [
            *parse_rules(self.args.allowed, "claude_args", "allow"),
            *parse_rules(self.args.disallowed, "claude_args", "deny"),
        ]
        rules += _of_settings(self.settings, "settings", "allow")
        for file in self.project.files:
            rules += _of_settings(file.values, file.name, "allow" if file.is_users else "ignored")
        allowed = {given.rule for given in rules if given.effect == "allow"}
        return tuple(given for given in rules if given.effect != "ignored" or given.rule not in allowed)

    @cached_property
    def named(self) -> tuple[SourcedRule, ...]:
        """The rules that ask for a tool: the allow rules, and those of a command that is invoked or named."""
        allowed = [given for given in self.rules if given.effect == "allow"]
        skills = [given.rule.scope for given in allowed if given.rule.tool == "Skill" and given.rule.scope]
        names = list(filter(None, (self.command, *(re.sub(r"(:\*| .*)$", "", skill) for skill in skills))))
        in_use = (command for command in self.project.commands if any(map(command.answers_to, names)))
        return (*allowed, *_of_commands(in_use))

    @cached_property
    def inherited(self) -> tuple[SourcedRule, ...]:
        """What Claude Code approves once a command is in use. A bare `Skill` lets the agent use any of them."""
        if any(given.rule.covers_tool("Skill") for given in self.named):
            return tuple(_of_commands(self.project.commands))
        return tuple(given for given in self.named if given.effect == "inherited")

    @cached_property
    def denied(self) -> tuple[Rule, ...]:
        return tuple(dict.fromkeys(given.rule for given in self.rules if given.effect == "deny"))

    def denial(self, tool: str) -> str:
        """Why a tool may not be offered, or nothing."""
        return next((f"disallowed by {rule}" for rule in self.denied if rule.covers_tool(tool)), "")

    def unsupported(self, rule: Rule) -> str:
        """Why what an allow rule names cannot work on this forge, or nothing."""
        if rule.tool == "Bash" and NEEDS_GRAPHQL.match(rule.scope or ""):
            return self.forge_lacks.get("graphql", "")
        is_builtin = rule.names_server(GITHUB) and GITHUB not in self.servers
        return self.forge_lacks.get("mcp_server", "") if is_builtin else ""

    @property
    def has_allow_list(self) -> bool:
        """Whether the workflow itself lists tools."""
        return bool(self.args.allowed or permission_rules(self.settings, "allow"))

    @property
    def permission_mode(self) -> str:
        # The runner's own mode is meant for people at a terminal: it neither stops tag mode's edits nor bypasses rules.
        of_runner = next((default_mode(file.values) for file in self.project.files if file.is_users), "")
        usual = "acceptEdits" if self.tag_mode else of_runner.replace("bypassPermissions", "") or "default"
        return (self.args.permission_mode or default_mode(self.settings) or usual).replace("manual", "default")

    @property
    def check_lacks(self) -> str:
        """What the run would need for the agent's checks, or nothing."""

        def is_offered(tool: str) -> bool:
            listed = self.args.tools
            is_listed = listed in (None, ("default",)) or any(Rule.parse(name).tool == tool for name in listed or ())
            return is_listed and not self.denial(tool)

        is_named = any(named.rule.tool == "Bash" for named in self.named)
        has_commands = is_named or self.unasked_shell or self.permission_mode in ("bypassPermissions", "auto")
        if not (self.tag_mode and has_commands and is_offered("Bash") and any(map(is_offered, ("Edit", "Write")))):
            return "tag mode, with permission to edit and to run commands"
        if merge(self.project.settings, self.settings).get("sandbox", {}).get("enabled"):
            return "Claude Code's own sandbox off, since a check would run outside it"
        return "the sandbox, on a fork's code" if self.unconfined_fork else ""

    @property
    def bypassed(self) -> bool:
        return self.permission_mode == "bypassPermissions"


def parse_rules(texts: Iterable[str], source: str, effect: Effect) -> Iterator[SourcedRule]:
    return (SourcedRule(rule, source, effect) for rule in map(Rule.parse, texts) if rule.tool not in RETIRED_TOOLS)


def _of_settings(settings: Mapping[str, Any], source: str, allow: Effect) -> Iterator[SourcedRule]:
    yield from parse_rules(permission_rules(settings, "allow"), source, allow)
    yield from parse_rules(permission_rules(settings, "deny"), source, "deny")
    yield from parse_rules(permission_rules(settings, "ask"), source, "ask")


def _of_commands(commands: Iterable[Command]) -> Iterator[SourcedRule]:
    for command in commands:
        yield from parse_rules(command.rules, command.label, "inherited")
