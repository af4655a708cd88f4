"""`handbell migrate`: switches a repository's steps from claude-code-action to handbell."""

from pathlib import Path
from typing import Annotated

import typer

from handbell.cli.action_name import PLACEHOLDER, ActionOption
from handbell.cli.console import out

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
