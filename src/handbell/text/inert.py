"""Somebody else's words, made safe to repeat in a title, a commit message or a comment."""

import re

from handbell.text.invisible import strip_invisible, unix_lines

_WORD_JOINER = "\u2060"  # has no width
# Every reference counts, whatever precedes it: a Gitea server chooses its own closing keywords.
_TRIGGER = re.compile(
    r"""(?:[#!] | GH- | /(?:issues|pulls?)/) (?=\d)
      | (?<![A-Z0-9])@ (?=\S)
      | \[ (?=(?:skip|no|ci|actions)\ (?:skip|ci|actions)\])""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_MARKUP = re.compile(r"[\\`*_\[\]<>&|~$#]|:(?=\S)|(?<=www)\.|^[-+=]|(?<=\d)[.)](?!\S)", re.MULTILINE)


def inert(text: str, *, markdown: bool = False) -> str:
    """Reads the same, but refers to no issue, mentions nobody and skips no CI run.

    Set `markdown` wherever the result is rendered, so that markup and entities are shown as they were typed.
    """
    text = _TRIGGER.sub(rf"\g<0>{_WORD_JOINER}", strip_invisible(unix_lines(text)))
    if not markdown:
        return text
    unindented = "\n".join(line.strip(" \t") for line in text.split("\n"))
    return _MARKUP.sub(r"\\\g<0>", unindented)
