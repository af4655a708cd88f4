"""What is wrong, where, and what to do about it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum, auto
from pathlib import Path
from typing import Literal

Level = Literal["error", "warning"]  # an error is certain to fail the step or to make it useless


class Rank(IntEnum):
    """The order of warnings: first what is most likely to break a step that worked with the reference action."""

    BREAKS = auto()
    PROMPT = auto()
    UNTRIED = auto()
    OTHER = auto()


@dataclass(frozen=True)
class Diagnostic:
    level: Level
    about: str = field(compare=False)  # the name of an input, or nothing for the step as a whole
    message: str
    remedy: str
    rank: Rank = Rank.OTHER
    file: Path = Path()
    line: int = 0  # until `Step.locate` finds it


def from_warning(about: str, text: str) -> Diagnostic:
    """The action's own warnings are one text, whose first sentence is the cause."""
    message, *remedy = re.split(r"(?<=\.) (?=[A-Z])", text, maxsplit=1)
    return Diagnostic("warning", about, message, "".join(remedy) or f"Correct or remove `{about}`.")


def by_importance(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    return sorted(dict.fromkeys(diagnostics), key=lambda one: (one.level != "error", one.rank, one.file, one.line))
