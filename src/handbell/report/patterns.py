"""Patterns of wasted turns and tokens, each with advice."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from handbell.claude.calls import EDITING_TOOLS, MANY_REPEATS, Activity, Repeats
from handbell.claude.names import COMMENT
from handbell.claude.rules import mcp_name
from handbell.report.analysis import Analysis

MANY_TURNS = 20
MANY_CALLS = 5
MANY_UNUSED_TOOLS = 12
MANY_TOKENS = 200_000

_PROGRESS = mcp_name(COMMENT, "update_claude_comment")


@dataclass(frozen=True)
class Pattern:
    finding: str
    advice: str


def find_patterns(run: Analysis) -> list[Pattern]:
    finders = (_no_edits, _unused_tools, _subagents, _repeats, _failures, _context)
    return [pattern for finder in finders for pattern in finder(run)]


def _no_edits(run: Analysis) -> Iterator[Pattern]:
    edited = [call.turn for call in run.calls if call.activity is Activity.EDIT]
    longest = max(later - earlier - 1 for earlier, later in pairwise([-1, *edited, run.turns]))
    is_review = any(call.publishes and call.tool != _PROGRESS and not call.failed for call in run.calls)
    if longest >= MANY_TURNS and run.calls and (edited or not is_review):
        may_edit = edited or not EDITING_TOOLS.isdisjoint(run.offered)
        yield Pattern(
            f"{longest} turns {'in a row ' if edited else ''}without an edit.",
            "If a change was wanted, name the files and say in the prompt what done looks like."
            if may_edit
            else "No editing tool was offered. If a change was wanted, add `Edit` to `--allowedTools`.",
        )


def _unused_tools(run: Analysis) -> Iterator[Pattern]:
    if len(run.unused) >= MANY_UNUSED_TOOLS and run.turns >= MANY_TURNS:
        yield Pattern(
            f"{len(run.unused)} of the {len(run.offered)} tools offered were never used.",
            "Each costs tokens and invites a detour. `--allowedTools` only approves tools; `--tools` limits them.",
        )


def _subagents(run: Analysis) -> Iterator[Pattern]:
    made = sum(call.by_subagent for call in run.calls)
    if made >= max(MANY_CALLS, len(run.calls) / 10) and not run.edits and run.turns >= MANY_TURNS:
        yield Pattern(
            f"Subagents made {made} of the {len(run.calls)} calls.",
            "Each starts from nothing and reads the code again. `--disallowedTools Agent` turns them off.",
        )


def _repeats(run: Analysis) -> Iterator[Pattern]:
    repeats = Repeats()
    times, tool = max(((repeats.count(call), call.tool) for call in run.calls), default=(0, ""))
    if times >= MANY_REPEATS:
        yield Pattern(
            f"The same `{tool}` call was made {times} times with no edit in between.",
            "The agent may be stuck. Put what it was looking for in the prompt or in CLAUDE.md.",
        )


def _failures(run: Analysis) -> Iterator[Pattern]:
    failed = sum(call.failed and not call.denied for call in run.calls)
    if failed >= max(MANY_CALLS, len(run.calls) / 3):
        yield Pattern(
            f"{failed} of the {len(run.calls)} calls failed.",
            "Install what the project needs in an earlier step, and put its commands in CLAUDE.md.",
        )


def _context(run: Analysis) -> Iterator[Pattern]:
    if run.was_compacted:
        yield Pattern("The context filled up and was compacted.", "Ask for less in one run.")
    if run.tokens.input >= MANY_TOKENS and run.turns >= MANY_CALLS and run.tokens.cache_read < run.tokens.input / 4:
        yield Pattern(
            f"Only {run.tokens.cache_read / run.tokens.input:.0%} of the input came from the cache.",
            "Check that the provider or gateway supports prompt caching.",
        )
