"""Finds the instructions on disk that are not the trusted revision's, and the trusted text for their place.

No file is touched: Claude Code is told not to load the former, and is given the latter in its system prompt.
"""

import os
import posixpath
from collections.abc import Collection, Iterator
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from handbell.claude.instructions import (
    IMPORT_DEPTH,
    NAMES,
    Instruction,
    Instructions,
    exclusion,
    imports,
    is_instructions,
    possible_imports,
    scope_of,
)
from handbell.git.trees import SUBMODULE_MODE
from handbell.trusted.files import LINK, Blob, Resolved, TrustedFiles, mode_in, with_parents

_USUAL_SPELLING = {name.lower(): name for name in NAMES}


class _Use(IntEnum):
    """How the session uses a file."""

    POSSIBLE = 0  # Claude Code probably does not load it, but must not load another version if it does
    LOADED = 1
    SUPPLIED = 2  # it is excluded, or what imports it is


class _Import(NamedTuple):
    path: str
    importer: str  # empty for a file that is loaded by its name
    use: _Use  # unless the file itself differs


async def find_instructions(
    files: TrustedFiles, directory: str, sources: Collection[str], commands: Collection[str]
) -> Instructions:
    """`directory` is where the agent starts, with a final slash or empty. `commands` may be invoked."""
    if not files.changed:
        return Instructions()
    search = _Search(files)
    roots = sorted(_roots(files), key=lambda path: (not directory.startswith(scope_of(path)), path.count("/"), path))
    # AGENTS.md is read only where there is no CLAUDE.md.
    has_claude_md = any(
        path.endswith("CLAUDE.md") and path in files.tree and directory.startswith(scope_of(path)) for path in roots
    )
    level = []
    for path in roots:
        source = "local" if path.endswith("CLAUDE.local.md") else "project"
        is_read = path.endswith(NAMES) or "/rules/" in path
        is_read = is_read and source in sources and not (has_claude_md and path.endswith("AGENTS.md"))
        level.append(_Import(path, "", _Use.LOADED if is_read else _Use.POSSIBLE))
    for command in sorted(commands) if "project" in sources else ():
        level += await _attachments(files, directory, command)
    for _ in range(IMPORT_DEPTH + 1):
        level = await search.visit(level)
    return search.result()


async def _attachments(files: TrustedFiles, directory: str, command: str) -> list[_Import]:
    """What a command names with `@`. Claude Code attaches that from disk whatever is excluded."""
    names = (f"commands/{command.replace(':', '/')}.md", f"skills/{command}/SKILL.md")
    paths = {files.resolve(f"{folder}.claude/{name}").real for folder in (directory, "") for name in names}
    return [
        _Import(posixpath.normpath(directory + target), path, _Use.LOADED)
        for path, blob in (await files.read(paths)).items()
        for target in sorted(imports(blob.data.decode(errors="replace")))
    ]


def _roots(files: TrustedFiles) -> set[str]:
    """What Claude Code loads by its name, in any of the revisions."""
    roots = set(filter(is_instructions, files.paths))
    for path in list(roots):  # where letter case does not count, `claude.md` is loaded under the usual name
        folder, name = posixpath.split(path)
        roots.add(posixpath.join(folder, _USUAL_SPELLING.get(name.lower(), name)))
    for link in files.links:
        if posixpath.basename(link) == ".claude":
            roots.update(f"{link}/{name}" for name in NAMES)
            roots.update(_linked_rules(files, f"{link}/rules", set()))
        elif "/.claude/rules/" in f"/{link}/":
            roots.update(_linked_rules(files, link, set()))
    return roots


def _linked_rules(files: TrustedFiles, folder: str, seen: set[str]) -> Iterator[str]:
    """The rules in a folder behind a link, by the names that they have from there."""
    real = files.resolve(folder).real
    if not real or real in seen:
        return
    seen.add(real)
    for path in files.below(real):
        name = folder if path == real else f"{folder}/{path.removeprefix(f'{real}/')}"
        if name.endswith(".md"):
            yield name
        elif path in files.links:
            yield from _linked_rules(files, name, seen)


def _foreign_folders(files: TrustedFiles) -> set[str]:
    """Links and submodules below which any instructions may be the pull request's."""
    folders = {path for path in files.changed if mode_in(files.theirs, path) in (LINK, SUBMODULE_MODE)}
    targets = {link: files.resolve(link) for link in files.links}
    new = folders | set(filter(is_instructions, files.changed))
    while new:
        holding = {".", *(parent for path in new for parent in with_parents(posixpath.dirname(path)))}
        new = {link for link, to in targets.items() if to.real in holding or not folders.isdisjoint(to.steps)} - folders
        folders |= new
    return folders


class _Search:
    """Follows the trusted revision's imports, one level at a time, so that git is asked once for each level."""

    def __init__(self, files: TrustedFiles) -> None:
        self._files = files
        self._changed = {path.casefold() for path in files.changed}
        self._folders = _foreign_folders(files)
        self._excluded: set[str] = set()
        self._use: dict[str, _Use] = {}
        self._texts: dict[str, str] = {}
        self._importers: dict[str, dict[str, None]] = {}

    def result(self) -> Instructions:
        patterns = [*map(exclusion, self._excluded), *(f"{exclusion(folder)}/**" for folder in self._folders)]
        supplied = (
            Instruction(path, text, () if "" in self._importers[path] else tuple(self._importers[path]))
            for path, text in self._texts.items()
        )
        return Instructions(tuple(sorted(patterns)), tuple(supplied))

    async def visit(self, level: list[_Import]) -> list[_Import]:
        """Returns the next level."""
        to_read: dict[str, str] = {}
        for path, importer, use in level:
            if path.startswith("/"):
                continue
            resolved = self._files.resolve(path)
            if self._differs(resolved):
                self._excluded.add(path)
                if use is _Use.POSSIBLE:
                    continue
                use = _Use.SUPPLIED
            if use is _Use.SUPPLIED:
                self._importers.setdefault(path, {})[importer] = None
            if resolved.real and use > self._use.get(path, -1):
                self._use[path], to_read[path] = use, resolved.real

        blobs = await self._files.read(set(to_read.values()))
        following = []
        for path, real in to_read.items():
            if not (blob := blobs.get(real) or self._read_installed(real)) or b"\0" in blob.data:
                continue
            text, use = blob.data.decode("utf-8-sig", errors="replace"), self._use[path]
            if use is _Use.SUPPLIED and text.strip():
                self._texts[path] = text
            certain = imports(text)
            for target in possible_imports(text):
                if not target.startswith("~"):
                    imported = posixpath.normpath(posixpath.join(posixpath.dirname(real), target))
                    following.append(_Import(imported, path, use if target in certain else _Use.POSSIBLE))
        return following

    def _differs(self, path: Resolved) -> bool:
        if self._files.has_other_attributes and path.real in self._files.tree:
            return True
        return any(step.casefold() in self._changed or step in self._folders for step in path.steps)

    def _read_installed(self, path: str) -> Blob | None:
        """A file in a submodule or an ignored folder."""
        file = self._files.git.root / path
        is_ours = self._files.is_untouched(path) and ".git" not in Path(path).parts
        return Blob.read(file) if is_ours and "\0" not in path and os.path.realpath(file) == str(file) else None
