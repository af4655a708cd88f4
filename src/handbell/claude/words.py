"""Cuts `claude_args` into words as a shell would, though nothing is expanded and brackets hold a rule together."""

import re

from handbell.domain.errors import Problem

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
