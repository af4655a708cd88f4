"""A run's numbers, formatted for the step summary and the terminal."""

from collections.abc import Iterator
from math import ceil

from handbell.claude.calls import Activity
from handbell.report.analysis import Analysis
from handbell.text.templating import duration

MAX_ROWS = 30  # of any list or table

_UNKNOWN = "unknown"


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
    """How many turns each of `width` cells must stand for."""
    return max(ceil(turns / width), 1)


def listed(names: list[str], most: int = MAX_ROWS) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
