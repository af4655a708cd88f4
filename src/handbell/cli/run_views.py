"""A run, or two side by side, drawn for a terminal."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from handbell.claude.calls import Activity
from handbell.cli.console import out
from handbell.report import figures
from handbell.report.analysis import Analysis
from handbell.report.figures import find_patterns
from handbell.text.templating import plural

_COMPARED_TOOLS = 8  # so that a comparison fits one screen
_LABEL_WIDTH = 14
# Each has a shape of its own, for terminals without colour.
_CELLS = {
    Activity.READ: ("░", "blue"),
    Activity.RUN: ("▒", "yellow"),
    Activity.EDIT: ("█", "green"),
    Activity.SUBAGENT: ("◆", "magenta"),
    Activity.DENIED: ("x", "bold red"),
    Activity.REPLY: ("·", "dim"),
}


def show_run(run: Analysis) -> None:
    out.print(_overview([run], []), "")
    bars, denials = list(figures.bars(run, out.width // 4)), Counter(run.denials).most_common()
    out.show("run.txt", run=run, bars=bars, denials=denials, patterns=find_patterns(run), listed=figures.listed)


def show_comparison(names: Sequence[str], runs: Sequence[Analysis]) -> None:
    table = _overview(runs, names)
    for row in ([], *_calls(runs, _column_width(runs) // 2), []):
        table.add_row(*row)
    out.print(table)
    differences = []
    for name, run, other in zip(names, runs, reversed(runs), strict=True):
        used = run.used
        extra = sorted((tool for tool in run.offered if tool not in other.offered), key=lambda tool: -used[tool])
        differences.append((name, extra, sum(used[tool] for tool in extra), find_patterns(run)))
    out.show("comparison.txt", differences=differences, listed=figures.listed)


def _column_width(runs: Sequence[Analysis]) -> int:
    return max((out.width - _LABEL_WIDTH - 6) // len(runs), 10)


def _overview(runs: Sequence[Analysis], names: Sequence[str]) -> Table:
    """A column for each run, under its name if it has one."""
    columns = (Column(width=_column_width(runs), overflow="fold") for _ in runs)
    table = Table.grid(Column(style="dim", width=_LABEL_WIDTH, overflow="fold"), *columns, padding=(0, 2))
    if names:
        table.add_row("", *(Text(name, "bold underline") for name in names))
    turns_per_cell = figures.scale(max(run.turns for run in runs), _column_width(runs))
    facts = [_facts(run, turns_per_cell) for run in runs]
    for label in facts[0]:
        table.add_row(label, *(of_run[label] for of_run in facts))
    return table


def _facts(run: Analysis, turns_per_cell: int) -> dict[str, RenderableType]:
    strip = figures.strip(run, turns_per_cell)
    legend = [Text.assemble(cell, (f" {kind}", "dim")) for kind, cell in _CELLS.items() if kind in strip]
    scale = [Text(f"({turns_per_cell} turns each)", "dim")] if strip and turns_per_cell > 1 else []
    return {
        "Outcome": Text(run.ending or "unfinished", "bold green" if run.ending == "success" else "bold red"),
        "Model": run.model or "unknown",
        **figures.headline(run),
        "Tools": f"{len(run.offered)} offered, {len(run.offered) - len(run.unused)} used",
        "MCP servers": figures.listed(list(run.servers)) or "none",
        "Turn by turn": Group(Text.assemble(*(_CELLS[kind] for kind in strip)), Text("  ").join(legend), *scale),
    }


def _calls(runs: Sequence[Analysis], bar_width: int) -> Iterator[list[RenderableType]]:
    used = [run.used for run in runs]
    tools = [tool for tool, _ in sum(used, Counter[str]()).most_common()]
    most = max((count for counts in used for count in counts.values()), default=0)
    for tool in tools[:_COMPARED_TOOLS]:
        cells = [
            Text.assemble(f"{counts[tool]:<4}", (figures.bar(counts[tool], most, bar_width), "cyan"))
            if counts[tool] or tool in run.offered
            else Text("not offered", "dim")
            for run, counts in zip(runs, used, strict=True)
        ]
        yield [tool.removeprefix("mcp__"), *cells]
    if rest := tools[_COMPARED_TOOLS:]:
        yield [plural(len(rest), "other"), *(str(sum(counts[tool] for tool in rest)) for counts in used)]
    if any(run.denials for run in runs):
        yield ["Denied", *(str(len(run.denials)) for run in runs)]
