"""What `handbell try` was asked to do."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import Any

from handbell.claude.settings import merge
from handbell.domain.errors import Problem


@dataclass(frozen=True)
class StepOptions:
    """Which step to rehearse, and the values of expressions that only the user can know."""

    workflow: Path | None = None
    job: str = ""
    step: str = ""
    values: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class EventOptions:
    """What happens on the local GitHub."""

    issue: str = ""
    pr: bool = False
    base: str = ""
    url: str = ""
    comment: str = ""
    label: str = ""
    assign: str = ""
    event: str = ""
    payload: Path | None = None

    def __post_init__(self) -> None:
        for exclusive in (("issue", "pr", "url", "payload"), ("comment", "label", "assign", "payload")):
            if len(given := [name for name in exclusive if getattr(self, name)]) > 1:
                given = ["the URL" if name == "url" else f"`--{name}`" for name in given]
                raise Problem(f"{' and '.join(given)} describe different events.", "Give only one of them.")
        if self.base and not (self.pr or self.payload):
            raise Problem("`--base` is the base of a pull request.", "Add `--pr`.")


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    patch: Path | None
    transcript: Path | None
    verbose: bool
    confirmed: bool

    def __post_init__(self) -> None:
        # Found out now, not after the run has been paid for.
        for file in (self.patch, self.transcript):
            if file and (file.is_dir() or not file.parent.is_dir()):
                raise Problem(f"{file} cannot be written.", "Name a file in a folder that exists.")


def parse_names(words: Sequence[str]) -> tuple[Path | None, str]:
    """The workflow file and the URL, in either order."""
    urls = [word.strip() for word in words if "://" in word]
    files = [Path(word) for word in words if "://" not in word]
    if urls[1:] or files[1:]:
        raise Problem(f"Too much is named: {', '.join(words)}.", "Name one workflow and one URL at most; quote texts.")
    return next(iter(files), None), "".join(urls)


def parse_values(assignments: Iterable[str]) -> dict[str, Any]:
    """`inputs.topic=docs` becomes `{"inputs": {"topic": "docs"}}`."""
    values: dict[str, Any] = {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals or "." not in name:
            raise Problem(
                f"`--set {assignment}` is not CONTEXT.NAME=VALUE.", "Write it as in `--set inputs.topic=docs`."
            )
        value: Any = {"true": True, "false": False}.get(text, text)
        values = merge(values, reduce(lambda inner, key: {key: inner}, reversed(name.strip().split(".")), value))
    return values
