"""Decides what becomes of a step's retired inputs. Where no replacement is sure to mean the same, it says so."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from handbell.claude.args import read_flags, split_words
from handbell.cli.diagnostics import Diagnostic, finding
from handbell.cli.expressions import EXPRESSION
from handbell.cli.workflows import CALLED, Step
from handbell.cli.yaml_nodes import Value
from handbell.domain.errors import Problem
from handbell.domain.inputs import input_table
from handbell.policy.writes import UNTRUSTED_WRITE_LIMIT
from handbell.runner.inputs import FLAGS, RETIRED

_BASE_FLAGS = {"system_prompt": "--system-prompt", "append_system_prompt": "--append-system-prompt"}
_FLAGS = FLAGS | _BASE_FLAGS
RETIRED_PROMPTS = ("direct_prompt", "override_prompt")
_TOOL_LISTS = ("allowed_tools", "disallowed_tools")
_GRANTING = ("allowed_tools", "mcp_config", "claude_env")
_MENTION_EVENTS = {"issues", "issue_comment", "pull_request_review", "pull_request_review_comment", CALLED}
_THREAD_EVENTS = {*_MENTION_EVENTS, "pull_request", "pull_request_target"}
_V0_VARIABLE = re.compile(
    r"\$(REPOSITORY|(PR|ISSUE)_(NUMBER|TITLE|BODY|COMMENTS)|REVIEW_COMMENTS|CHANGED_FILES|TRIGGER_(COMMENT|USERNAME)"
    r"|BRANCH_NAME|BASE_BRANCH|EVENT_TYPE|IS_PR)"
)
_VERSION = re.compile(r"(?<![\w.])(?:(?P<v0>beta|v0|0(?=\.\d+\.\d))|v1|1(?=\.\d+\.\d))\b")


class Undecidable(Exception):
    """No rewrite of the step is sure to mean the same, so the step stays as it is."""

    def __init__(self, name: str, /, **values: object) -> None:
        self.diagnostic = replace(finding(name, **values), rank="breaks")


class Translation:
    """What to rename, remove and add among a step's inputs. Raises `Undecidable`."""

    def __init__(self, step: Step) -> None:
        retired, v0 = retired_inputs(step), is_v0(step)
        self.step = step
        self.renamed: dict[str, str] = {}
        self.removed = [name for name, text in retired.items() if not text or name == "mode"]
        self.added: dict[str, str] = {}  # by input: the lines that go before what it has
        self.notes: list[Diagnostic] = []
        if step.input("experimental_allowed_domains") and step.action == "reference":
            raise Undecidable("allowed_domains")
        if v0 and (mixed := _v1_inputs(step)):
            raise Undecidable("input_of_v1", name=mixed[0])
        given = {name: text for name, text in retired.items() if text}
        if v0 and not step.is_base:
            self._translate_v0_prompt(given)
        elif not v0:
            given = dict(self._safe_to_apply(given))
        self._translate_settings(given)
        if not v0 and (revived := [name for name in given if name != "mode"]):
            self.notes.append(finding("inputs_take_effect", inputs=revived))
        if step.action == "reference" and not v0 and step.input("timeout_minutes"):
            self.notes.append(finding("timeout_takes_effect"))
        self.notes += changed_meanings(step)
        if v0 and not _named_version(step):
            self.notes.append(finding("taken_for_v0"))

    def inputs(self) -> dict[str, Value]:
        """As they are afterwards."""
        inputs = {self.renamed.get(name, name): value for name, value in self.step.inputs.items()}
        first = inputs[self.removed[0]].line if self.removed else self.step.line
        for name, text in self.added.items():
            before = inputs.get(name, Value("", first))
            inputs[name] = Value(f"{text}\n{before.text}".strip(), before.line)
        return {name: value for name, value in inputs.items() if name not in self.removed}

    def _add_flag(self, name: str, lines: str) -> None:
        self.removed.append(name)
        self.added["claude_args"] = f"{self.added.get('claude_args', '')}\n{lines}".strip()

    def _translate_v0_prompt(self, given: dict[str, str]) -> None:
        mode = given.get("mode", "tag").lower()
        prompts = [name for name in RETIRED_PROMPTS if name in given]
        if mode not in ("tag", "agent"):
            raise Undecidable("unknown_mode", mode=given["mode"])
        if len(prompts) > 1 or (mode == "agent" and not prompts):
            raise Undecidable("unclear_task")
        in_thread = mode == "tag" and bool(self.step.events.keys() & _THREAD_EVENTS)
        if "override_prompt" in given and in_thread:
            raise Undecidable("prompt_waits_for_mention")
        if variable := _V0_VARIABLE.search(given.get("override_prompt", "")):
            raise Undecidable("variable_in_prompt", variable=variable[0])
        if not prompts:
            return
        self.renamed[prompts[0]] = "prompt"
        if in_thread:
            self.added["track_progress"] = "true"
            self.notes.append(finding("track_progress_added"))
        elif not re.search(r"\b(Edit|Write)\b", given.get("allowed_tools", "") + given.get("disallowed_tools", "")):
            self.notes.append(finding("no_unasked_edits"))

    def _safe_to_apply(self, given: dict[str, str]) -> Iterator[tuple[str, str]]:
        """v1 ignores the retired inputs, as handbell does. One stays if obeying it would change who can do what."""
        flags = []
        with suppress(Problem):  # `check` reports it
            flags = [flag.name for flag in read_flags(EXPRESSION.sub("x", self.step.input("claude_args")))[0]]
        for name, text in given.items():
            if name in RETIRED_PROMPTS:
                has_task = {"prompt", "track_progress"} & {*self.step.inputs, *self.renamed.values()}
                if has_task or self.step.events.keys() & _MENTION_EVENTS or _V0_VARIABLE.search(text):
                    self.notes.append(finding("ignored_prompt", name=name))
                    continue
                self.renamed[name] = "prompt"
            if name in _GRANTING and "allowed_non_write_users" in self.step.inputs:
                self.notes.append(finding("ignored_grant", name=name, replacement=RETIRED[name]))
            elif name not in (*_TOOL_LISTS, "mcp_config", "append_system_prompt") and _FLAGS.get(name) in flags:
                self.removed.append(name)  # `claude_args` has been deciding this
            else:
                yield name, text

    def _translate_settings(self, given: dict[str, str]) -> None:
        for name, text in given.items():
            if name == "anthropic_model" and "model" in given:
                self.removed.append(name)
            elif name == "custom_instructions":
                if "instructions" in self.step.inputs:
                    raise Undecidable("two_instructions")
                self.renamed[name] = "instructions"
            elif name == "claude_env":
                self._translate_variables(text)
            elif name in _TOOL_LISTS:
                self._add_flag(name, _tool_list(FLAGS[name], text))
            elif name in _BASE_FLAGS and EXPRESSION.search(text):
                raise Undecidable("expression_in_system_prompt", name=name)
            elif flag := _FLAGS.get(name):
                self._add_flag(name, f"{flag} {_quoted(text)}")
            if name in (*_TOOL_LISTS, "mcp_config") and EXPRESSION.search(text):
                self.notes.append(finding("expression_in_quotes", name=name))
        if "claude_args" in self.added:
            _check_that_flags_can_go_first(self.step)

    def _translate_variables(self, text: str) -> None:
        entries = []
        for line in (line.strip() for line in text.splitlines()):
            if not line or line.startswith("#"):
                continue
            found = re.fullmatch(r"""(\w+)\s*:\s*(["']?)(.*?)\2""", line)
            if not found or (found[2] and "\\" in line) or re.search(r"\s#", line):
                raise Undecidable("env_line_not_plain")
            entries.append(f"{json.dumps(found[1])}: {_json_string(found[3])}")
        if "settings" not in self.step.inputs:
            self.removed.append("claude_env")
            self.added["settings"] = '{"env": {\n  ' + ",\n  ".join(entries) + "\n}}"
        elif EXPRESSION.search(text):
            raise Undecidable("env_expression_beside_settings")
        else:
            self._add_flag("claude_env", "--settings " + _quoted('{"env": {' + ", ".join(entries) + "}}"))


