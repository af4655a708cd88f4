"""`handbell init`: writes a first workflow, and says what is left to do."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from handbell.cli.action_name import PLACEHOLDER, ActionOption, is_pinned
from handbell.cli.console import out
from handbell.domain.errors import Problem

STARTERS = Path(__file__).parent / "starters"
_UNPINNED = " # zizmor: ignore[unpinned-uses]"


class Kind(StrEnum):
    MENTIONS = "mentions"
    REVIEW = "review"
    TRIAGE = "triage"


def command(
    kinds: Annotated[list[Kind] | None, typer.Argument(metavar="KIND", case_sensitive=False, hidden=True)] = None,
    action: ActionOption = PLACEHOLDER,
) -> None:
    """Write a workflow with the least permissions that it needs.

    No file is overwritten. KIND is one or more of:

    \b
      mentions  Answers @claude in issues and pull requests (the default)
      review    Reviews each pull request
      triage    Labels each new issue
    """
    from handbell.cli.workflows import WORKFLOWS, repository_root
    from handbell.templating import render

    root = repository_root(Path.cwd())
    files = {kind: WORKFLOWS / f"handbell-{kind}.yml" for kind in kinds or [Kind.MENTIONS]}
    for file in files.values():
        if (root / file).exists():
            raise Problem(f"{file} already exists, so nothing was written.", "Edit it, or move it away to start again.")
    for kind, file in files.items():
        starter = (STARTERS / f"{kind}.yml").read_text(encoding="utf-8")
        _write(root / file, starter.replace(PLACEHOLDER + (_UNPINNED if is_pinned(action) else ""), action))
    placeholder = PLACEHOLDER if action == PLACEHOLDER else ""
    out.say(render("cli/init.txt", files=files, placeholder=placeholder, is_pinned=is_pinned(action)))


def _write(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8", newline="\n") as file:
            file.write(text)
    except OSError as error:
        raise Problem(
            f"{path} cannot be written: {error.strerror}.", "Check the folder and its permissions."
        ) from error
