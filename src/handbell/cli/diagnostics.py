"""What is wrong, where, and what to do about it. The wording is in templates/findings.yml."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, Self

import yaml

from handbell.domain.errors import Problem
from handbell.text.templating import environment

# The order of warnings: what can do harm, then what is likely to break, and last what is merely untested.
_RANKS = ("any_command", "risk", "breaks", "prompt", "other", "untried")
_FINDINGS = yaml.load((Path(__file__).parent / "templates/findings.yml").read_bytes(), yaml.CSafeLoader)


@dataclass(frozen=True)
class Diagnostic:
    cause: str
    remedy: str
    level: str = "warning"  # an "error" is certain to fail the step or to make it useless
    rank: str = "other"
    about: str = field(default="", compare=False)  # the name of an input, or nothing for the step as a whole
    file: Path = Path()
    line: int = 0  # until `Step.locate` finds it

    def at(self, file: Path, line: int) -> Self:
        return replace(self, file=file, line=line)


def finding(name: str, /, **values: object) -> Diagnostic:
    fields: dict[str, Any] = {key: _template(text).render(values) for key, text in _FINDINGS[name].items()}
    return Diagnostic(**fields)


def refusal(name: str, /, **values: object) -> Problem:
    """A finding that keeps a command from running."""
    found = finding(name, **values)
    return Problem(found.cause, found.remedy)


@cache
def _template(text: str) -> Any:
    return environment().from_string(text)


def from_warning(about: str, text: str) -> Diagnostic:
    """The action's own warnings are one text, whose first sentence is the cause."""
    cause, *remedy = re.split(r"(?<=\.) (?=[A-Z])", text, maxsplit=1)
    rank = "risk" if about == "allowed_bots" else "other"
    return Diagnostic(cause, "".join(remedy) or f"Correct or remove `{about}`.", rank=rank, about=about)


def by_importance(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    unique = dict.fromkeys(diagnostics)
    return sorted(unique, key=lambda one: (one.level != "error", _RANKS.index(one.rank), one.file, one.line))
