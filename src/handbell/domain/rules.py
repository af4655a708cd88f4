"""The tools and servers that exist, and the rules that name them, such as `Bash(git add:*)` and `mcp__docs__*`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import PurePath

# What Claude Code offers when nothing narrows it.
DEFAULT_TOOLS = (
    *("Read", "Bash", "Edit", "Write", "NotebookEdit", "WebFetch", "WebSearch", "Agent", "Skill", "ToolSearch"),
    *("CronCreate", "CronDelete", "CronList", "EnterWorktree", "ExitWorktree", "ListAgents", "Monitor"),
    *("ReportFindings", "ScheduleWakeup", "SendMessage", "TaskStop", "Workflow"),
)
# What it has only in some set-ups, so that their absence at start-up is no surprise.
OCCASIONAL_TOOLS = (
    *("LSP", "PowerShell", "ListMcpResourcesTool", "ReadMcpResourceTool", "SendUserMessage", "StructuredOutput"),
    *("AskUserQuestion", "EnterPlanMode", "ExitPlanMode"),
)
# It has either these or TodoWrite, which `WITH_TODO_WRITE` in its environment selects.
TASK_TOOLS = ("TaskCreate", "TaskGet", "TaskList", "TaskUpdate")
WITH_TODO_WRITE = {"CLAUDE_CODE_ENABLE_TASKS": "0"}
KNOWN_TOOLS = (*DEFAULT_TOOLS, "Glob", "Grep", *TASK_TOOLS, "TodoWrite", *OCCASIONAL_TOOLS)
RETIRED_TOOLS = (
    *("LS", "MultiEdit", "NotebookRead", "TodoRead", "BashOutput", "KillBash", "KillShell", "TaskOutput"),
    *("View", "Replace", "Create", "GlobTool", "GrepTool", "BatchTool", "WebFetchTool", "NotebookEditCell"),
)

COMMENT = "github_comment"
CI = "github_ci"
FILE_OPS = "github_file_ops"
INLINE = "github_inline_comment"
GITHUB = "github"
CUSTOM = "custom"
CHECKS, RUN_CHECK = "checks", "run_check"
_FORMER_NAMES = {"Task": "Agent", "SlashCommand": "Skill"}
_PIECE = re.compile(r"\\.|[(),\s]|[^\\(),\s]+|\\", re.DOTALL)
_LIST_PUNCTUATION = "\"'“”‘’[]"  # noqa: RUF001
# Claude Code has no escape for these, and on its command line a rule ends at a comma or space after any `)`.
_BEYOND_A_RULE = re.compile(r"[\\?\r\n]|\).*[,\s]|\s$")


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence with the nearest known name, or nothing when none is within about two letters of it."""
    by_spelling = {candidate.lower(): candidate for candidate in known}
    nearest = get_close_matches(name.lower(), by_spelling, n=1, cutoff=max(0.75, 1 - 2 / max(len(name), 1)))
    return f"Did you mean `{by_spelling[nearest[0]]}`?" if nearest else ""


def no_such_tool(tool: str, known: Iterable[str]) -> str:
    return f"names no known tool. {did_you_mean(tool, known) or 'Correct or remove it.'}"


@dataclass(frozen=True)
class Rule:
    tool: str
    scope: str | None = None  # what stands in the brackets

    @classmethod
    def parse(cls, text: str) -> "Rule":
        """A malformed rule becomes the name of no tool, so that it can never widen to a whole one."""
        tool, bracket, scope = text.partition("(")
        if bracket and scope.endswith(")"):
            return cls(_FORMER_NAMES.get(tool, tool), scope[:-1])
        return cls(_FORMER_NAMES.get(text, text))

    def __str__(self) -> str:
        return self.tool if self.scope is None else f"{self.tool}({self.scope})"

    @property
    def is_mcp(self) -> bool:
        return self.tool.startswith("mcp__")

    @property
    def server(self) -> str:
        """The server's part of an MCP rule, which may be a pattern."""
        return self.tool.removeprefix("mcp__").partition("__")[0] if self.is_mcp else ""

    def covers_tool(self, tool: str) -> bool:
        """Whether the rule is about every use of `tool`."""
        if self.scope not in (None, "", "*"):
            return False
        return fnmatchcase(tool, self.tool) or (self.is_mcp and tool.startswith(f"{self.tool}__"))

    def names_server(self, server: str) -> bool:
        """Whether the rule spells out this server, whichever of its tools it is about."""
        return f"{self.tool}__".startswith(mcp_name(server, ""))

    def covers_command(self, command: str) -> bool:
        if self.tool != "Bash" or not self.scope:
            return self.covers_tool("Bash")
        pattern = re.sub(r":\*$", " *", self.scope).replace("[", "[[]").replace("?", "[?]")
        return fnmatchcase(command, pattern) or fnmatchcase(command, pattern.removesuffix(" *"))


def mcp_name(server: str, tool: str | None = None) -> str:
    """How rules and the model call a server, or one of its tools."""
    name = "mcp__" + re.sub(r"[^A-Za-z0-9_-]", "_", server)
    return name if tool is None else f"{name}__{tool}"


def split_rules(lists: Iterable[str]) -> tuple[str, ...]:
    """The rules in order, each once. A list splits at commas and white space, but never inside brackets."""
    rules: list[str] = []
    for text in lists:
        entries: list[list[str]] = [[]]
        depth = 0
        for piece in _PIECE.findall(text):
            if not depth and (piece == "," or piece.isspace()):
                entries.append([])
            else:
                entries[-1].append(piece)
                depth = max(depth + (piece == "(") - (piece == ")"), 0)
        rules += ("".join(entry).strip(_LIST_PUNCTUATION) for entry in entries)
    return tuple(dict.fromkeys(filter(None, rules)))


def is_balanced(rule: str) -> bool:
    pieces = _PIECE.findall(rule)
    return pieces.count("(") <= pieces.count(")") and ("(" in pieces or ")" not in pieces)


def is_well_formed(rule: str) -> bool:
    """Claude Code drops any other rule from a settings file, and says nothing."""
    return ("(" in rule) == rule.rstrip().endswith(")")


def read_rule(path: PurePath) -> str | None:
    """The rule that opens a file, or a folder with all in it, for reading. None where no rule can say just that."""
    text = re.sub(r"^([A-Za-z]):", lambda drive: f"/{drive[1].lower()}", path.as_posix())
    if _BEYOND_A_RULE.search(text):
        return None
    escaped = re.sub(r"[*\[\]()]", r"\\\g<0>", text)
    return f"Read(/{escaped})"
