"""The `handbell` command: its subcommands, each of which imports its work only when it runs, and how it ends."""

import io
import json
import sys
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer
from rich.text import Text

from handbell import __version__
from handbell.cli import init, tools
from handbell.cli.action_name import PLACEHOLDER, ActionOption
from handbell.cli.console import err, out
from handbell.cli.trial.options import Options
from handbell.domain.errors import Problem

EXIT_PROBLEM = 2  # as for a wrong option; 1 is for a command that ran and found fault
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}
Files = Annotated[list[Path] | None, typer.Argument(metavar="FILE", hidden=True)]

app = typer.Typer(
    name="handbell",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command("init")(init.command)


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


@app.command()
def migrate(
    files: Files = None,
    action: ActionOption = PLACEHOLDER,
    only_check: Annotated[bool, typer.Option("--check", help="Change nothing. Exit with 1 if a file would.")] = False,
) -> None:
    """Switch the steps of anthropics/claude-code-action to handbell, in place.

    FILE is a workflow, a composite action or a folder of them. By default, all of the repository's are rewritten.

    Changes the `uses:` line and replaces retired inputs, and leaves the rest as it was typed. Shows the diff, and then
    what is left for you to decide. Exits with 1 if a step or a file had to be left as it is.
    """
    from handbell.cli.checking.display import with_places
    from handbell.cli.migration.rewrite import Migration
    from handbell.cli.workflows import read_each
    from handbell.cli.yaml_nodes import Document

    migrations, unreadable = read_each(files or [], lambda file, root: Migration(Document.read(file), root, action))
    changed = [migration for migration in migrations if migration.changed_steps]
    for migration in changed:
        if not only_check:
            migration.after.write()
        out.print_parts((f"{line}\n", _DIFF_STYLES.get(line[:1], "")) for line in [*migration.diff(), ""])
    placeholder = any(migration.has_placeholder for migration in migrations) and PLACEHOLDER
    problems = with_places([*unreadable, *(one for migration in migrations for one in migration.diagnostics)])
    out.show("migrate.txt", changed=changed, only_check=only_check, placeholder=placeholder, problems=problems)
    if unreadable or any(migration.left_steps for migration in migrations) or (only_check and changed):
        raise typer.Exit(1)


@app.command()
def check(
    files: Files = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a list with an object for each step.")] = False,
    only_problems: Annotated[bool, typer.Option("--problems", help="Leave out the modes and tools.")] = False,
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
        display.show(reports, diagnostics, only_problems=only_problems)
    else:
        err.say("No step uses handbell or anthropics/claude-code-action. `handbell init` writes one.")
    if any(diagnostic.level == "error" for diagnostic in diagnostics):
        raise typer.Exit(1)


@app.command("try")
@wraps(Options, assigned=("__annotations__",), updated=())  # so that typer takes its fields for the parameters
def try_step(**given: Any) -> None:
    """Rehearse a workflow's step on this machine, with the real model.

    The step runs on a copy of the repository, against a local GitHub. It is the one that the event would start, in the
    file WORKFLOW or else in any of the repository's.

    The copy includes what you have not committed. Nothing is written to GitHub, to your checkout or to your Claude
    settings, but the agent's commands run on this machine: in the sandbox where there is one, and else as you. The
    model is paid for with ANTHROPIC_API_KEY or CLAUDE_CODE_OAUTH_TOKEN. Exits with 1 if the step fails or skips.

    URL is a real issue, pull request or comment. It is copied, with the token that gh would use.

    \b
    Examples:
      handbell try --demo
      handbell try --scripted --comment "@claude go"  # runs your `verify`, and needs no key
      handbell try --issue "Totals are a cent short" --comment "@claude fix this" --patch fix.patch
      handbell try .github/workflows/review.yml --pr
      handbell try https://github.com/OWNER/REPO/pull/7 --comment "@claude is this safe?"
      handbell try --event workflow_dispatch --set inputs.topic=docs
      handbell try --event workflow_dispatch --pr  # for a step with `issue_number`
    """
    from handbell.cli.trial.run import rehearse

    raise typer.Exit(0 if rehearse(Options(**given)) else 1)


@app.command()
def report(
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


app.command("tools")(tools.command)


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
