"""The parts of the agent's work that reach no branch."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LeftOut:
    path: str
    reason: str  # a key of `delivery/templates/left_out.md.jinja`, or the write gate's own sentence


@dataclass(frozen=True)
class FilePatch:
    path: str
    text: str  # empty for a file that no patch can carry
    is_redacted: bool = False


@dataclass(frozen=True)
class Patch:
    """For `git apply`. The files that a person would miss most come first."""

    files: tuple[FilePatch, ...]
    base: str = ""  # the commit that it applies to

    def fitted(self, room: int) -> tuple[str, list[str]]:
        """The text of as many whole files as fit in `room` bytes, and the names of the others."""
        texts, cut = [], []
        for file in self.files:
            if 0 < (size := len(file.text.encode())) <= room:
                texts.append(file.text)
                room -= size
            else:
                cut.append(file.path)
        return "".join(texts), cut
