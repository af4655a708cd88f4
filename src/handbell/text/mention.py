"""Whether a text mentions the agent, and with what request."""

import re
import unicodedata

from handbell.text.invisible import strip_invisible, unix_lines
from handbell.text.markdown.scan import scan
from handbell.text.markdown.spans import Role

_MASK = "\0"
_NEARBY = 16  # how many characters on each side of the phrase decide whether it stands alone
_URL = re.compile(r"(?:https?://|www\.)[!-~]+", re.IGNORECASE)
_PATH_BEFORE = re.compile(r"[\w.~]/\Z")
_NAME_GOES_ON = re.compile(r"[-/@][A-Za-z0-9]|\.[a-z]")
# Scripts in which a word may touch the next, by the first word of their characters' names.
_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "HALFWIDTH", "HANGUL", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")


def find_request(text: str, phrase: str) -> str | None:
    """What follows the first `phrase` in visible prose, or None if there is none."""
    source = unix_lines(text)
    if not phrase or phrase.casefold() not in source.casefold():
        return None
    end = _end_of_phrase(_prose(source), phrase)
    return None if end is None else source[end:].strip()


def _prose(source: str) -> str:
    pieces: list[str] = []
    done = 0
    for span in scan(source):
        if span.end > done and span.role is not Role.HTML:  # the text of an HTML block is prose too
            pieces += source[done : span.start], _MASK * (span.end - max(span.start, done))
            done = span.end
    return "".join(pieces) + source[done:]


def _end_of_phrase(prose: str, phrase: str) -> int | None:
    prose = _URL.sub(lambda url: _MASK * len(url[0]), prose)
    for match in re.finditer(re.escape(phrase), prose, re.IGNORECASE):
        start, end = match.span()
        before, after = _as_seen(prose[max(start - _NEARBY, 0) : start]), _as_seen(prose[end : end + _NEARBY])
        # `re` alone would also take a dotless i for an i.
        if match[0].casefold() == phrase.casefold() and _starts_alone(before, phrase) and _ends_alone(phrase, after):
            return end
    return None


def _as_seen(text: str) -> str:
    return strip_invisible(text.replace(_MASK, " "))


def _starts_alone(before: str, phrase: str) -> bool:
    in_path = _PATH_BEFORE.search(before) or (phrase[0] == "/" and before.endswith((".", "~", "/")))
    return not in_path and not _same_word(phrase[0], before.rstrip("_")[-1:])


def _ends_alone(phrase: str, after: str) -> bool:
    if phrase[-1] != "_" and unicodedata.category(phrase[-1])[0] not in "LMN":
        return True
    return not _NAME_GOES_ON.match(after) and not _same_word(phrase[-1], after.lstrip("_")[:1])


def _same_word(edge: str, neighbour: str) -> bool:
    if not neighbour or unicodedata.category(neighbour)[0] not in "LMN":
        return False
    script = _script(neighbour)
    return script in (_script(edge), "COMBINING") and not script.startswith(_UNSPACED)


def _script(character: str) -> str:
    return "LATIN" if character.isascii() else unicodedata.name(character, "").partition(" ")[0]
