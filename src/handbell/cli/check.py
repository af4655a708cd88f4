"""`handbell check`: what each step of a workflow would do, and what is wrong with it."""

import json
from pathlib import Path
from typing import Annotated

import typer

from handbell.cli.console import err, out
from handbell.domain.errors import Problem


def command(
    files: Annotated[list[Path] | None, typer.Argument(metavar="FILE", hidden=True)] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a list with an object for each step.")] = False,
) -> None:
    """Show the mode and tools of each step, and its problems.

    FILE is a workflow or a folder of them. By default, all of the repository's are checked.

    Reads the steps that use handbell or anthropics/claude-code-action. Works offline and runs none of the repository's
    code. Exits with 1 if there is an error; warnings do not count.
    """
    from handbell.cli.checking import display
    from handbell.cli.checking.diagnostics import Diagnostic
    from handbell.cli.checking.step_report import check_step
    from handbell.cli.workflows import WorkflowError, read_steps, repository_root
    from handbell.templating import plural

    reports, unreadable = [], []
    for file in _workflows(files or []):
        root = repository_root(file.absolute().parent)
        try:
            reports += [check_step(step, root) for step in read_steps(file, root)]
        except WorkflowError as error:
            unreadable.append(Diagnostic(file, error.line, "error", error.fault, error.remedy))
    levels = [diagnostic.level for diagnostic in (*unreadable, *(f for report in reports for f in report.diagnostics))]
    if as_json:
        print(json.dumps([*map(display.as_json, reports), *map(display.unreadable_as_json, unreadable)], indent=2))
    elif reports or unreadable:
        for report in reports:
            display.show(report)
        for diagnostic in unreadable:
            display.show_diagnostic(diagnostic)
        counts = ", ".join(plural(levels.count(level), level) for level in ("error", "warning"))
        out.print(f"Checked {plural(len(reports), 'step')}: {counts if levels else 'no problems'}.", style="bold")
    else:
        err.say("No step uses handbell or anthropics/claude-code-action. `handbell init` writes one.")
    if "error" in levels:
        raise typer.Exit(1)


def _workflows(paths: list[Path]) -> list[Path]:
    from handbell.cli.workflows import WORKFLOWS, repository_root, workflow_files

    files: list[Path] = []
    for path in paths or [repository_root(Path.cwd())]:
        if not path.is_dir():
            files.append(path)
        elif found := workflow_files(path / WORKFLOWS if not paths or (path / WORKFLOWS).is_dir() else path):
            files += found
        else:
            raise Problem(f"There is no workflow in {path}.", "Name a file, or write one with `handbell init`.")
    return list(dict.fromkeys(files))
