"""`handbell check`: what each step of a workflow would do, and what is wrong with it."""

import json
from pathlib import Path
from typing import Annotated

import typer

from handbell.cli.console import err


def command(
    files: Annotated[list[Path] | None, typer.Argument(metavar="FILE", hidden=True)] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a list with an object for each step.")] = False,
) -> None:
    """Show each step's problems, worst first, and then its mode and tools.

    FILE is a workflow, a composite action or a folder of them. By default, all of the repository's are checked.

    Reads the steps that use handbell or anthropics/claude-code-action. Works offline and runs none of the repository's
    code. Exits with 1 if there is an error; warnings do not count.
    """
    from handbell.cli.checking import display
    from handbell.cli.checking.step_report import StepReport
    from handbell.cli.workflows import read_each, read_steps

    by_file, unreadable = read_each(files or [], read_steps)
    reports = [StepReport(step) for steps in by_file for step in steps]
    diagnostics = [*unreadable, *(diagnostic for report in reports for diagnostic in report.diagnostics)]
    if as_json:
        print(json.dumps([*map(display.as_json, reports), *map(display.unreadable_as_json, unreadable)], indent=2))
    elif reports or unreadable:
        display.show(reports, diagnostics)
    else:
        err.say("No step uses handbell or anthropics/claude-code-action. `handbell init` writes one.")
    if any(diagnostic.level == "error" for diagnostic in diagnostics):
        raise typer.Exit(1)
