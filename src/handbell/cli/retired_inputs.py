"""Decides what becomes of a step's retired inputs. Where no replacement is sure to mean the same, it says so."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

from handbell.claude.flags import read_flags
from handbell.cli.diagnostics import Diagnostic, Rank
from handbell.cli.expressions import EXPRESSION
from handbell.cli.quoting import quoted, tool_list, words_of
from handbell.cli.workflows import CALLED, Step
from handbell.cli.yaml_nodes import Value
from handbell.domain.errors import Problem
from handbell.domain.inputs import input_table
from handbell.policy.push import UNTRUSTED_WRITE_LIMIT
from handbell.runner.retired import FLAGS, RETIRED

_BASE_FLAGS = {"system_prompt": "--system-prompt", "append_system_prompt": "--append-system-prompt"}
_TOOL_LISTS = ("allowed_tools", "disallowed_tools")
_GRANTING = ("allowed_tools", "mcp_config", "claude_env")
_MENTION_EVENTS = {"issues", "issue_comment", "pull_request_review", "pull_request_review_comment", CALLED}
_THREAD_EVENTS = {*_MENTION_EVENTS, "pull_request", "pull_request_target"}
_V0_VARIABLE = re.compile(
    r"\$(REPOSITORY|(PR|ISSUE)_(NUMBER|TITLE|BODY|COMMENTS)|REVIEW_COMMENTS|CHANGED_FILES|TRIGGER_(COMMENT|USERNAME)"
    r"|BRANCH_NAME|BASE_BRANCH|EVENT_TYPE|IS_PR)"
)
_VERSION = re.compile(r"(?<![\w.])(?:(?P<v0>beta|v0|0(?=\.\d+\.\d))|v1|1(?=\.\d+\.\d))\b")


class Undecidable(Problem):
    """No rewrite of the step is sure to mean the same, so the step stays as it is."""

    def __init__(self, name: str, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.diagnostic = _warning(name, cause, remedy)


@dataclass
class Translation:
    renamed: dict[str, str] = field(default_factory=dict)
    removed: list[str] = field(default_factory=list)
    added: dict[str, str] = field(default_factory=dict)  # by input: the lines that go before what it has
    notes: list[Diagnostic] = field(default_factory=list)

    def applied_to(self, step: Step) -> dict[str, Value]:
        inputs = {self.renamed.get(name, name): value for name, value in step.inputs.items()}
        first = inputs[self.removed[0]].line if self.removed else step.line
        for name, text in self.added.items():
            before = inputs.get(name, Value("", first))
            inputs[name] = replace(before, text=f"{text}\n{before.text}".strip(), is_block=False)
        return {name: value for name, value in inputs.items() if name not in self.removed}

    def warn(self, about: str, cause: str, remedy: str) -> None:
        self.notes.append(_warning(about, cause, remedy))

    def add_flag(self, name: str, lines: str) -> None:
        self.removed.append(name)
        self.added["claude_args"] = f"{self.added.get('claude_args', '')}\n{lines}".strip()


def is_v0(step: Step) -> bool:
    """Whether the retired inputs are in force. A commit is judged by its version comment, or else by the inputs."""
    if step.action != "reference":
        return False
    if version := _named_version(step):
        return version == "v0"
    return not _v1_inputs(step) and any(retired_inputs(step).values())


def translate(step: Step) -> Translation:
    translation, retired, v0 = Translation(), retired_inputs(step), is_v0(step)
    translation.removed += [name for name, text in retired.items() if not text or name == "mode"]
    if _text(step, "experimental_allowed_domains") and step.action == "reference":
        cause = "`experimental_allowed_domains` limits the network, and handbell would ignore it."
        remedy = "Replace it with `sandbox: true` and `allowed_hosts`, where `.name` is written `*.name`."
        raise Undecidable("experimental_allowed_domains", cause, remedy)
    if v0 and (mixed := _v1_inputs(step)):
        raise Undecidable(mixed[0], f"v0 ignores `{mixed[0]}`, and handbell would not.", "Remove it, or name `@v1`.")
    given = {name: text for name, text in retired.items() if text}
    if v0 and not step.is_base:
        _translate_v0_prompt(step, given, translation)
    elif not v0:
        given = dict(_safe_to_apply(step, given, translation))
    _translate_settings(step, given, translation)
    if not v0 and (revived := [name for name in given if name != "mode"]):
        names = ", ".join(f"`{name}`" for name in revived)
        cause = f"These inputs were ignored so far, and their replacements take effect: {names}."
        translation.warn("", cause, "Remove any that is out of date.")
    if step.action == "reference" and not v0 and _text(step, "timeout_minutes"):
        cause = "`timeout_minutes` was ignored so far, and now ends the run."
        translation.warn("timeout_minutes", cause, "Raise or remove it if runs take longer.")
    translation.notes += changed_meanings(step)
    if v0 and not _named_version(step):
        cause = "No version is named, so the step was taken for v0, whose inputs it has."
        translation.warn("", cause, "If it ran v1, which ignores them, check that you want them in force.")
    return translation


def changed_meanings(step: Step) -> Iterator[Diagnostic]:
    """The inputs that both actions have, and that would act differently after the switch."""
    if step.action != "reference":
        return
    for name, _, default in input_table():
        text = _text(step, name)
        if default is False and text != "true" and text.lower() in ("true", "yes", "on", "1"):
            cause = f"claude-code-action reads `{text}` as false, and handbell as true."
            yield _warning(name, cause, "Write `true` or `false`.")
    if _text(step, "allowed_non_write_users") and _text(step, "github_token") and not _text(step, "max_writes"):
        cause = f"For someone without write access, handbell lets only the first {UNTRUSTED_WRITE_LIMIT} writes pass."
        yield _warning("allowed_non_write_users", cause, "If the task needs more, set `max_writes`.")


def _warning(about: str, cause: str, remedy: str) -> Diagnostic:
    return Diagnostic("warning", about, cause, remedy, Rank.BREAKS)


def retired_inputs(step: Step) -> dict[str, str]:
    names = (*FLAGS, *_BASE_FLAGS, "claude_env") if step.is_base else RETIRED
    return {name: value.text.strip() for name, value in step.inputs.items() if name in names}


def _v1_inputs(step: Step) -> list[str]:
    names = ("claude_args",) if step.is_base else ("prompt", "claude_args", "track_progress")
    return [name for name in names if name in step.inputs]


def _named_version(step: Step) -> str:
    ref, comment = step.uses.partition("@")[2].lower(), step.node["uses"].comment
    if ref == "main":
        return "v1"
    found = _VERSION.match(ref) or (comment and _VERSION.search(comment[0]))
    if not found:
        return ""
    return "v0" if found["v0"] else "v1"


def _translate_v0_prompt(step: Step, given: dict[str, str], translation: Translation) -> None:
    mode = given.get("mode", "tag").lower()
    prompts = [name for name in ("direct_prompt", "override_prompt") if name in given]
    if mode not in ("tag", "agent"):
        remedy = "Remove it. Give a `prompt`, with `track_progress: true` for the thread and a comment."
        raise Undecidable("mode", f"`mode: {given['mode']}` has no exact counterpart.", remedy)
    if len(prompts) > 1 or (mode == "agent" and not prompts):
        raise Undecidable("mode", "It is not clear what the step's task is.", "Give it as one `direct_prompt`.")
    in_thread = mode == "tag" and bool(step.events.keys() & _THREAD_EVENTS)
    if "override_prompt" in given and in_thread:
        cause = "`override_prompt` waits for a mention, and `prompt` would not."
        raise Undecidable("override_prompt", cause, "Make it `custom_instructions`, or `direct_prompt` to run unasked.")
    if variable := _V0_VARIABLE.search(given.get("override_prompt", "")):
        remedy = "Write an expression such as `${{ github.event.pull_request.number }}` in its place."
        raise Undecidable("override_prompt", f"`{variable[0]}` would no longer be filled in.", remedy)
    if not prompts:
        return
    translation.renamed[prompts[0]] = "prompt"
    if in_thread:
        translation.added["track_progress"] = "true"
    elif not re.search(r"\b(Edit|Write)\b", given.get("allowed_tools", "") + given.get("disallowed_tools", "")):
        remedy = "If the task needs them, add `--allowedTools Edit,Write` to `claude_args`."
        translation.warn("prompt", "v0 let the agent edit files unasked, and agent mode does not.", remedy)


def _safe_to_apply(step: Step, given: dict[str, str], translation: Translation) -> Iterator[tuple[str, str]]:
    """v1 ignores the retired inputs, as handbell does. One stays if obeying it would change who can do what."""
    flags = _flag_names(step)
    for name, text in given.items():
        if name in ("direct_prompt", "override_prompt"):
            has_task = {"prompt", "track_progress"} & {*step.inputs, *translation.renamed.values()}
            if has_task or step.events.keys() & _MENTION_EVENTS or _V0_VARIABLE.search(text):
                cause = f"`{name}` has no effect today, and as `prompt` it would change when and why the agent runs."
                translation.warn(name, cause, "Remove it, or move its text to `instructions` or `prompt`.")
                continue
            translation.renamed[name] = "prompt"
        if name in _GRANTING and "allowed_non_write_users" in step.inputs:
            cause = f"`{name}` has no effect today, and its replacement would serve people without write access."
            translation.warn(name, cause, f"Remove it, unless you mean that. {RETIRED[name]}")
        elif name not in (*_TOOL_LISTS, "mcp_config", "append_system_prompt") and _flag(name) in flags:
            translation.removed.append(name)  # `claude_args` has been deciding this
        else:
            yield name, text


def _flag(name: str) -> str:
    return FLAGS.get(name) or _BASE_FLAGS.get(name, "")


def _text(step: Step, name: str) -> str:
    return step.inputs[name].text.strip() if name in step.inputs else ""


def _flag_names(step: Step) -> list[str]:
    with suppress(Problem):  # `check` reports it
        return [flag.name for flag in read_flags(EXPRESSION.sub("x", _text(step, "claude_args")))[0]]
    return []


def _translate_settings(step: Step, given: dict[str, str], translation: Translation) -> None:
    for name, text in given.items():
        if name == "anthropic_model" and "model" in given:
            translation.removed.append(name)
        elif name == "custom_instructions":
            if "instructions" in step.inputs:
                raise Undecidable(name, "Both `custom_instructions` and `instructions` are given.", "Keep the second.")
            translation.renamed[name] = "instructions"
        elif name == "claude_env":
            _translate_variables(step, text, translation)
        elif name in _TOOL_LISTS:
            translation.add_flag(name, tool_list(FLAGS[name], text))
        elif name in _BASE_FLAGS and EXPRESSION.search(text):
            cause = f"`{name}` holds an expression, and a quote in its value would end it in `claude_args`."
            raise Undecidable(name, cause, f"Move it to the step's `env`, as `INPUT_{name.upper()}`.")
        elif flag := _flag(name):
            translation.add_flag(name, f"{flag} {quoted(text)}")
        if name in (*_TOOL_LISTS, "mcp_config") and EXPRESSION.search(text):
            cause = f"An expression from `{name}` now stands between single quotes in `claude_args`."
            translation.warn("claude_args", cause, "Make sure that its value has no single quote.")
    if "claude_args" in translation.added:
        _check_that_flags_can_go_first(step)


def _check_that_flags_can_go_first(step: Step) -> None:
    """They go first so that what `claude_args` says still wins."""
    try:
        first = words_of(_text(step, "claude_args"))[:1]
    except Problem as problem:
        raise Undecidable("claude_args", problem.cause, problem.remedy) from problem
    if first and not first[0].startswith("-") and not _text(step, "claude_args").startswith("${{"):
        cause = "`claude_args` starts with words that belong to no flag, and a flag before them would take them."
        raise Undecidable("claude_args", cause, "Remove them.")


def _translate_variables(step: Step, text: str, translation: Translation) -> None:
    by_hand = "Move the variables to `env` in `settings`, or to the step's `env`."
    entries = []
    for line in (line.strip() for line in text.splitlines()):
        if not line or line.startswith("#"):
            continue
        found = re.fullmatch(r"""(\w+)\s*:\s*(["']?)(.*?)\2""", line)
        if not found or (found[2] and "\\" in line) or re.search(r"\s#", line):
            raise Undecidable("claude_env", "`claude_env` has a line that is not a plain `NAME: value`.", by_hand)
        entries.append(f"{json.dumps(found[1])}: {_json_string(found[3], by_hand)}")
    if "settings" not in step.inputs:
        translation.removed.append("claude_env")
        translation.added["settings"] = '{"env": {\n  ' + ",\n  ".join(entries) + "\n}}"
    elif EXPRESSION.search(text):
        raise Undecidable("claude_env", "`claude_env` holds an expression, and the step has `settings`.", by_hand)
    else:
        translation.add_flag("claude_env", "--settings " + quoted('{"env": {' + ", ".join(entries) + "}}"))


def _json_string(text: str, remedy: str) -> str:
    """`format` makes text of any value, and `toJSON` keeps a quote in it from ending the string."""
    if (expression := EXPRESSION.fullmatch(text)) and "${{" not in expression[1]:
        return f"${{{{ toJSON(format('{{0}}', {expression[1].strip()})) }}}}"
    if "${{" in text:
        raise Undecidable("claude_env", "A value in `claude_env` is partly an expression.", remedy)
    return json.dumps(text, ensure_ascii=False)
