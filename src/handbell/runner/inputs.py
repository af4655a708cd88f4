"""Reads the inputs' text into their types, and says what replaces the inputs that the reference action has retired."""

import json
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
RETIRED: dict[str, str] = {
    "mode": "Remove it: a `prompt` selects agent mode, and `track_progress` selects tag mode.",
    "direct_prompt": "Use `prompt`.",
    "override_prompt": "Use `prompt`.",
    "custom_instructions": "Use `instructions`.",
    "model": "Use `--model` in `claude_args`.",
    "anthropic_model": "Use `--model` in `claude_args`.",
    "fallback_model": "Use `--fallback-model` in `claude_args`.",
    "max_turns": "Use `--max-turns` in `claude_args`.",
    "allowed_tools": "Use `--allowedTools` in `claude_args`.",
    "disallowed_tools": "Use `--disallowedTools` in `claude_args`.",
    "mcp_config": "Use `--mcp-config` in `claude_args`.",
    "claude_env": "Use `env` in `settings`.",
}
FLAGS = {
    "model": "--model",
    "anthropic_model": "--model",
    "fallback_model": "--fallback-model",
    "max_turns": "--max-turns",
    "allowed_tools": "--allowedTools",
    "disallowed_tools": "--disallowedTools",
    "mcp_config": "--mcp-config",
}
# To ignore one of these would give the agent more than its workflow meant to.
RESTRICTING = ("disallowed_tools", "max_turns")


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


def check_retired(given: Mapping[str, str]) -> tuple[list[str], Problem | None]:
    """A warning for each retired input in use, and one problem for those that must not be ignored."""
    used = {name: replacement(name, given[name]) for name in RETIRED if given.get(name, "").strip()}
    warnings = [
        f"The input `{name}` is retired and has no effect. {advice}"
        for name, advice in used.items()
        if name not in RESTRICTING
    ]
    if not (restricting := [name for name in used if name in RESTRICTING]):
        return warnings, None
    names = " and ".join(f"`{name}`" for name in restricting)
    return warnings, Problem(
        f"The workflow means to restrict the agent with {names}, but that is retired and restricts nothing.",
        " ".join(used[name] for name in restricting),
    )


def replacement(name: str, value: str) -> str:
    """What to write instead, ready to paste. Values that may hold secrets or run to pages are not repeated."""
    lines = [line.strip() for line in value.splitlines() if line.strip() and not line.strip().startswith("#")]
    if name == "mode":
        if value.strip().lower() == "tag":
            return "Remove it: a mention selects tag mode, and so does `track_progress: true` beside a `prompt`."
        return "Remove it: a `prompt` selects agent mode."
    if name == "mcp_config" and "{" in value:
        return "Move its JSON to `claude_args`, as `--mcp-config '{…}'`."
    if name == "claude_env":
        variables = {line.partition(":")[0].strip(): "…" for line in lines}
        return f"Move its values to `settings`, as `{json.dumps({'env': variables}, ensure_ascii=False)}`."
    if name in FLAGS:
        joined = ",".join(line.strip(",") for line in lines)
        return f"Put `{FLAGS[name]} {shlex.quote(joined)}` in `claude_args`."
    if name == "custom_instructions":
        return "Rename it to `instructions`, or pass its text with `--append-system-prompt` in `claude_args`."
    return "Rename it to `prompt`."
