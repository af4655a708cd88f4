"""Cuts a long text into comments that each fit, with code blocks closed at a cut and opened again after it."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass

from handbell.text.markdown.blocks import Document
from handbell.text.sanitise import unix_lines

BODY_LIMIT = 65_536  # GitHub's, for a whole body

_BREAKS = ("\n\n", "\n", " ")  # the best first


@dataclass(frozen=True)
class _Fence:
    start: int
    end: int
    opening: str
    closing: str


def split(text: str, limit: int = BODY_LIMIT) -> list[str]:
    """Each part has at most `limit` bytes of UTF-8, and so at most that many characters."""
    if _size(text) <= limit:
        return [text]
    text = unix_lines(text)
    # A fence that would take up much of each part is not worth repeating.
    fences = [fence for fence in _fences(text) if _size(fence.opening + fence.closing) < limit // 4]
    reserve = max((_size(fence.closing) + 1 for fence in fences), default=0)
    parts: list[str] = []
    start, opening = 0, ""
    while _size(opening + text[start : start + limit + 1]) > limit:
        end = _best_break(text, start, limit - reserve - _size(opening))
        fence = _fence_around(fences, end)
        if fence and end <= fence.start + len(fence.opening):
            end, fence = fence.start, None
        elif fence and fence.closing.endswith(text[end : fence.end]):  # the rest of the block fits the reserve
            end, fence = fence.end, None
        part = opening + text[start:end]
        parts.append(part.removesuffix("\n") + "\n" + fence.closing if fence else part)
        start, opening = end, fence.opening if fence else ""
    return [part for part in (*parts, opening + text[start:]) if part.strip()]  # GitHub refuses a blank comment


def close_fence(text: str) -> str:
    """Closes a code block that the text leaves open, so that nothing which is added to it becomes code."""
    probe = f"{unix_lines(text)}\n\nmore"
    fence = _fence_around(list(_fences(probe)), len(probe) - 1)
    return f"{text}\n{fence.closing}" if fence else text


def _size(text: str) -> int:
    return len(text.encode())


def _best_break(text: str, start: int, room: int) -> int:
    fits = text[start : start + room].encode()[:room].decode(errors="ignore") or text[start]
    for separator in _BREAKS:
        if (found := fits.rfind(separator, len(fits) // 2)) >= 0:
            return start + found + len(separator)
    return start + len(fits)


def _fences(text: str) -> Iterator[_Fence]:
    for block in Document(text).blocks:
        if block.kind == "fence":
            line_start = text.rfind("\n", 0, block.start) + 1
            margin = re.sub(r"[^>\t]", " ", text[line_start : block.start])  # a quote goes on; a bullet does not
            line = text[slice(*block.lines[0])]
            marks = line[: len(line) - len(line.lstrip(line[0]))]
            yield _Fence(line_start, block.end, f"{margin}{line}\n", margin + marks)


def _fence_around(fences: list[_Fence], position: int) -> _Fence | None:
    index = bisect_left(fences, position, key=lambda fence: fence.start) - 1
    return fences[index] if index >= 0 and position < fences[index].end else None
