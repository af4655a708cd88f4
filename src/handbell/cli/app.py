"""The `handbell` command: its subcommands, and how it ends."""

import io
import sys
from typing import Annotated, NoReturn

import typer
from rich.text import Text

from handbell import __version__
from handbell.cli import check, init, migrate, rehearse, report, tools
from handbell.cli.console import err, out
from handbell.domain.errors import Problem

EXIT_PROBLEM = 2  # as for a wrong option; 1 is for a command that ran and found fault

app = typer.Typer(
    name="handbell",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command("init")(init.command)
app.command("migrate")(migrate.command)
app.command("check")(check.command)
app.command("try")(rehearse.command)
app.command("report")(report.command)
app.command("tools")(tools.command)


def _show_version(wanted: bool) -> None:
    if wanted:
        out.print(f"handbell {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", "-V", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Write, migrate, check, rehearse and diagnose Claude Code workflows before you push them."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a pipe on Windows, for one, cannot carry every character
    try:
        app(prog_name="handbell")
    except Problem as problem:
        _fail(problem)
    except OSError as error:
        _fail(Problem(f"{error.filename}: {error.strerror}." if error.filename else f"{error}."))


def _fail(problem: Problem) -> NoReturn:
    err.say(Text.assemble(("error: ", "bold red"), problem.cause))
    if problem.remedy:
        err.say(Text.assemble(("hint: ", "bold cyan"), problem.remedy))
    sys.exit(EXIT_PROBLEM)
