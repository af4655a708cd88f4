"""A run's numbers, formatted for the step summary and the terminal."""

from dataclasses import dataclass
from math import ceil

from handbell.claude.calls import Activity
from handbell.report.analysis import Analysis
from handbell.templating import duration

MAX_ROWS = 30  # of any list or table

_UNKNOWN = "unknown"


@dataclass(frozen=True)
class Bar:
    tool: str
    calls: int
    bar: str
    note: str


@dataclass(frozen=True)
class Strip:
    cells: list[Activity]
    turns_per_cell: int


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


def bars(run: Analysis, width: int) -> list[Bar]:
    used = run.used.most_common(MAX_ROWS)
    return [Bar(tool, count, bar(count, used[0][1], width), _note(run, tool)) for tool, count in used]


def strip(run: Analysis, turns_per_cell: int) -> Strip:
    return Strip(run.strip(turns_per_cell), turns_per_cell)


def scale(turns: int, width: int) -> int:
    """How many turns each of `width` cells must stand for."""
    return max(ceil(turns / width), 1)


def listed(names: list[str], most: int = MAX_ROWS) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def _note(run: Analysis, tool: str) -> str:
    calls = [call for call in run.calls if call.tool == tool]
    counts = {
        "denied": sum(call.denied for call in calls),
        "failed": sum(call.failed and not call.denied for call in calls),
        "in subagents": sum(call.by_subagent for call in calls),
    }
    return ", ".join(f"{count} {what}" for what, count in counts.items() if count)
