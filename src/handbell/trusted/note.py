"""Tells the agent which of the configuration on disk is not in force, and gives it the trusted instructions."""

from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from handbell.claude.instructions import Instruction, Instructions
from handbell.text.templating import render

INLINE_CHARACTERS = 40_000  # the size from which Claude Code itself warns of a CLAUDE.md
_FRAME_CHARACTERS = 200  # of the tags around a text
_MOST_NAMED = 30


def trust_note(
    instructions: Instructions, *, root: Path, unwanted: Collection[str], has_overlay: bool, overflow: Path
) -> tuple[str, str]:
    """The text for the system prompt, and what does not fit there, to be written to `overflow`.

    `unwanted` are the trusted settings' own `claudeMdExcludes`.
    """
    inline: list[Instruction] = []
    rest: list[Instruction] = []
    room = INLINE_CHARACTERS
    for instruction in _wanted(instructions, root, unwanted):
        size = len(instruction.text) + _FRAME_CHARACTERS
        if size <= room:
            inline.append(instruction)
            room -= size
        else:
            rest.append(instruction)
    text = render(
        "trusted/note.md",
        differs=bool(instructions.excluded),
        has_overlay=has_overlay,
        inline=render("trusted/instructions.md", instructions=inline),
        named=rest[:_MOST_NAMED],
        unnamed=len(rest[_MOST_NAMED:]),
        overflow=overflow,
    )
    return text, render("trusted/instructions.md", instructions=rest)


def _wanted(instructions: Instructions, root: Path, unwanted: Collection[str]) -> Iterator[Instruction]:
    dropped: set[str] = set()

    def is_dropped(path: str) -> bool:
        return path in dropped or any(fnmatchcase((root / path).as_posix(), pattern) for pattern in unwanted)

    for instruction in instructions.supplied:  # an importer comes before what it imports
        if is_dropped(instruction.path) or (instruction.importers and all(map(is_dropped, instruction.importers))):
            dropped.add(instruction.path)
        else:
            yield instruction
