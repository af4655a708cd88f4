"""The files from which Claude Code takes instructions, and how they import others."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

IMPORT_DEPTH = 5
NAMES = ("CLAUDE.md", "CLAUDE.local.md", "AGENTS.md")
_FILE = re.compile(rf"(?:^|/)(?:{'|'.join(map(re.escape, NAMES))}|\.claude/rules/.*\.md)\Z", re.IGNORECASE | re.DOTALL)
_IMPORT = re.compile(r"(?<![A-Za-z0-9])@((?:\\ |[^\s\\@#]|(?<=/)@|(?<=@)@)+)")
_MARKUP = re.compile(r"[*\]<`|]")
_PUNCTUATION = ".,;:!?)\"'_~"
_FENCE = re.compile(r"^[ \t>]*(```+|~~~+)[^\n]*\n.*?(?:^[ \t>]*\1|\Z)", re.MULTILINE | re.DOTALL)
_SPAN_OR_COMMENT = re.compile(r"`[^`\n]*`|<!--.*?(?:-->|\Z)", re.DOTALL)
# No escape works in every position, but `?` matches any one character.
_GLOB_CHARACTER = re.compile(r"[*?!+@^$|(){}\[\]\"\n]")


@dataclass(frozen=True)
class Instruction:
    """A trusted file that Claude Code cannot load from disk, so that handbell supplies it."""

    path: str
    text: str = field(repr=False)
    importers: tuple[str, ...] = ()  # none if Claude Code would load it by its name

    @property
    def scope(self) -> str:
        """The folder that it is about, with a final slash. Empty for the whole repository."""
        return scope_of(self.path)


@dataclass(frozen=True)
class Instructions:
    excluded: tuple[str, ...] = ()  # patterns from the checkout's root, for `claudeMdExcludes`
    supplied: tuple[Instruction, ...] = ()


def is_instructions(path: str) -> bool:
    return bool(_FILE.search(path))


def scope_of(path: str) -> str:
    above, dot_claude, _ = f"/{path}".rpartition("/.claude/")
    folder = above if dot_claude else f"/{path}".rpartition("/")[0]
    return f"{folder}/".removeprefix("/")


def possible_imports(text: str) -> Iterator[str]:
    """Every path that Claude Code might take for an import, and some more."""
    for word in _IMPORT.findall(text):
        word = word.replace("\\ ", " ")
        yield from dict.fromkeys((word, word.rstrip(_PUNCTUATION), _MARKUP.split(word)[0].rstrip(_PUNCTUATION)))


def imports(text: str) -> set[str]:
    """Without what stands in code or in a comment."""
    return set(possible_imports(_SPAN_OR_COMMENT.sub(" ", _FENCE.sub("", text))))


def exclusion(path: str) -> str:
    """The pattern for one path. Claude Code reads a backslash as a slash."""
    return _GLOB_CHARACTER.sub("?", path.replace("\\", "/"))
