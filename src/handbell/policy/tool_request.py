"""Everything that decides the tools of a run, and the rules that follow from it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from handbell.claude.args import ClaudeArgs
from handbell.claude.names import RETIRED_TOOLS
from handbell.claude.project import Project
from handbell.claude.rules import Rule
from handbell.claude.servers import Configs
from handbell.claude.settings import default_mode, permission_rules

PROJECT_SETTINGS = "the project's settings"


@dataclass(frozen=True)
class Named:
    """A rule that asks for a tool, and where it stands."""

    rule: Rule
    source: str
    approves: bool = True  # Claude Code approves the rules of a command or skill itself, once that is in use

    @property
    def reason(self) -> str:
        return f"named in {self.source}"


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

    @cached_property
    def named(self) -> tuple[Named, ...]:
        return tuple(named for named in self._named() if named.rule.tool not in RETIRED_TOOLS)

    def _named(self) -> Iterator[Named]:
        for source, rules in (
            ("claude_args", self.args.allowed),
            ("settings", permission_rules(self.settings, "allow")),
            (PROJECT_SETTINGS, permission_rules(self.project.settings, "allow")),
        ):
            yield from (Named(Rule.parse(rule), source) for rule in rules)
        for command in self.project.commands:
            if command.is_skill or (self.command and command.answers_to(self.command)):
                source = f"the skill {command.name}" if command.is_skill else f"the command /{command.name}"
                yield from (Named(Rule.parse(rule), source, approves=False) for rule in command.rules)

    @cached_property
    def denied(self) -> tuple[Rule, ...]:
        from_settings = permission_rules(self.settings, "deny") + permission_rules(self.project.settings, "deny")
        rules = dict.fromkeys(map(Rule.parse, self.args.disallowed + from_settings))
        return tuple(rule for rule in rules if rule.tool not in RETIRED_TOOLS)

    def denial(self, tool: str) -> str:
        """Why a tool may not be offered, or nothing."""
        return next((f"disallowed by {rule}" for rule in self.denied if rule.covers_tool(tool)), "")

    @property
    def has_allow_list(self) -> bool:
        """Whether the workflow itself lists tools."""
        return bool(self.args.allowed or permission_rules(self.settings, "allow"))

    @property
    def permission_mode(self) -> str:
        # A project's own mode is meant for people at a terminal: it neither stops tag mode's edits nor, in Claude Code
        # itself, bypasses permissions.
        of_project = default_mode(self.project.settings).replace("bypassPermissions", "")
        usual = "acceptEdits" if self.tag_mode else of_project or "default"
        return (self.args.permission_mode or default_mode(self.settings) or usual).replace("manual", "default")

    @property
    def bypassed(self) -> bool:
        return self.permission_mode == "bypassPermissions"
