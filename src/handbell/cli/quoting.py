"""Writes values into `claude_args`, where they may hold expressions."""

import re

from handbell.claude.words import split_words
from handbell.cli.expressions import EXPRESSION


def words_of(claude_args: str) -> list[str]:
    """With each expression as one word, since a quote inside one is not the value's."""
    return split_words(EXPRESSION.sub(lambda found: f"x{found[0].encode().hex()}", claude_args))


def tool_list(flag: str, text: str) -> str:
    """A list of several lines keeps them, and its comments."""
    entries = []
    for line in EXPRESSION.sub(lambda found: re.sub(r"\s*\n\s*", " ", found[0]), text).splitlines():
        rules, comment = (line, "") if "${{" in line else _without_comment(line)
        rules = rules.strip(", \t")
        entries.append(f"{quoted(rules) if rules else ''} {comment}".strip())
    entries = list(filter(None, entries))
    return f"{flag} {entries[0]}" if len(entries) == 1 else "\n  ".join([flag, *entries])


def _without_comment(line: str) -> tuple[str, str]:
    """A `#` inside a rule's brackets is part of the rule."""
    for found in re.finditer(r"(?<!\S)#", line):
        if line.count("(", 0, found.start()) <= line.count(")", 0, found.start()):
            return line[: found.start()], line[found.start() :]
    return line, ""


def quoted(text: str) -> str:
    """As one word of `claude_args`. GitHub replaces the expressions first, so their own quotes stay."""
    if re.fullmatch(r"\w[\w@%+=:,./-]*", text):
        return text
    if "'" in text and not re.search(r'["\\$`]', text):
        return f'"{text}"'
    parts = EXPRESSION.split(text)
    escaped = (f"${{{{{part}}}}}" if index % 2 else part.replace("'", "'\\''") for index, part in enumerate(parts))
    return f"'{''.join(escaped)}'"
