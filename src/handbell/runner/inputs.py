"""Reads the inputs' text into their types."""

import math
import re
from collections.abc import Mapping
from dataclasses import fields
from typing import Any, Literal, get_args, get_origin

from handbell.domain.errors import Problem
from handbell.domain.inputs import Inputs

PREFIX = "HANDBELL_INPUT_"
_BOOLEANS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)


def given_inputs(environment: Mapping[str, str]) -> dict[str, str]:
    """The text of every input that is not blank, retired ones included."""
    return {
        name.removeprefix(PREFIX).lower(): text
        for name, text in environment.items()
        if name.startswith(PREFIX) and text.strip()
    }


def parse_inputs(given: Mapping[str, str]) -> Inputs:
    """A blank input has its default, since an unset secret or an empty expression arrives as one."""
    values = {}
    for entry in fields(Inputs):
        if text := given.get(entry.name, "").removeprefix("\ufeff").replace("\r\n", "\n").strip():
            values[entry.name] = _parse(entry.name, entry.type, text)
    return Inputs(**values)


def _parse(name: str, kind: Any, text: str) -> Any:
    if kind is str:
        return text
    if kind is bool:
        if text.lower() not in _BOOLEANS:
            raise Problem(f"The input `{name}` is {text!r}, which is neither true nor false.", "Use `true` or `false`.")
        return _BOOLEANS[text.lower()]
    if get_origin(kind) is tuple:
        entries = (entry.strip() for entry in re.split(r"[,\n]", text))
        return tuple(_parse(name, get_args(kind)[0], entry) for entry in entries if entry)
    if get_origin(kind) is Literal:
        if (choice := text.lower().replace("-", "_")) not in get_args(kind):
            raise Problem(f"The input `{name}` has the unknown value {text!r}.", f"Use {' or '.join(get_args(kind))}.")
        return choice
    return _positive_number(name, text)


def _positive_number(name: str, text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 < number < math.inf:
        raise Problem(f"The input `{name}` is {text!r}, not a positive number.", "Use a number such as 30 or 2.5.")
    return number
