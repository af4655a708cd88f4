"""`handbell init`: writes a first workflow, and says what is left to do."""

from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from textwrap import indent
from typing import Annotated

import typer

from handbell.cli.action_name import PLACEHOLDER, ActionOption, is_pinned
from handbell.cli.console import out
from handbell.domain.errors import Problem

STARTERS = Path(__file__).parent / "starters"
_UNPINNED = " # zizmor: ignore[unpinned-uses]"
_STEP = f"      - uses: {PLACEHOLDER}"
_NO_VERIFY = "# verify: make test"


class Kind(StrEnum):
    MENTIONS = "mentions"
    REVIEW = "review"
    TRIAGE = "triage"


def command(
    kinds: Annotated[list[Kind] | None, typer.Argument(metavar="KIND", case_sensitive=False, hidden=True)] = None,
    action: ActionOption = PLACEHOLDER,
) -> None:
    """Write a workflow with the least permissions that it needs.

    Where the repository's files say how its tests run, `mentions` gets a step that installs what they need, and the
    command as `verify`. No file is overwritten. KIND is one or more of:

    \b
      mentions  Answers @claude in issues and pull requests (the default)
      review    Reviews each pull request
      triage    Labels each new issue
    """
    from handbell.cli.recipes import Unsure, find_recipe
    from handbell.cli.workflows import WORKFLOWS, repository_root
    from handbell.templating import render

    root = repository_root(Path.cwd())
    files = {kind: WORKFLOWS / f"handbell-{kind}.yml" for kind in kinds or [Kind.MENTIONS]}
    for file in files.values():
        if (root / file).exists():
            raise Problem(f"{file} already exists, so nothing was written.", "Edit it, or move it away to start again.")
    answering = _answering_mentions(root) if Kind.MENTIONS in files else []
    recipe, why_no_recipe = None, ""
    try:
        recipe = find_recipe(root) if Kind.MENTIONS in files else None
    except Unsure as unsure:
        why_no_recipe = str(unsure)
    for kind, file in files.items():
        starter = (STARTERS / f"{kind}.yml").read_text(encoding="utf-8")
        if kind == Kind.MENTIONS and recipe:
            steps = indent(render("cli/set_up.yml", recipe=recipe), _STEP.partition("-")[0])
            starter = starter.replace(_STEP, f"{steps}\n{_STEP}".lstrip("\n"))
            starter = starter.replace(_NO_VERIFY, f"verify: {recipe.test}")
        _write(root / file, starter.replace(PLACEHOLDER + (_UNPINNED if is_pinned(action) else ""), action))
    placeholder = PLACEHOLDER if action == PLACEHOLDER else ""
    facts = {"placeholder": placeholder, "is_pinned": is_pinned(action), "why_no_recipe": why_no_recipe}
    out.say(render("cli/init.txt", files=files, recipe=recipe, answering=answering, **facts))


def _answering_mentions(root: Path) -> list[str]:
    from handbell.cli.workflows import WORKFLOWS, read_steps, workflow_files

    steps = []
    for file in workflow_files(root / WORKFLOWS):
        with suppress(Problem):  # `check` is the command that reports it
            steps += read_steps(file, root)
    answering = (step for step in steps if "issue_comment" in step.events and not step.is_base)
    return sorted({step.file.name for step in answering if step.inputs.keys().isdisjoint(("prompt", "trigger_phrase"))})


def _write(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8", newline="\n") as file:
            file.write(text)
    except OSError as error:
        raise Problem(
            f"{path} cannot be written: {error.strerror}.", "Check the folder and its permissions."
        ) from error
