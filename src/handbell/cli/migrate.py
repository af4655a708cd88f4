"""`handbell migrate`: switches a repository's steps from claude-code-action to handbell."""

from collections.abc import Iterator
from difflib import unified_diff
from io import StringIO
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from handbell.cli.action_name import PLACEHOLDER, ActionOption
from handbell.cli.console import out, shown_path

if TYPE_CHECKING:
    from handbell.cli.migration.rewrite import Migration

_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def command(
    files: Annotated[list[Path] | None, typer.Argument(metavar="FILE", hidden=True)] = None,
    action: ActionOption = PLACEHOLDER,
    only_check: Annotated[bool, typer.Option("--check", help="Change nothing. Exit with 1 if a file would.")] = False,
) -> None:
    """Switch the steps of anthropics/claude-code-action to handbell, in place.

    FILE is a workflow, a composite action or a folder of them. By default, all of the repository's are rewritten.

    Changes the `uses:` line and replaces retired inputs, and leaves the rest as it was typed. Shows the diff, and then
    what is left for you to decide. Exits with 1 if a step or a file had to be left as it is.
    """
    from handbell.cli.checking.display import show_diagnostics
    from handbell.cli.migration.rewrite import migrate
    from handbell.cli.workflows import find_files, repository_root
    from handbell.cli.yaml_nodes import Document, WorkflowError
    from handbell.text.templating import plural

    migrations, unreadable = [], []
    for file in find_files(files or []):
        try:
            migrations.append(migrate(Document.read(file), repository_root(file.absolute().parent), action))
        except WorkflowError as error:
            unreadable.append(error.diagnostic)
    changed = [migration for migration in migrations if migration.changed_steps]
    for migration in changed:
        if not only_check:
            migration.after.write()
        out.print_parts((f"{line}\n", _DIFF_STYLES.get(line[:1], "")) for line in _diff(migration))
    steps = plural(sum(migration.changed_steps for migration in changed), "step")
    done = f"{'Would rewrite' if only_check else 'Rewrote'} {steps} in {plural(len(changed), 'file')}."
    out.say(done if changed else "Nothing was rewritten.", "bold")
    if any(migration.has_placeholder for migration in migrations):
        out.say(f"{PLACEHOLDER} is a placeholder. Before you commit, run this with `--action OWNER/handbell@REF`.")
    if diagnostics := [*unreadable, *(one for migration in migrations for one in migration.diagnostics)]:
        out.print("\nLeft for you to decide\n", style="bold")
        show_diagnostics(diagnostics)
    if unreadable or any(migration.left_steps for migration in migrations) or (only_check and changed):
        raise typer.Exit(1)


def _diff(migration: "Migration") -> Iterator[str]:
    name = shown_path(migration.before.file)
    before, after = (StringIO(each.text, newline="").readlines() for each in (migration.before, migration.after))
    yield from (line.rstrip("\r\n") for line in unified_diff(before, after, f"a/{name}", f"b/{name}"))
    yield ""
