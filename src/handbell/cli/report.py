"""`handbell report`: what a run did, or how two runs differ."""

from pathlib import Path
from typing import Annotated

import typer


def command(
    file: Annotated[Path, typer.Argument(metavar="FILE", hidden=True)],
    other: Annotated[Path | None, typer.Argument(metavar="OTHER", hidden=True)] = None,
) -> None:
    """Show what a run did, or compare two runs.

    FILE and OTHER are transcripts, as a step's `execution_file` output names them; upload one as an artifact to get
    it. Those of claude-code-action work too. The report shows no file content and no command's arguments.
    """
    from handbell.claude.messages import read_execution_file
    from handbell.cli.run_views import show_comparison, show_run
    from handbell.report.analysis import analyse

    run = analyse(read_execution_file(file))
    if other is None:
        show_run(run)
    else:
        names = (file.name, other.name) if file.name != other.name else (str(file), str(other))
        show_comparison(names, (run, analyse(read_execution_file(other))))
