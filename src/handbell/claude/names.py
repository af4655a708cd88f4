"""The tools and servers that exist, for the pinned Claude Code."""

from collections.abc import Iterable
from difflib import get_close_matches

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


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence with the nearest known name, or nothing when none is within about two letters of it."""
    by_spelling = {candidate.lower(): candidate for candidate in known}
    nearest = get_close_matches(name.lower(), by_spelling, n=1, cutoff=max(0.75, 1 - 2 / max(len(name), 1)))
    return f"Did you mean `{by_spelling[nearest[0]]}`?" if nearest else ""


def no_such_tool(subject: str, tool: str, known: Iterable[str]) -> str:
    return f"{subject} names no known tool. {did_you_mean(tool, known) or 'Correct or remove it.'}"
