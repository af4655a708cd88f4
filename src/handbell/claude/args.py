"""The `claude_args` input: what handbell acts on, and what it passes on to Claude Code."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from handbell.claude.documents import Read, parse_object, read_file
from handbell.claude.flags import Flag, read_flags
from handbell.claude.rules import is_balanced, split_rules
from handbell.claude.settings import PERMISSION_MODES
from handbell.domain.errors import Problem

SUBAGENT_PROMPT = "--append-subagent-system-prompt"
SETTING_SOURCES = ("user", "project", "local")


@dataclass(frozen=True, kw_only=True)
class ClaudeArgs:
    allowed: tuple[str, ...] = ()
    disallowed: tuple[str, ...] = ()
    tools: tuple[str, ...] | None = None
    mcp_configs: tuple[str, ...] = ()  # each JSON or a path
    strict_mcp: bool = False
    settings: tuple[str, ...] = ()  # each JSON or a path
    setting_sources: tuple[str, ...] = SETTING_SOURCES
    model: str = ""
    max_turns: int | None = None
    json_schema: dict[str, Any] | None = None
    permission_mode: str = ""
    system_prompt: str = ""
    append_system_prompt: str = ""
    system_prompt_file: str = ""
    append_system_prompt_files: tuple[str, ...] = ()
    subagent_prompt: str = ""  # appended to a subagent's system prompt
    subagent_prompt_files: tuple[str, ...] = ()
    rest: tuple[str, ...] = ()  # words for Claude Code, each `--flag` or `--flag=value`
    warnings: tuple[str, ...] = ()

    def passed(self, *flags: str) -> list[str]:
        """The values that `rest` gives to any of `flags`."""
        return [value for name, _, value in (word.partition("=") for word in self.rest) if name in flags]

    def with_prompt_files(self, read: Read) -> "ClaudeArgs":
        """The same arguments, with the text of each `-file` flag in the field of its plain form."""
        whole = self.system_prompt_file and read_file(self.system_prompt_file, read, "`--system-prompt-file`")
        more = [read_file(path, read, "`--append-system-prompt-file`") for path in self.append_system_prompt_files]
        for_subagents = [read_file(path, read, f"`{SUBAGENT_PROMPT}-file`") for path in self.subagent_prompt_files]
        return replace(
            self,
            system_prompt=_paragraphs([self.system_prompt, whole]),
            append_system_prompt=_paragraphs([self.append_system_prompt, *more]),
            system_prompt_file="",
            append_system_prompt_files=(),
            subagent_prompt=_paragraphs([self.subagent_prompt, *for_subagents]),
            subagent_prompt_files=(),
        )

    def with_note(self, note: str) -> "ClaudeArgs":
        """With a text for the system prompts of the agent and its subagents, before the workflow's own."""
        return replace(
            self,
            append_system_prompt=_paragraphs([note, self.append_system_prompt]),
            subagent_prompt=_paragraphs([note, self.subagent_prompt]),
        )


def parse_claude_args(text: str) -> ClaudeArgs:
    return interpret_flags(*read_flags(text))


def interpret_flags(flags: list[Flag], warnings: list[str]) -> ClaudeArgs:
    warnings = warnings + [
        _needs_a_shell(flag) for flag in flags if any(value.startswith("$(") for value in flag.values)
    ]
    remaining = {flag.name for flag in flags}  # those that handbell has not taken for itself

    def take(name: str) -> tuple[str, ...]:
        remaining.discard(name)
        return tuple(value for flag in flags if flag.name == name for value in flag.values)

    def take_last(name: str) -> str:
        return ("", *take(name))[-1].strip()

    def take_switch(name: str) -> bool:
        remaining.discard(name)
        return Flag(name) in flags

    mode = take_last("--permission-mode")
    if take_switch("--dangerously-skip-permissions"):
        mode = "bypassPermissions"
    tools = take("--tools")
    schema = take_last("--json-schema")
    return ClaudeArgs(
        allowed=_rules(take("--allowedTools")),
        disallowed=_rules(take("--disallowedTools")),
        tools=_rules(tools) if tools else None,
        mcp_configs=take("--mcp-config"),
        strict_mcp=take_switch("--strict-mcp-config"),
        settings=take("--settings"),
        setting_sources=_setting_sources(take("--setting-sources")),
        model=take_last("--model"),
        max_turns=_max_turns(take_last("--max-turns")),
        json_schema=parse_object(schema, "`--json-schema` in `claude_args`") if schema else None,
        permission_mode=mode and _one_of(PERMISSION_MODES, mode, "--permission-mode"),
        system_prompt=take_last("--system-prompt"),
        append_system_prompt=_paragraphs(take("--append-system-prompt")),
        system_prompt_file=take_last("--system-prompt-file"),
        append_system_prompt_files=take("--append-system-prompt-file"),
        subagent_prompt=_paragraphs(take(SUBAGENT_PROMPT)),
        subagent_prompt_files=take(f"{SUBAGENT_PROMPT}-file"),
        rest=tuple(word for flag in flags if flag.name in remaining for word in flag.argv),
        warnings=tuple(dict.fromkeys(warnings)),
    )


def _rules(lists: Sequence[str]) -> tuple[str, ...]:
    rules = split_rules(lists)
    for rule in rules:
        if not is_balanced(rule):
            raise Problem(
                f"The tool rule `{rule}` in `claude_args` has an unbalanced bracket.",
                "Write it like `Bash(git diff:*)`, with a backslash before a bracket that belongs to the command.",
            )
    return rules


def _max_turns(text: str) -> int | None:
    try:
        if (turns := int(text or 0)) >= 0:
            return turns or None
    except ValueError:
        pass
    raise Problem(f"`--max-turns` in `claude_args` is {text!r}, not a whole number of turns.", "Use one such as 30.")


def _setting_sources(values: Sequence[str]) -> tuple[str, ...]:
    if not values:
        return SETTING_SOURCES
    return tuple(_one_of(SETTING_SOURCES, source, "--setting-sources") for source in split_rules(values[-1:]))


def _one_of(choices: Sequence[str], text: str, flag: str) -> str:
    for choice in choices:
        if choice.lower() == text.lower():
            return choice
    raise Problem(f"`{flag}` in `claude_args` has the unknown value {text!r}.", f"Use one of {', '.join(choices)}.")


def _needs_a_shell(flag: Flag) -> str:
    remedy = f"Use `{flag.name}-file PATH`." if flag.name.endswith("system-prompt") else "Use an earlier step's output."
    return f"No shell reads `claude_args`, so the `$(…)` after `{flag.name}` is passed on as it stands. {remedy}"


def _paragraphs(texts: Sequence[str]) -> str:
    return "\n\n".join(text.strip() for text in texts if text.strip())
