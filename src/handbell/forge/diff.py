"""Where a comment can be anchored in a pull request's diff. One bad anchor makes GitHub refuse a whole review."""

import ast
import re

from unidiff.patch import Hunk, PatchSet

from handbell.domain.thread import Side

_FILE_START = re.compile(r"^diff --git ", re.MULTILINE)
_NAMES = re.compile(r"^--- (?P<old>.+?)\t?\n\+\+\+ (?P<new>.+?)\t?\n", re.MULTILINE)


class Diff:
    """Reads `git diff` with renames detected, three lines of context, the usual prefixes and core.quotepath off.

    A binary file, or one that was only renamed, has no line that a comment could be anchored to.
    """

    def __init__(self, text: str) -> None:
        self._unparsed: dict[str, str] = {}
        self._hunks: dict[str, list[Hunk]] = {}
        self._renames: dict[str, str] = {}
        # The names are read here because unidiff neither unquotes them nor copes with one that holds " b/".
        for section in _FILE_START.split(text):
            if names := _NAMES.search(section):
                old, new = _path(names["old"]), _path(names["new"])
                path = new or old
                self._unparsed[path] = self._unparsed.get(path, "") + section[names.end() :]
                self._renames[old] = path

    def __contains__(self, path: str) -> bool:
        return path in self._unparsed

    def current_name(self, path: str) -> str:
        """GitHub knows a renamed file by its new name, on both sides."""
        return path if path in self else self._renames.get(path, path)

    def spans(self, path: str, side: Side) -> list[range]:
        """The line numbers of each hunk."""
        return [span for hunk in self._hunks_of(path) if (span := _span(hunk, side))]

    def old_lines(self, path: str) -> dict[int, str]:
        """The lines before the change that the diff shows, by their numbers."""
        lines = (line for hunk in self._hunks_of(path) for line in hunk)
        return {line.source_line_no: line.value.removesuffix("\n") for line in lines if line.source_line_no}

    def _hunks_of(self, path: str) -> list[Hunk]:
        """Parsed on demand: most files of a large diff get no comment."""
        if path not in self._hunks:
            (patched,) = PatchSet(f"--- a\n+++ b\n{self._unparsed.get(path, '')}")
            self._hunks[path] = patched
        return self._hunks[path]


def _span(hunk: Hunk, side: Side) -> range:
    if side == "LEFT":
        return range(hunk.source_start, hunk.source_start + hunk.source_length)
    return range(hunk.target_start, hunk.target_start + hunk.target_length)


def _path(name: str) -> str:
    if name == "/dev/null":
        return ""
    # git quotes an odd name as a C string, with escapes that mean the same in Python.
    prefixed: str = ast.literal_eval(name) if name.startswith('"') else name
    return prefixed.partition("/")[2]
