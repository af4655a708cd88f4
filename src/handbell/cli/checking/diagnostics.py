"""What is wrong, where, and what to do about it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum, auto
from pathlib import Path
from typing import Literal

from handbell.cli.workflows import Step

Level = Literal["error", "warning"]  # an error is certain to fail the step or to make it useless


class Rank(IntEnum):
    """The order of warnings: first what is most likely to break a step that worked with the reference action."""

    BREAKS = auto()
    NOT_ALLOWED = auto()
    UNTRIED = auto()
    OTHER = auto()


@dataclass(frozen=True)
class Diagnostic:
    file: Path
    line: int
    level: Level
    message: str
    remedy: str
    rank: Rank = Rank.OTHER


def by_importance(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    return sorted(dict.fromkeys(diagnostics), key=lambda one: (one.level != "error", one.rank, one.file, one.line))


def about_input(
    step: Step, name: str, level: Level, message: str, remedy: str = "", rank: Rank = Rank.OTHER
) -> Diagnostic:
    """Points at the line of the input that holds what the message quotes, or at the step if it lacks the input."""
    if not remedy:  # the action's own warnings are one text, whose first sentence is the cause
        message, *rest = re.split(r"(?<=\.) (?=[A-Z])", message, maxsplit=1)
        remedy = "".join(rest) or f"Correct or remove `{name}`."
    value = step.inputs.get(name)
    quoted = (part for part in re.findall("`([^`]+)`", message) if value and part in value.text)
    return Diagnostic(step.file, value.line_of(next(quoted, "")) if value else step.line, level, message, remedy, rank)
