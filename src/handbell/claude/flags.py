"""Cuts `claude_args` into words as a shell would, and groups them into flags. Nothing is expanded."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from textwrap import shorten

from handbell.claude.names import did_you_mean
from handbell.domain.errors import Problem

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
            warnings.append(_stray(stray))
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


def _stray(words: str) -> str:
    excerpt = shorten(words, _EXCERPT_CHARACTERS, placeholder=" …")
    return (
        f"`claude_args` has stray words that belong to no flag and are ignored: `{excerpt}`. "
        "Put quotes around a value with spaces, and write a flag as `--name value`."
    )


def split_words(text: str) -> list[str]:
    """`#` at the start of a word comments out the rest of its line, and `Bash(gh pr view:*)` needs no quotes."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n") + "\n"
    words: list[str] = []
    parts: list[str] = []
    position = open_brackets = 0
    while position < len(text):
        if not parts and text[position] == "#":
            position = text.index("\n", position)
        piece = _PIECE.match(text, position)
        if piece is None:
            raise _unclosed_quote(text, position)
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


def _unclosed_quote(text: str, position: int) -> Problem:
    line = text.count("\n", 0, position) + 1
    return Problem(
        f"`claude_args` has an unbalanced quote: the {text[position]} on its line {line} is never closed.",
        "Close it, or put a backslash before it.",
    )