def is_v0(step: Step) -> bool:
    """Whether the retired inputs are in force. A commit is judged by its version comment, or else by the inputs."""
    if step.action != "reference":
        return False
    if version := _named_version(step):
        return version == "v0"
    return not _v1_inputs(step) and any(retired_inputs(step).values())


def changed_meanings(step: Step) -> Iterator[Diagnostic]:
    """The inputs that both actions have, and that would act differently after the switch."""
    if step.action != "reference":
        return
    for name, _, default in input_table():
        text = step.input(name)
        if default is False and text != "true" and text.lower() in ("true", "yes", "on", "1"):
            yield finding("false_becomes_true", name=name, text=text)
    if step.input("allowed_non_write_users") and step.input("github_token") and not step.input("max_writes"):
        yield finding("writes_are_limited", limit=UNTRUSTED_WRITE_LIMIT)


def retired_inputs(step: Step) -> dict[str, str]:
    names = (*_FLAGS, "claude_env") if step.is_base else RETIRED
    return {name: step.input(name) for name in step.inputs if name in names}


def _v1_inputs(step: Step) -> list[str]:
    names = ("claude_args",) if step.is_base else ("prompt", "claude_args", "track_progress")
    return [name for name in names if name in step.inputs]


def _named_version(step: Step) -> str:
    ref, comment = step.uses.partition("@")[2].lower(), step.node["uses"].comment
    if ref == "main":
        return "v1"
    found = _VERSION.match(ref) or (comment and _VERSION.search(comment[0]))
    return ("v0" if found["v0"] else "v1") if found else ""


