"""handbell's own commands, which follow the mention: `stop`, `/plan`, `/model`, `/effort`, `/help` and `/cost`."""

import re
from collections.abc import Sequence
from dataclasses import replace

from handbell.claude.project import Command
from handbell.claude.settings import merge
from handbell.conversation.records import costs
from handbell.domain.errors import Answered, Problem
from handbell.domain.rules import FILE_OPS, mcp_name
from handbell.domain.thread import Thread
from handbell.events.request import Choices, Request, command_name
from handbell.text.sanitise import sanitise
from handbell.text.templating import code, names, render
from handbell.trusted.configuration import Configuration

EFFORTS = ("low", "medium", "high", "xhigh", "max")
_OWN = ("plan", "model", "effort", "stop", "help", "cost")
_COMMAND = re.compile(r"[\s,:]*/(?P<name>[\w:.-]+?)[,:.!?]*(?:[\s=]+|\Z)(?P<rest>.*)", re.DOTALL)
_VALUE = re.compile(r"(?P<value>[^\s/]\S*)?\s*(?P<rest>.*)", re.DOTALL)
_STOP = r"(?i)[\s,:]*(please[\s,]+)?stop([\s,]+(please|now))*"
_END_OF_CLAUSE = r"([,;!]|\.\W|\s*[\n\N{EN DASH}\N{EM DASH}]|\s*[-.!]+\s)"  # not as in `stop.py` or `stop --force`
_NOT_WHILE_PLANNING = ("Edit", "Write", "NotebookEdit", "Bash(git commit:*)", "Bash(git push:*)")


def is_stop(words: str) -> bool:
    """Whether the words after a mention stop a working run, as "stop, do not push" does and "stop the leak" not."""
    goes_on = bool(re.match(_STOP + _END_OF_CLAUSE, sanitise(words)))
    return goes_on or is_only_stop(words) or first_command(words) == "stop"


def is_only_stop(words: str) -> bool:
    return bool(re.fullmatch(rf"{_STOP}[\s.!]*", sanitise(words)))


def first_command(words: str) -> str:
    found = _COMMAND.match(sanitise(words))
    return found["name"].lower() if found else ""


def needs_no_model(words: str) -> bool:
    given, _ = read_commands(sanitise(words), ())
    return "help" in given or "cost" in given or given.get("effort") not in (None, *EFFORTS)


def possible_commands(request: Request) -> set[str]:
    """The names of the repository's commands that the request may invoke, before it is known which it has."""
    given, words = read_commands(sanitise(request.mode.trigger.words) if request.mode.trigger else "", ())
    return {*given, command_name(words), command_name(request.mode.command_line)} - {""}


def apply_commands(
    request: Request, configuration: Configuration, thread: Thread | None
) -> tuple[Request, Configuration]:
    """Takes handbell's commands out of the request and applies them. Raises `Answered` if no model is needed."""
    trigger, theirs = request.mode.trigger, configuration.project.commands
    if not (trigger and thread and request.mode.has_tracking_comment and first_command(trigger.words)):
        return request, configuration
    given, words = read_commands(sanitise(trigger.words), theirs)
    if "stop" in given:
        raise Answered(render("conversation/not_stopped.md", working=[]))
    if "help" in given:
        listed = sorted({f"/{command.name}" for command in theirs})
        raise Answered(render("conversation/help.md", inputs=request.inputs, commands=listed))
    if "cost" in given:
        amounts, unrecorded = costs(thread)
        raise Answered(render("conversation/cost.md", amounts=amounts, unrecorded=unrecorded))
    choices = _choices(given, may_choose=request.is_by_writer)
    inputs = replace(request.inputs, verify="") if choices.plans_only else request.inputs
    mode = replace(request.mode, trigger=replace(trigger, words=words))
    request = replace(request, inputs=inputs, mode=mode, choices=choices)
    return request, _configure(configuration, request)


def read_commands(words: str, theirs: Sequence[Command]) -> tuple[dict[str, str], str]:
    """The commands at the start, each with its value, and the words after them. One of `theirs` ends the list."""
    given: dict[str, str] = {}
    while (found := _COMMAND.match(words)) and (name := found["name"].lower()) in _OWN:
        for spelling in (found["name"], name):
            if any(command.answers_to(spelling) for command in theirs):
                return given, f"/{spelling} {found['rest']}".strip()
        given[name], words = "", found["rest"]
        if name in ("model", "effort") and (argument := _VALUE.match(words)):
            given[name], words = (argument["value"] or "").strip("`'\",.:;!").lower(), argument["rest"]
    return given, words


def _choices(given: dict[str, str], *, may_choose: bool) -> Choices:
    if not may_choose:
        return Choices(plans_only="plan" in given, were_ignored="model" in given or "effort" in given)
    if given.get("model") == "":
        raise Problem("`/model` lacks a name.", "Write it as in `/model sonnet`.")
    if (effort := given.get("effort")) not in (None, *EFFORTS):
        cause = f"{code(effort[:80])} is not a level of effort." if effort else "`/effort` lacks a level."
        raise Problem(cause, f"After `/effort`, write one of {names(EFFORTS)}.")
    return Choices(plans_only="plan" in given, model=given.get("model", ""), effort=effort or "")


def _configure(configuration: Configuration, request: Request) -> Configuration:
    args, settings, choices = configuration.args, configuration.settings, request.choices
    if choices.effort:  # the variable outranks both `--effort` and the settings' own key
        settings = merge(settings, {"env": {"CLAUDE_CODE_EFFORT_LEVEL": choices.effort}})
    if choices.plans_only:
        committing = [mcp_name(FILE_OPS)] if request.inputs.commits_by_api else []
        args = replace(args, disallowed=(*args.disallowed, *_NOT_WHILE_PLANNING, *committing))
        args = args.with_note(render("conversation/plan.md"))
    return replace(configuration, args=replace(args, model=choices.model or args.model), settings=settings)
