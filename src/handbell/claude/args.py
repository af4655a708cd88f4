"""The `claude_args` input: its words and flags, what handbell acts on, and what it passes on to Claude Code."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from textwrap import shorten
from typing import Any

from handbell.claude.settings import PERMISSION_MODES, Read, parse_object, read_file
from handbell.domain.errors import Problem
from handbell.domain.rules import did_you_mean, is_balanced, split_rules

SYSTEM_PROMPT, APPENDED_PROMPT = "--system-prompt", "--append-system-prompt"
SUBAGENT_PROMPT = "--append-subagent-system-prompt"
SETTING_SOURCES = ("user", "project", "local")
_LISTS = """
    --allowedTools --disallowedTools --tools --mcp-config --add-dir --betas --file
""".split()  # noqa: SIM905
_SWITCHES = """
    --allow-account-switch --allow-dangerously-skip-permissions --bare --brief --chrome --continue
    --dangerously-skip-permissions --debug-to-stderr --disable-slash-commands --exclude-dynamic-system-prompt-sections
    --fork-session --forward-subagent-text --include-hook-events --include-partial-messages --init --no-chrome
    --no-session-persistence --restricted --safe-mode --strict-mcp-config --verbose
""".split()  # noqa: SIM905
_WITH_VALUE = """
    --agent --agents --append-system-prompt --append-system-prompt-file --autocompact --debug-file --effort
    --fallback-model --from-pr --json-schema --max-budget-usd --max-thinking-tokens --max-turns --model --name
    --permission-mode --permission-prompt-tool --permission-prompts --plugin-dir --plugin-url --resume
    --resume-session-at --session-id --setting-sources --settings --system-prompt --system-prompt-file
    --system-prompt-snapshot --task-budget --thinking --thinking-display
    --append-subagent-system-prompt --append-subagent-system-prompt-file
""".split()  # noqa: SIM905
# These would take the session away from handbell, or change the stream that it reads.
_RESERVED = """
    --print --output-format --input-format --replay-user-messages --prompt-suggestions --help --version --worktree
    --background --bg --cloud --desktop --environment --ide --remote-control --teleport --tmux
