"""Puts the trusted configuration in force in the work tree, unseen by git, and takes it out again.

What was there waits in the git folder. The paths lie outside a sparse checkout meanwhile, so no commit takes them in,
and no checkout, merge or rebase replaces them or is refused because of them.
"""

import json
import os
import re
import shutil
from collections.abc import AsyncIterator, Collection, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from handbell.boot.paths import is_plain, lies_in, read_plain
from handbell.checkout.state import Checkout
from handbell.git.command import Git, path_list
from handbell.git.files import git_paths, patterns, set_block
from handbell.git.trees import private_index
from handbell.trusted.files import LINK, PLAIN, Blob, with_parents
from handbell.trusted.revision import THEIR_COPIES, Difference

ASIDE, MANIFEST = "handbell-aside", "manifest.json"  # in the git folder: what the overlay has moved there, and its list
_GIT_FILES, _BLOCK = ("info/exclude", "info/sparse-checkout", "config", "config.worktree"), "overlay"
MOST_PATCHES = 20
LARGEST_EDIT = 16 << 20  # bytes of one file
_SPARSE_SETTINGS = (
    "[core]\n\tsparseCheckout = true\n\tsparseCheckoutCone = false\n[sparse]\n\texpectFilesOutsideOfPatterns = true\n"
)
# Claude Code loads the skills beside any file that it reads, so a copy must not be named like one.
_SKILL = re.compile(r"/skill\.md\Z", re.IGNORECASE)


@dataclass(frozen=True)
class ConfigEdit:
    """What a command did to an overlaid file. The patch is against the version that the agent saw."""

    path: str
    patch: str  # empty past MOST_PATCHES


class _IndexEntry(NamedTuple):
    content: str  # mode and object name
    is_skipped: bool
    has_conflict: bool


@dataclass(frozen=True)
class _Change:
    path: str
    before: Blob | None
    after: Blob | None


class ConfigOverlay:
    def __init__(self, checkout: Checkout, differences: Mapping[str, Difference]) -> None:
        self._checkout, self._git = checkout, checkout.git
        self._root = checkout.root
        self._aside = checkout.git_dir / ASIDE
        self._differences = differences
        self._places: set[str] = set()  # the outermost of the overlaid paths
        self._trusted: dict[str, Blob] = {}
        self._copies: dict[str, Blob] = {}
        self._is_complete = False

    async def undo(self) -> list[ConfigEdit]:
        """Two versions of a file are never merged, so the agent's changes are returned and not kept."""
        index = await _read_index(self._git)
        changes = [*self._changes(), *self._edited_copies()] if self._is_complete else []
        changes = [change for change in changes if change.after or change.path in index]  # else nothing is lost
        # After a merge with a conflict, say, git has taken a file back, and a change to it is ordinary work.
        taken_back = {path for path in self._places if path in index and not index[path].is_skipped}
        await undo_overlay(self._checkout, taken_back.intersection(change.path for change in changes))
        changes = [change for change in changes if change.path not in taken_back]
        edits = [ConfigEdit(change.path, await self._patch(change)) for change in changes[:MOST_PATCHES]]
        return edits + [ConfigEdit(change.path, "") for change in changes[MOST_PATCHES:]]

    async def refill(self) -> None:
        """To git, a trusted file that the branch lacks is clutter: `clean`, or a visit to the base, removes it."""
        missing = {path for path in self._trusted if not os.path.lexists(self._root / path)}
        if missing and (missing := missing.difference(await self._git.paths("ls-files"))):
            async with self._index_of({path: self._trusted[path] for path in missing}) as env:
                await self._git("checkout-index", "--all", env=env)  # git is confined as the agent is

    async def apply(self) -> None:
        index = await _read_index(self._git)
        # What a sparse checkout or an earlier step has left out is not in force in the first place.
        paths = [path for path in self._differences if path not in index or os.path.lexists(self._root / path)]
        await self._move_aside({THEIR_COPIES, *paths}, index)
        self._fill(paths)
        self._is_complete = True

    async def _move_aside(self, paths: set[str], index: Mapping[str, _IndexEntry]) -> None:
        root = self._root
        self._places = {p for p in paths if not _is_within(p.rpartition("/")[0], paths) and lies_in(root / p, root)}
        inside = {path: entry for path, entry in index.items() if _is_within(path, self._places)}
        tracked = {path: entry.content for path, entry in inside.items() if not entry.is_skipped}
        present = [place for place in self._places if os.path.lexists(root / place)]
        sparse = list(inside.keys() - tracked.keys())

        shutil.rmtree(self._aside, ignore_errors=True)  # of a runner that died
        self._aside.mkdir()
        manifest = {"places": list(self._places), "present": present, "entries": tracked, "sparse": sparse}
        (self._aside / MANIFEST).write_text(json.dumps(manifest), encoding="ascii")
        await self._hide_from_git(tracked)
        for number, place in enumerate(present):
            shutil.move(root / place, self._aside / str(number))

    def _fill(self, paths: Iterable[str]) -> None:
        for path in paths:
            trusted, theirs = self._differences[path].trusted, self._differences[path].theirs
            if trusted and self._put(path, trusted):
                self._trusted[path] = trusted
            if theirs and self._put(_copy_of(path), Blob(PLAIN, theirs.data)):  # a link of theirs could point anywhere
                self._copies[path] = theirs
        self._put(f"{THEIR_COPIES}/.gitignore", Blob(PLAIN, b"*\n"))  # their .gitignore outranks our excludes

    async def _hide_from_git(self, tracked: Iterable[str]) -> None:
        exclude, sparse, *configs = await git_paths(self._git, *_GIT_FILES)
        is_sparse = await self._git("config", "--bool", "--default=false", "core.sparseCheckout") == "true"
        set_block(exclude, _BLOCK, patterns(self._places))
        set_block(sparse, _BLOCK, ("" if is_sparse else "*\n") + patterns(self._places, "!"))
        for config in filter(Path.exists, configs):
            set_block(config, _BLOCK, _SPARSE_SETTINGS)
        await self._git("update-index", "--skip-worktree", "-z", "--stdin", stdin=path_list(tracked))

    def _put(self, path: str, blob: Blob) -> bool:
        file = self._root / path
        if is_free := lies_in(file, self._root) and not os.path.lexists(file):
            blob.write(file)
        return is_free

    def _changes(self) -> Iterator[_Change]:
        """Each overlaid file that is no longer as it was put there."""
        folders = (self._root / place for place in self._places if place != THEIR_COPIES)
        inside = (file for folder in folders if not folder.is_symlink() for file in folder.rglob("*"))
        for path in sorted(
            {*self._places, *self._trusted, *(file.relative_to(self._root).as_posix() for file in inside)}
        ):
            before, after = self._trusted.get(path), self._read(path)
            if (before and before.data) != (after and after.data):
                yield _Change(path, before, after)

    def _edited_copies(self) -> Iterator[_Change]:
        for path, before in self._copies.items():
            if (after := self._read(_copy_of(path))) and after.data != before.data:
                yield _Change(path, before, Blob(before.mode, after.data))

    def _read(self, path: str) -> Blob | None:
        file = self._root / path
        if not lies_in(file, self._root):
            return None
        if file.is_symlink():
            return Blob(LINK, os.fsencode(os.readlink(file)))  # noqa: PTH115  # as it is written
        mode = self._trusted[path].mode if path in self._trusted and self._trusted[path].mode != LINK else PLAIN
        return Blob(mode, read_plain(file, LARGEST_EDIT)) if file.is_file() else None

    async def _patch(self, change: _Change) -> str:
        trees = [await self._tree_of(change.path, blob) for blob in (change.before, change.after)]
        return (await self._git.raw("diff-tree", "-p", "--binary", *trees)).decode(errors="replace")

    async def _tree_of(self, path: str, blob: Blob | None) -> str:
        async with self._index_of({path: blob} if blob else {}) as env:
            return await self._git("write-tree", env=env)

    @asynccontextmanager
    async def _index_of(self, blobs: Mapping[str, Blob]) -> AsyncIterator[dict[str, str]]:
        async with private_index(self._git, "--empty") as env:
            for path, blob in blobs.items():
                name = await self._git("hash-object", "-w", "--stdin", stdin=blob.data)
                await self._git("update-index", "--add", "--cacheinfo", blob.mode, name, path, env=env)
            yield env


