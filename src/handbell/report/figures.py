"""What the step summary and the terminal both show of a run: its numbers, and patterns of waste with advice."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from math import ceil

from handbell.claude.calls import EDITING_TOOLS, MANY_REPEATS, Activity, Repeats
from handbell.domain.rules import COMMENT, mcp_name
from handbell.report.analysis import Analysis
from handbell.text.templating import duration, render

MAX_ROWS = 30  # of any list or table

_UNKNOWN = "unknown"
MANY_TURNS = 20
MANY_CALLS = 5
MANY_UNUSED_TOOLS = 12
MANY_TOKENS = 200_000

_PROGRESS = mcp_name(COMMENT, "update_claude_comment")


def headline(run: Analysis) -> dict[str, str]:
    """Time and cost come with the result, which a run that was killed does not have."""
    cached = f" ({run.tokens.cache_read / run.tokens.input:.0%} cached)" if run.tokens.cache_read > 0 else ""
    return {
        "Turns": f"{run.turns:,}",
        "Edits": f"{run.edits:,}",
        "Time": duration(run.seconds) if run.ending else _UNKNOWN,
        "Tokens in": rounded(run.tokens.input) + cached,
        "Tokens out": rounded(run.tokens.output) if run.ending else _UNKNOWN,
        "Cost": _UNKNOWN if run.cost_usd is None else _dollars(run.cost_usd),
    }


def _dollars(amount: float) -> str:
    return f"${amount:.3f}" if 0 < amount < 0.1 else f"${amount:,.2f}"


def rounded(count: int) -> str:
    if count >= 999_950:
        return f"{count / 1e6:.1f}M"
    return f"{count / 1e3:.1f}k" if count >= 1000 else str(count)


def bar(count: int, most: int, width: int) -> str:
    return "█" * ceil(width * count / most) if count else ""


def bars(run: Analysis, width: int) -> Iterator[tuple[str, int, str, str]]:
    """For each tool: its name, the number of calls, a bar, and a note on how they went."""
    used = run.used.most_common(MAX_ROWS)
    for tool, count in used:
        calls = [call for call in run.calls if call.tool == tool]
        counts = {
            "denied": sum(call.denied for call in calls),
            "failed": sum(call.failed and not call.denied for call in calls),
            "in subagents": sum(call.by_subagent for call in calls),
        }
        note = ", ".join(f"{number} {what}" for what, number in counts.items() if number)
        yield tool, count, bar(count, used[0][1], width), note


def strip(run: Analysis, turns_per_cell: int) -> list[Activity]:
    """What the turns were spent on. Of a subagent's calls only edits count."""
    cells = [{Activity.REPLY} for _ in range(0, run.turns if run.calls else 0, turns_per_cell)]
    for call in run.calls:
        if cells and (not call.by_subagent or call.activity is Activity.EDIT):
            cells[call.turn // turns_per_cell].add(call.activity)
    return [next(activity for activity in Activity if activity in cell) for cell in cells]


def scale(turns: int, width: int) -> int:
    """How many turns each of `width` cells represents."""
    return max(ceil(turns / width), 1)


def listed(names: list[str], most: int = MAX_ROWS) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


@dataclass(frozen=True)
class Pattern:
    finding: str
    advice: str


def find_patterns(run: Analysis) -> list[Pattern]:
    texts = (render("report/pattern.md", name=name, run=run, **values) for name, values in _patterns(run))
    return [Pattern(*text.splitlines()) for text in texts]


def _patterns(run: Analysis) -> Iterator[tuple[str, dict[str, object]]]:
    """Each pattern's name, and the values that its text needs."""
    is_long = run.turns >= MANY_TURNS
    edited = [call.turn for call in run.calls if call.activity is Activity.EDIT]
    longest = max(later - earlier - 1 for earlier, later in pairwise([-1, *edited, run.turns]))
    is_review = any(call.publishes and call.tool != _PROGRESS and not call.failed for call in run.calls)
    if longest >= MANY_TURNS and run.calls and (edited or not is_review):
        yield "no_edits", {"turns": longest, "may_edit": edited or not EDITING_TOOLS.isdisjoint(run.offered)}

    if len(run.unused) >= MANY_UNUSED_TOOLS and is_long:
        yield "unused_tools", {}

    by_subagents = sum(call.by_subagent for call in run.calls)
    if by_subagents >= max(MANY_CALLS, len(run.calls) / 10) and not run.edits and is_long:
        yield "subagents", {"calls": by_subagents}

    repeats = Repeats()
    times, tool = max(((repeats.count(call), call.tool) for call in run.calls), default=(0, ""))
    if times >= MANY_REPEATS:
        yield "repeats", {"times": times, "tool": tool}

    failed = sum(call.failed and not call.denied for call in run.calls)
    if failed >= max(MANY_CALLS, len(run.calls) / 3):
        yield "failures", {"calls": failed}

    if run.was_compacted:
        yield "compacted", {}

    if run.tokens.input >= MANY_TOKENS and run.turns >= MANY_CALLS and run.tokens.cache_read < run.tokens.input / 4:
        yield "uncached", {"share": f"{run.tokens.cache_read / run.tokens.input:.0%}"}
