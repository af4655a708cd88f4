"""Undoes the overlay of the trusted configuration, for a run and for `recover` alike."""

import json
import os
import re
import shutil
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple

from handbell.boot.paths import is_plain, lies_in, replace_plain

THEIR_COPIES = ".claude-pr"
ASIDE, MANIFEST = "handbell-aside", "manifest.json"  # in the git folder: what the overlay has moved there, and its list
_GIT_FILES = ("info/exclude", "info/sparse-checkout", "config", "config.worktree")
_OUR_BLOCK = re.compile(rb"(^\n)?^# handbell\r?\n.*?^# /handbell(\r?\n|\Z)", re.MULTILINE | re.DOTALL)


class IndexEntry(NamedTuple):
    content: str  # mode and object name
    is_skipped: bool
    has_conflict: bool


def read_index(git: Callable[..., bytes]) -> dict[str, IndexEntry]:
    rows = (row.partition("\t") for row in os.fsdecode(git("ls-files", "-z", "-t", "--stage")).split("\0") if row)
    return {path: IndexEntry(entry[2:-2], entry[0] == "S", entry[-1] != "0") for entry, _, path in rows}


def undo_overlay(root: Path, git: Callable[..., bytes], keep: Collection[str] = ()) -> None:
    """Takes the trusted configuration out again, at the end of a run or after a kill at any point of it.

    The agent may be on another branch by now, so where the index has changed, it says what belongs at a path.
    """
    aside = Path(os.fsdecode(git("rev-parse", "--absolute-git-dir")).strip(), ASIDE)
    if aside.is_symlink() or not is_plain(aside / MANIFEST):
        return
    manifest, index = json.loads((aside / MANIFEST).read_bytes()), read_index(git)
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
    for file in git_files(root, git):
        set_block(file, "")
    tracked = {path for path in index if is_within(path, places)} - keep - set(manifest["sparse"])
    stale = [path for path in tracked if index[path].content != entries.get(path)]
    git("update-index", "--no-skip-worktree", "-z", "--stdin", stdin=_listed(tracked))
    git("checkout-index", "--force", "--index", "-z", "--stdin", stdin=_listed(stale))
    shutil.rmtree(aside)


def git_files(root: Path, git: Callable[..., bytes]) -> list[Path]:
    """Those in which the overlay has lines of its own."""
    found = git("rev-parse", *(word for name in _GIT_FILES for word in ("--git-path", name)))
    return [root / line for line in os.fsdecode(found).splitlines()]


def set_block(file: Path, lines: str) -> None:
    """Replaces handbell's own lines in one of git's files."""
    before = file.read_bytes() if file.is_file() else b""
    after = _OUR_BLOCK.sub(b"", before) + (os.fsencode(f"\n# handbell\n{lines}# /handbell\n") if lines else b"")
    if after and after != before:
        file.parent.mkdir(exist_ok=True)
        replace_plain(file, after)
    elif before and not after:
        file.unlink()


def is_within(path: str, places: Collection[str]) -> bool:
    while path and path not in places:
        path = path.rpartition("/")[0]
    return bool(path)


def _remove(root: Path, name: str) -> bool:
    """Returns whether the path is one of the work tree's, and so is gone now."""
    path = root / name
    if not lies_in(path, root) or ".git" in name.lower().split("/"):
        return False
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
    return True


def _listed(paths: Collection[str]) -> bytes:
    return os.fsencode("".join(f"{path}\0" for path in paths))