""".split()  # noqa: SIM905
_KNOWN = (*_LISTS, *_SWITCHES, *_WITH_VALUE, *_RESERVED, "--debug")
_SHORT = {
    "-c": "--continue",
    "-d": "--debug",
    "-h": "--help",
    "-n": "--name",
    "-p": "--print",
    "-r": "--resume",
    "-v": "--version",
    "-w": "--worktree",
}
# An empty word usually comes from an empty expression, but to these flags it means "none".
_EMPTY_MEANS_NONE = ("--tools", "--setting-sources")
_FLAG = re.compile(r"(--[A-Za-z][\w-]*|-[A-Za-z])(?:=(.*))?", re.DOTALL)
_EXCERPT_CHARACTERS = 80
_PIECE = re.compile(
    r"""
      (?P<line_end> (?:\\[^\S\n]*)? (?:\n|\Z) )
    | (?P<space> [^\S\n]+ )
    | '(?P<single> [^']* )'
    | "(?P<double> (?>(?:[^"\\]|\\.)*) )"
    | \\(?P<escaped> . )
    | (?P<bare> [^\s'"\\]+ )
    """,
    re.VERBOSE | re.DOTALL,
)
_ESCAPE_IN_DOUBLE_QUOTES = re.compile(r'\\(?:(["\\$`])|\n)')


@dataclass(frozen=True)
class Flag:
    name: str
    values: tuple[str, ...] = ()

    @property
    def argv(self) -> list[str]:
        """One word for each value, so that no value can be taken for a flag or a prompt."""
        return [f"{self.name}={value}" for value in self.values] or [self.name]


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
    prompts: Mapping[str, str] = field(default_factory=dict)  # the text of each flag for a system prompt
    prompt_files: tuple[tuple[str, str], ...] = ()  # such a flag, and a path that its `-file` form names
    rest: tuple[str, ...] = ()  # words for Claude Code, each `--flag` or `--flag=value`
    warnings: tuple[str, ...] = ()

    def passed(self, *flags: str) -> list[str]:
        """The values that `rest` gives to any of `flags`."""
        return [value for name, _, value in (word.partition("=") for word in self.rest) if name in flags]

    def with_prompt_files(self, read: Read) -> "ClaudeArgs":
        """The same arguments, with the text of each file after that of its flag."""
        texts = [(flag, read_file(path, read, f"`{flag}-file`")) for flag, path in self.prompt_files]
        return replace(self, prompts=join_prompts([*self.prompts.items(), *texts]), prompt_files=())

    def with_note(self, note: str) -> "ClaudeArgs":
        """With a text for the system prompts of the agent and its subagents, before the workflow's own."""
        notes = [(APPENDED_PROMPT, note), (SUBAGENT_PROMPT, note)]
        return replace(self, prompts=join_prompts([*notes, *self.prompts.items()]))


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

    def take_prompts(suffix: str) -> tuple[tuple[str, str], ...]:
        whole = [(SYSTEM_PROMPT, text.strip()) for text in take(SYSTEM_PROMPT + suffix)[-1:]]
        return (*whole, *((flag, text) for flag in (APPENDED_PROMPT, SUBAGENT_PROMPT) for text in take(flag + suffix)))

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
        prompts=join_prompts(take_prompts("")),
        prompt_files=take_prompts("-file"),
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


def join_prompts(texts: Iterable[tuple[str, str]]) -> dict[str, str]:
    """The texts of each flag, as paragraphs."""
    joined: dict[str, str] = {}
    for flag, text in texts:
        if text.strip():
            joined[flag] = f"{joined.get(flag, '')}\n\n{text.strip()}".lstrip()
    return joined


def read_flags(text: str) -> tuple[list[Flag], list[str]]:
    """The flags that count, and warnings about the rest."""
    flags, warnings = [], []
    for name, words in _grouped(split_words(text)):
        if name in _RESERVED:
            warnings.append(f"`{name}` in `claude_args` is ignored, because handbell runs the session. Remove it.")
            continue
        if name not in _EMPTY_MEANS_NONE:
            words = [word for word in words if word.strip()]
        takes_a_value = bool(name) and name not in _SWITCHES
        taken = len(words) if name in _LISTS else int(takes_a_value)
        if stray := " ".join(words[taken:]):
            warnings.append(
                "`claude_args` has stray words that belong to no flag and are ignored: "
                f"`{shorten(stray, _EXCERPT_CHARACTERS, placeholder=' …')}`. "
                "Put quotes around a value with spaces, and write a flag as `--name value`."
            )
        if name and (words or name not in (*_LISTS, *_WITH_VALUE)):
            flags.append(Flag(name, tuple(words[:taken])))
        if name and name not in _KNOWN:
            warnings.append(
                f"`{name}` in `claude_args` is not a flag that handbell knows. It is passed on, and Claude Code "
                f"will stop if it does not know it either. {did_you_mean(name, _KNOWN)}".strip()
            )
    return flags, warnings


def _grouped(words: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Each flag with the words that follow it. Those before the first flag come under an empty name."""
    usual = {_spelling(known): known for known in _KNOWN}
    name = ""
    values: list[str] = []
    for word in words:
        if flag := _FLAG.fullmatch(word):
            yield name, values
            name = _SHORT.get(flag[1]) or usual.get(_spelling(flag[1]), flag[1])
            values = [] if flag[2] is None else [flag[2]]
        else:
            values.append(word)
    yield name, values


def _spelling(name: str) -> str:
    return re.sub("[-_]", "", name).lower()


def split_words(text: str) -> list[str]:
    """As a shell would, but nothing is expanded.

    `#` at the start of a word comments out the rest of its line, and `Bash(gh pr view:*)` needs no quotes.
    """
    text = text.removeprefix("\ufeff").replace("\r\n", "\n") + "\n"
    words: list[str] = []
    parts: list[str] = []
    position = open_brackets = 0
    while position < len(text):
        if not parts and text[position] == "#":
            position = text.index("\n", position)
        piece = _PIECE.match(text, position)
        if piece is None:
            line = text.count("\n", 0, position) + 1
            raise Problem(
                f"`claude_args` has an unbalanced quote: the {text[position]} on its line {line} is never closed.",
                "Close it, or put a backslash before it.",
            )
        position = piece.end()
        if piece.lastgroup == "line_end" or (piece.lastgroup == "space" and open_brackets <= 0):
            if parts:
                words.append("".join(parts))
            parts, open_brackets = [], 0
        else:
            parts.append(_meaning(piece))
            if bare := piece["bare"]:
                open_brackets += bare.count("(") - bare.count(")")
    return words


def _meaning(piece: re.Match[str]) -> str:
    if piece.lastgroup == "double":
        return _ESCAPE_IN_DOUBLE_QUOTES.sub(r"\1", piece["double"])
    return piece[piece.lastgroup or 0]
