"""Stretches of a source text, by offset."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto


class Role(Enum):
    HIDDEN = auto()  # not on the page
    UNPARSED = auto()  # past the limits of the parser
    CODE = auto()
    QUOTE = auto()
    HTML = auto()  # passed to the browser as it is
    MARKUP = auto()  # a tag, or the address of a link


@dataclass(frozen=True, slots=True)
class Span:
    role: Role
    start: int
    end: int
    replacement: str = ""  # what should stand in place of hidden text


def mask_outside(text: str, stretches: Iterable[tuple[int, int]], filler: str, start: int = 0) -> str:
    """`text` from `start` to the end of the last stretch, with all between them overwritten, so offsets still hold."""
    pieces: list[str] = []
    for begin, end in stretches:
        pieces += filler * (begin - start), text[begin:end]
        start = end
    return "".join(pieces)
