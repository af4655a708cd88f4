"""The `--action` option: what to write after `uses:`."""

import re
from typing import Annotated

import typer

from handbell.domain.errors import Problem

PLACEHOLDER = "OWNER/handbell@v0"
SERVER = r"(?:https?://\S+/)?"  # Gitea takes an action's full address
_ACTION = re.compile(rf"{SERVER}[\w.-]+/[\w./-]+@[\w./+-]+|\./[\w./-]*", re.ASCII)


def _checked(action: str) -> str:
    if not _ACTION.fullmatch(action := action.strip()):
        raise Problem(f"`--action` is {action!r}, which names no action.", "Write it as `OWNER/handbell@REF`.")
    return action


ActionOption = Annotated[
    str, typer.Option("--action", metavar="OWNER/REPO@REF", callback=_checked, help="What to write after `uses:`.")
]


def is_pinned(action: str) -> bool:
    return bool(re.search(r"^\./|@[0-9a-f]{40}$", action))


def base_action(action: str) -> str:
    path, at, ref = action.partition("@")
    return f"{path.rstrip('/')}/base-action{at}{ref}"