def _copy_of(path: str) -> str:
    return _SKILL.sub(r"\g<0>.txt", f"{THEIR_COPIES}/{path}")


async def undo_overlay(checkout: Checkout, keep: Collection[str] = ()) -> None:
    """Takes the trusted configuration out again, at the end of a run or after a kill at any point of it.

    The agent may be on another branch by now, so where the index has changed, it says what belongs at a path.
    """
    git, root, aside = checkout.git, checkout.root, checkout.git_dir / ASIDE
    if aside.is_symlink() or not is_plain(aside / MANIFEST):
        return
    manifest, index = json.loads((aside / MANIFEST).read_bytes()), await _read_index(git)
    places, entries = set(manifest["places"]), manifest["entries"]
    keep = {*keep, *(path for path, entry in index.items() if entry.has_conflict)}
    saved = {place: aside / str(number) for number, place in enumerate(manifest["present"])}
    for place in places - keep:
        if place not in saved:
            _remove(root, place)
        elif os.path.lexists(saved[place]) and _remove(root, place):
            (root / place).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(saved[place], root / place)
    for path in entries.keys() - index.keys() - keep:
        if not (root / path / ".git").exists():  # git leaves a submodule too
            _remove(root, path)
    for file in await git_paths(git, *_GIT_FILES):
        set_block(file, _BLOCK, "")
    tracked = {path for path in index if _is_within(path, places)} - keep - set(manifest["sparse"])
    stale = [path for path in tracked if index[path].content != entries.get(path)]
    await git("update-index", "--no-skip-worktree", "-z", "--stdin", stdin=path_list(tracked))
    await git("checkout-index", "--force", "--index", "-z", "--stdin", stdin=path_list(stale))
    shutil.rmtree(aside)


async def _read_index(git: Git) -> dict[str, _IndexEntry]:
    rows = (row.partition("\t") for row in await git.paths("ls-files", "-t", "--stage"))
    return {path: _IndexEntry(entry[2:-2], entry[0] == "S", entry[-1] != "0") for entry, _, path in rows}


def _is_within(path: str, places: Collection[str]) -> bool:
    return any(parent in places for parent in with_parents(path))


def _remove(root: Path, name: str) -> bool:
    """Returns whether the path is one of the work tree's, and so is gone now."""
    path = root / name
    if not lies_in(path, root) or ".git" in name.lower().split("/"):
        return False
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
    return True
