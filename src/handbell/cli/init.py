"""`handbell init`: writes a first workflow, and says what is left to do."""

from contextlib import suppress
from enum import StrEnum
from itertools import starmap
from pathlib import Path
from typing import Annotated

import typer

from handbell.cli.action_name import PLACEHOLDER, ActionOption, is_pinned
from handbell.cli.console import out
from handbell.domain.errors import Problem

STARTERS = Path(__file__).parent / "starters"
_UNPINNED = " # zizmor: ignore[unpinned-uses]"
_STEP = f"      - uses: {PLACEHOLDER}"
_SET_UP = "      - uses: {}" + _UNPINNED + "\n        with: {}\n"  # a dict of plain words is valid YAML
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

    Where the repository's files say how its tests run, `mentions` gets a `verify` that installs what they need and
    runs them. No file is overwritten. KIND is one or more of:

    \b
      mentions  Answers @claude in issues and pull requests (the default)
      review    Reviews each pull request
      triage    Labels each new issue
    """
    from handbell.cli.recipes import Unsure, find_recipe
    from handbell.cli.workflows import WORKFLOWS, repository_root
    from handbell.text.templating import render

    root = repository_root(Path.cwd())
    files = {kind: WORKFLOWS / f"handbell-{kind}.yml" for kind in kinds or [Kind.MENTIONS]}
    for file in files.values():
        if (root / file).exists() or (root / file).is_symlink():
            raise Problem(f"{file} already exists, so nothing was written.", "Edit it, or move it away to start again.")
    answering = _answering_mentions(root) if Kind.MENTIONS in files else []
    try:
        recipe, why_no_recipe = find_recipe(root) if Kind.MENTIONS in files else None, ""
    except Unsure as unsure:
        recipe, why_no_recipe = None, str(unsure)
    (root / WORKFLOWS).mkdir(parents=True, exist_ok=True)
    for kind, file in files.items():
        text = (STARTERS / f"{kind}.yml").read_text(encoding="utf-8")
        if kind == Kind.MENTIONS and recipe:
            text = text.replace(_STEP, "".join(starmap(_SET_UP.format, recipe.actions.items())) + _STEP)
            text = text.replace(_NO_VERIFY, "\n            ".join(["verify: |", *recipe.script]))
        text = text.replace(PLACEHOLDER + (_UNPINNED if is_pinned(action) else ""), action)
        (root / file).write_text(text, encoding="utf-8", newline="\n")
    facts = {"action": action, "is_pinned": is_pinned(action), "why_no_recipe": why_no_recipe}
    out.say(render("cli/init.txt", files=files, recipe=recipe, answering=answering, **facts))


def _answering_mentions(root: Path) -> list[str]:
    from handbell.cli.workflows import WORKFLOWS, read_steps, workflow_files

    steps = []
    for file in workflow_files(root / WORKFLOWS):
        with suppress(Problem):  # `check` is the command that reports it
            steps += read_steps(file, root)
    answering = (step for step in steps if "issue_comment" in step.events and not step.is_base)
    return sorted({step.file.name for step in answering if step.inputs.keys().isdisjoint(("prompt", "trigger_phrase"))})
