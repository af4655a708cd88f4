"""A run, or two side by side, drawn for a terminal."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from handbell.claude.calls import Activity
from handbell.cli.console import columns
from handbell.report import figures
from handbell.report.analysis import Analysis
from handbell.report.patterns import find_patterns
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


def single(run: Analysis, width: int) -> RenderableType:
    turns_per_cell = figures.scale(run.turns, max(width - _LABEL_WIDTH - 4, 10))
    strip = figures.strip(run, turns_per_cell)
    turns = [("Turn by turn", Group(_cells(strip), _legend([strip], turns_per_cell)))] if strip else []
    facts = columns([*_facts([run]), *turns], _LABEL_WIDTH)
    chart = Table.grid(Column(overflow="fold"), padding=(0, 2))
    for tool, calls, bar, note in figures.bars(run, width // 4):
        chart.add_row(tool, Text(str(calls), justify="right"), Text(bar, "cyan"), Text(note, "dim"))
    unused = [Text(f"Not used: {figures.listed(run.unused)}", "dim")] if run.unused else []
    return Group(facts, *_section("Calls", [chart, *unused] if run.calls else []), *_findings(run))


def comparison(names: Sequence[str], runs: Sequence[Analysis], width: int) -> RenderableType:
    column = max((width - _LABEL_WIDTH - 6) // 2, 10)
    turns_per_cell = figures.scale(max(run.turns for run in runs), column)
    strips = [figures.strip(run, turns_per_cell) for run in runs]
    rows: list[list[RenderableType]] = [["", *(Text(name, "bold underline") for name in names)], *_facts(runs)]
    table = columns([*rows, ["Turn by turn", *map(_cells, strips)]], _LABEL_WIDTH, column, column)
    calls = columns(_calls(runs, column // 2), _LABEL_WIDTH, column, column)
    legend = Padding(_legend(strips, turns_per_cell), (0, 0, 0, _LABEL_WIDTH + 2))
    return Group(table, legend, "", calls, *_section("What differs", list(_differences(names, runs))))


def _facts(runs: Sequence[Analysis]) -> Iterator[list[RenderableType]]:
    endings = [run.ending or "unfinished" for run in runs]
    yield ["Outcome", *(Text(ending, "bold green" if ending == "success" else "bold red") for ending in endings)]
    facts = [
        {
            "Model": run.model or "unknown",
            **figures.headline(run),
            "Tools": f"{len(run.offered)} offered, {len(run.offered) - len(run.unused)} used",
            "MCP servers": figures.listed(list(run.servers)) or "none",
        }
        for run in runs
    ]
    for label in facts[0]:
        yield [label, *(of_run[label] for of_run in facts)]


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


def _differences(names: Sequence[str], runs: Sequence[Analysis]) -> Iterator[Text]:
    for name, run, other in zip(names, runs, reversed(runs), strict=True):
        used = run.used
        extra = sorted((tool for tool in run.offered if tool not in other.offered), key=lambda tool: -used[tool])
        if extra:
            calls = plural(sum(used[tool] for tool in extra), "call")
            lead = f"Only {name} was offered {figures.listed(extra, 4)}."
            yield Text.assemble((lead, "bold yellow"), f" It made {calls} to {'them' if extra[1:] else 'it'}.")
        if findings := [pattern.finding for pattern in find_patterns(run)]:
            yield Text(f"{name}: {' '.join(findings)}")


def _findings(run: Analysis) -> Iterator[RenderableType]:
    denials = Table.grid(Column(justify="right"), Column(style="bold", overflow="fold"), padding=(0, 2))
    for denial, count in Counter(run.denials).most_common():
        denials.add_row(str(count), denial.rule or denial.tool, Text(denial.reason, "not bold"))
    yield from _section("Denied calls, by the rule that would allow them", [denials] if run.denials else [])
    patterns = [Text.assemble((found.finding, "yellow"), " ", found.advice) for found in find_patterns(run)]
    yield from _section("Worth a look", patterns)


def _section(title: str, items: Sequence[RenderableType]) -> list[RenderableType]:
    return ["", Text(title, "bold"), Padding(Group(*items), (0, 0, 0, 2), expand=False)] if items else []


def _cells(strip: list[Activity]) -> Text:
    return Text.assemble(*(_CELLS[cell] for cell in strip))


def _legend(strips: Sequence[list[Activity]], turns_per_cell: int) -> Text:
    shown = [activity for activity in _CELLS if any(activity in strip for strip in strips)]
    keys = [Text.assemble(_CELLS[activity], (f" {activity}", "dim")) for activity in shown]
    if turns_per_cell > 1:
        keys.append(Text(f"({turns_per_cell} turns each)", "dim"))
    return Text("  ").join(keys)
