"""A call of a tool, and what kind of work it was."""

import json
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any

from handbell.claude.shell import ShellCommand, split_commands
from handbell.domain.write import PUBLICATIONS, kind_of

READING_TOOLS = {"Read", "Glob", "Grep", "LS", "NotebookRead", "WebFetch", "WebSearch", "ToolSearch"}
EDITING_TOOLS = {"Edit", "Write", "MultiEdit", "NotebookEdit"}
MANY_REPEATS = 3

_REPLYING_TOOLS = {"StructuredOutput", "TodoWrite", "mcp__github_inline_comment__resolve_thread"}
_READING_SERVER_TOOL = re.compile(r"mcp__.*__((get|list|search|read|download)(_.*)?|.*_read)")


class Activity(StrEnum):
    """A turn that did several of these is shown as the first."""

    EDIT = "edit"
    DENIED = "denied"
    SUBAGENT = "subagent"
    RUN = "run"
    READ = "read"
    REPLY = "reply"


@dataclass(frozen=True, kw_only=True)
class ToolCall:
    tool: str
    arguments: Mapping[str, Any]
    turn: int  # of the main agent, from 0
    by_subagent: bool = False
    output: str = ""
    failed: bool = False
    denied: bool = False

    @cached_property
    def commands(self) -> list[ShellCommand]:
        return split_commands(self.argument("command")) if self.tool == "Bash" else []

    def argument(self, name: str) -> str:
        return str(self.arguments.get(name, ""))

    @property
    def publishes(self) -> bool:
        """Whether it posts words where people read them."""
        by_name = self.tool.startswith("mcp__") and kind_of(self.tool.rpartition("__")[2]) in PUBLICATIONS
        return by_name or any(command.publishes for command in self.commands)

    @property
    def tries_to_edit(self) -> bool:
        return self.tool in EDITING_TOOLS or any(command.edits for command in self.commands)

    @cached_property
    def activity(self) -> Activity:
        if self.denied:
            return Activity.DENIED
        if self.tries_to_edit and not self.failed:
            return Activity.EDIT
        if self.tool == "Agent":
            return Activity.SUBAGENT
        if self.publishes or self.tool in _REPLYING_TOOLS:
            return Activity.REPLY
        if self.commands:
            reads = all(command.only_reads or command.reads_github for command in self.commands)
        else:
            reads = self.tool in READING_TOOLS or bool(_READING_SERVER_TOOL.fullmatch(self.tool))
        return Activity.READ if reads else Activity.RUN


class Repeats:
    """Counts identical calls. After a new edit the same call can give a new answer, so the count starts again."""

    def __init__(self) -> None:
        self._counts = Counter[str]()

    def count(self, call: ToolCall) -> int:
        key = json.dumps([call.tool, {**call.arguments, "description": ""}], sort_keys=True)
        if call.activity is Activity.EDIT and key not in self._counts:
            self._counts.clear()
        self._counts[key] += 1
        return self._counts[key]