def _check_that_flags_can_go_first(step: Step) -> None:
    """They go first so that what `claude_args` says still wins."""
    try:
        first = words_of(step.input("claude_args"))[:1]
    except Problem as problem:
        raise Undecidable("unreadable_arguments", problem=problem) from problem
    if first and not first[0].startswith("-") and not step.input("claude_args").startswith("${{"):
        raise Undecidable("words_before_flags")


def _json_string(text: str) -> str:
    """`format` makes text of any value, and `toJSON` keeps a quote in it from ending the string."""
    if (expression := EXPRESSION.fullmatch(text)) and "${{" not in expression[1]:
        return f"${{{{ toJSON(format('{{0}}', {expression[1].strip()})) }}}}"
    if "${{" in text:
        raise Undecidable("env_partly_expression")
    return json.dumps(text, ensure_ascii=False)


def words_of(claude_args: str) -> list[str]:
    """With each expression as one word, since a quote inside one is not the value's."""
    return split_words(EXPRESSION.sub(lambda found: f"x{found[0].encode().hex()}", claude_args))


def _tool_list(flag: str, text: str) -> str:
    """A list of several lines keeps them, and its comments."""
    entries = []
    for line in EXPRESSION.sub(lambda found: re.sub(r"\s*\n\s*", " ", found[0]), text).splitlines():
        rules, comment = (line, "") if "${{" in line else _without_comment(line)
        rules = rules.strip(", \t")
        if rules or comment:
            entries.append(f"{rules and _quoted(rules)} {comment}".strip())
    return f"{flag} {entries[0]}" if len(entries) == 1 else "\n  ".join([flag, *entries])


def _without_comment(line: str) -> tuple[str, str]:
    """A `#` inside a rule's brackets is part of the rule."""
    for found in re.finditer(r"(?<!\S)#", line):
        if line.count("(", 0, found.start()) <= line.count(")", 0, found.start()):
            return line[: found.start()], line[found.start() :]
    return line, ""


def _quoted(text: str) -> str:
    """As one word of `claude_args`. GitHub replaces the expressions first, so their own quotes stay."""
    if re.fullmatch(r"\w[\w@%+=:,./-]*", text):
        return text
    if "'" in text and not re.search(r'["\\$`]', text):
        return f'"{text}"'
    parts = EXPRESSION.split(text)
    escaped = (f"${{{{{part}}}}}" if index % 2 else part.replace("'", "'\\''") for index, part in enumerate(parts))
    return f"'{''.join(escaped)}'"
