"""A call of a tool, and what kind of work it was."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any

from handbell.report.shell import Command, split_commands

READING_TOOLS = {"Read", "Glob", "Grep", "LS", "NotebookRead", "WebFetch", "WebSearch", "ToolSearch"}
EDITING_TOOLS = {"Edit", "Write", "MultiEdit", "NotebookEdit"}


class Activity(StrEnum):
    """A turn that did several of these is shown as the first."""

    EDIT = "edit"
    DENIED = "denied"
    SUBAGENT = "subagent"
    RUN = "run"
    READ = "read"
    REPLY = "reply"


@dataclass(frozen=True, kw_only=True)
class Call:
    tool: str
    arguments: Mapping[str, Any]
    turn: int  # of the main agent, from 0
    by_subagent: bool = False
    output: str = ""
    failed: bool = False
    denied: bool = False

    @cached_property
    def commands(self) -> list[Command]:
        return split_commands(self.argument("command")) if self.tool == "Bash" else []

    def argument(self, name: str) -> str:
        return str(self.arguments.get(name, ""))

    @cached_property
    def activity(self) -> Activity:
        if self.denied:
            return Activity.DENIED
        if not self.failed and (self.tool in EDITING_TOOLS or any(command.edits for command in self.commands)):
            return Activity.EDIT
        if self.tool == "Agent":
            return Activity.SUBAGENT
        if self.tool in READING_TOOLS or (self.commands and all(command.only_reads for command in self.commands)):
            return Activity.READ
        return Activity.RUN
