"""`handbell check`: what each step of a workflow would do, and what is wrong with it."""

import json
from pathlib import Path
from typing import Annotated

import typer

from handbell.cli.console import err, out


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
    from handbell.cli.checking.step_report import check_step
    from handbell.cli.workflows import find_files, read_steps, repository_root
    from handbell.cli.yaml_nodes import WorkflowError
    from handbell.text.templating import plural

    reports, unreadable = [], []
    for file in find_files(files or []):
        root = repository_root(file.absolute().parent)
        try:
            reports += [check_step(step, root) for step in read_steps(file, root)]
        except WorkflowError as error:
            unreadable.append(error.diagnostic)
    diagnostics = [*unreadable, *(diagnostic for report in reports for diagnostic in report.diagnostics)]
    levels = [diagnostic.level for diagnostic in dict.fromkeys(diagnostics)]
    if as_json:
        print(json.dumps([*map(display.as_json, reports), *map(display.unreadable_as_json, unreadable)], indent=2))
    elif reports or unreadable:
        display.show_diagnostics(diagnostics)
        for report in reports:
            display.show(report)
        counts = ", ".join(plural(levels.count(level), level) for level in ("error", "warning"))
        out.print(f"Checked {plural(len(reports), 'step')}: {counts if levels else 'no problems'}.", style="bold")
    else:
        err.say("No step uses handbell or anthropics/claude-code-action. `handbell init` writes one.")
    if "error" in levels:
        raise typer.Exit(1)
