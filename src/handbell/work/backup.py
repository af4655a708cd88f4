"""Copies of the files that earlier steps left in the checkout, from which later steps get them back.

The copies and their ids are in a folder that the sandbox hides, since it may hide the files themselves too.
"""

import asyncio
import filecmp
import json
import os
import shutil
import stat
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from itertools import islice
from pathlib import Path

from pydantic import TypeAdapter

from handbell.boot.paths import is_plain, lies_in, read_plain
from handbell.checkout.state import Checkout, new_stashes
from handbell.git.command import path_list
from handbell.git.outgoing import RAW_LOG
from handbell.git.trees import private_index, read_changes
from handbell.runner.journal import as_json

FILE_LIMIT, BYTES_LIMIT = 500, 32 << 20
FOLDER_LIMIT = 100  # entries. A folder with more is an installed dependency or a build
SHORTEST_SECRET = 8  # bytes. The agent may well write a shorter file, such as `{}`, by itself
_MANIFEST, _MANIFEST_BYTES = "manifest.json", 256 << 20


@dataclass(frozen=True)
class Backup:
    copies: Mapping[str, Path] = field(default_factory=dict)
    private_modes: Mapping[str, int] = field(default_factory=dict)  # of those files and their folders
    blobs: Mapping[str, str] = field(default_factory=dict)  # git's id for each file
    unique: frozenset[str] = frozenset()  # the ids of content that only these files have
    whole: frozenset[str] = frozenset()  # the ignored folders all of whose files are among them

    def changed(self, root: Path, paths: Collection[str]) -> list[str]:
        """Those of `paths` whose content is no longer what it was. One that only a check wrote to has its old time."""
        return sorted(
            path
            for path, copy in self.copies.items()
            if path in paths and is_plain(file := root / path) and os.access(file, os.R_OK)
            if is_plain(copy) and file.stat().st_mtime_ns != copy.stat().st_mtime_ns and not filecmp.cmp(file, copy)
        )

    async def put_back(self, found: Checkout, *, only_stashed: bool) -> None:
        """Those that are missing. One that has no copy comes back if a stash or a commit of the agent's holds it."""
        if not (found.earlier.paths or self.copies):
            return
        git, root = found.git, found.root
        # Only commits that were made here: a pull request's files must not pass for an earlier step's.
        reflog = "" if only_stashed else await git.find("rev-list", "--walk-reflogs", "--grep-reflog=^commit", "HEAD")
        # A stash keeps untracked files in a third parent.
        made = [*{*reflog.split()} - found.commits, *(f"{stash}^3" for stash in await new_stashes(found))]
        listing = ("log", *RAW_LOG, "--diff-filter=A", "--no-walk", "--ignore-missing", *made, "--")
        added = read_changes(await git.raw(*listing)) if made else []
        in_git = {change.path: change for change in added if found.earlier.covers(change.path)}
        for path, copy in self.copies.items():
            if (path in in_git or not only_stashed) and _is_in_work_tree(path, root):
                with suppress(OSError):
                    _move_if_missing(copy, root / path)
        if missing := [change for path, change in in_git.items() if not os.path.lexists(root / path)]:
            rows = path_list(f"{change.mode} {change.sha}\t{change.path}" for change in missing)
            async with private_index(git, "--empty") as env:
                await git("update-index", "-z", "--index-info", stdin=rows, env=env)
                await git("checkout-index", "--all", env=env)
        for path, mode in self.private_modes.items():  # git leaves what it writes readable by all
            with suppress(OSError):
                now = (root / path).lstat().st_mode
                if _is_in_work_tree(path, root) and not stat.S_ISLNK(now):
                    (root / path).chmod(stat.S_IMODE(now) & (mode | stat.S_IRWXU))


async def make_backup(folder: Path, found: Checkout, in_the_way: Collection[str]) -> Backup:
    """What is `in_the_way` of the branch's files is moved there, whatever its size."""
    if not (paths := found.earlier.paths):
        return Backup()
    folder.mkdir(mode=0o700, parents=True)
    git, root = found.git, found.root
    copies, whole = await asyncio.to_thread(_copy_small, root, paths, folder)
    files = [path for path in copies if is_plain(root / path)]
    ids, public = (
        await asyncio.gather(git.find("hash-object", "--", *files), git("ls-tree", "-r", found.head))
        if files
        else ("", "")
    )
    blobs, committed = dict(zip(files, ids.split(), strict=False)), set(public.split())
    # Not what the repository has too, as after `cp .env.example .env`.
    unique = {blob for path, blob in blobs.items() if (root / path).stat().st_size >= SHORTEST_SECRET} - committed
    places = {place for path in files for place in (Path(path), *Path(path).parents[:-1])}
    modes = {place.as_posix(): (root / place).stat().st_mode for place in places}
    private = {path: mode for path, mode in modes.items() if not mode & stat.S_IROTH}
    moved = {path: folder / os.urandom(8).hex() for path in sorted(in_the_way)}
    backup = Backup(copies | moved, private, blobs, frozenset(unique), frozenset(whole))
    (folder / _MANIFEST).write_text(json.dumps(asdict(backup), default=as_json), encoding="ascii")
    for path, place in moved.items():
        if os.path.lexists(root / path):  # or it has gone with its folder
            shutil.move(root / path, place)
    return backup


def read_backup(folder: Path) -> Backup:
    """That of a killed run. Without a sandbox, the agent could have written the manifest."""
    backup = TypeAdapter(Backup).validate_python(json.loads(read_plain(folder / _MANIFEST, _MANIFEST_BYTES) or "{}"))
    return replace(backup, copies={path: copy for path, copy in backup.copies.items() if copy.parent == folder})


def _copy_small(root: Path, paths: Collection[str], folder: Path) -> tuple[dict[str, Path], set[str]]:
    """The copies, and the folders that were copied whole. Single files go first, then the nearest."""
    copies, whole, room = dict[str, Path](), set[str](), BYTES_LIMIT
    for path in sorted(paths, key=lambda path: (path.endswith("/"), path.count("/"), path))[:FILE_LIMIT]:
        with suppress(OSError):
            entries = [*islice((root / path).rglob("*"), FOLDER_LIMIT + 1)] if path.endswith("/") else [root / path]
            files = [entry for entry in entries if entry.is_symlink() or entry.is_file()]
            size = sum(file.lstat().st_size for file in files)
            if len(entries) <= min(FOLDER_LIMIT, FILE_LIMIT - len(copies)) and size <= room:
                room -= size
                for file in files:
                    shutil.copy2(file, copy := folder / os.urandom(8).hex(), follow_symlinks=False)
                    copies[file.relative_to(root).as_posix()] = copy
                whole.add(path)
    return copies, {path for path in whole if path.endswith("/")}


def _is_in_work_tree(path: str, root: Path) -> bool:
    return lies_in(root / path, root) and ".git" not in path.lower().split("/")


def _move_if_missing(copy: Path, file: Path) -> None:
    if not os.path.lexists(file):
        file.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(copy, file)
