"""Reads the inputs' text into their types."""

import math
import re
import shlex
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any, Literal, get_args, get_origin

from handbell.domain.errors import Problem
from handbell.domain.inputs import Inputs
from handbell.domain.job import Job

PREFIX = "HANDBELL_INPUT_"
_BOOLEANS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)
_BASE_FLAGS = {
    "INPUT_ALLOWED_TOOLS": "--allowedTools",
    "INPUT_DISALLOWED_TOOLS": "--disallowedTools",
    "INPUT_MAX_TURNS": "--max-turns",
    "INPUT_SYSTEM_PROMPT": "--system-prompt",
    "INPUT_APPEND_SYSTEM_PROMPT": "--append-system-prompt",
    "INPUT_FALLBACK_MODEL": "--fallback-model",
}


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


def readable_inputs(given: Mapping[str, str]) -> tuple[Inputs, dict[str, Problem]]:
    """The inputs that can be read, and what is wrong with each of the others."""
    problems = {}
    for name, text in given.items():
        try:
            parse_inputs({name: text})
        except Problem as problem:
            problems[name] = problem
    return parse_inputs({name: text for name, text in given.items() if name not in problems}), problems


def base_action_inputs(inputs: Inputs, job: Job) -> Inputs:
    """Brings in what the base action also takes from a file and from the environment."""
    if bool(inputs.prompt) == bool(inputs.prompt_file):
        raise Problem("The base action needs exactly one of `prompt` and `prompt_file`.", "Give one, and not blank.")
    directory = inputs.working_directory or job.variable("CLAUDE_WORKING_DIR")
    try:
        prompt = inputs.prompt or (job.workspace / directory / inputs.prompt_file).read_text(encoding="utf-8-sig")
    except (OSError, ValueError) as error:
        raise Problem(f"`prompt_file` cannot be read: {error}.", "Give the path of a UTF-8 file.") from error
    if not prompt.strip():
        raise Problem(f"`prompt_file` names {inputs.prompt_file}, which is empty.", "Write the prompt into it.")
    flags = [f"{flag} {shlex.quote(value)}" for name, flag in _BASE_FLAGS.items() if (value := job.variable(name))]
    claude_args = "\n".join((*flags, inputs.claude_args))
    return replace(inputs, prompt=prompt.strip(), working_directory=directory, claude_args=claude_args)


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
    return _count(name, text) if kind == int | None else _positive_number(name, text)


def _count(name: str, text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", text):
        raise Problem(f"The input `{name}` is {text!r}, not a whole number.", "Use a number such as 0 or 20.")
    return int(text)


def _positive_number(name: str, text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 < number < math.inf:
        raise Problem(f"The input `{name}` is {text!r}, not a positive number.", "Use a number such as 30 or 2.5.")
    return number
