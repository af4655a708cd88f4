"""Puts the checkout back as it was before a check, also after a kill at any point.

Files that the check must not see are renamed into the git folder, which keeps them exactly as they are. What the check
changes is undone by git, which is confined. handbell is not, so it follows no link on the way to a file.
"""

import asyncio
import json
import os
import shutil
import sys
import time
from collections.abc import Awaitable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from handbell.boot.paths import is_plain, lies_in, read_plain
from handbell.checkout.state import Checkout
from handbell.git.command import Git, GitError, path_list

FOLDER = "handbell-set-aside-"  # in the git folder, with a number
_NOTE_BYTES = 64 << 20
_PATHS_PER_COMMAND = 200


@dataclass(frozen=True)
class Savepoint:
    """Each step first writes a note in `folder`, and is undone from that note alone."""

    folder: Path  # where the files wait, each named by its position in `held`
    git: Git  # of the checkout, or of a submodule
    git_dir: Path
    held: Sequence[str]
    shown: Sequence[str]  # written for the check, in place of a held file or where there was none

    def begin(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)  # of a runner that died
        self._note("held.json", [str(self.git.root), str(self.git_dir), self.held, self.shown])
        _link(self.git_dir / "index", self.folder / "index")  # git never writes to an index in place

    def hold(self, *, leave: Collection[str] = ()) -> None:
        """Moves the files away. Those in `leave` get a second name instead, which outlasts a deletion."""
        for number, path in enumerate(self.held):
            if path in leave:
                with suppress(OSError):  # a nested repository is a folder
                    _link(self.git.root / path, self.folder / str(number))
                continue
            with suppress(FileNotFoundError):  # it went with its folder
                _rename(self.git.root / path, self.folder / str(number))
            self._remove_empty_folders(path)

    async def record(self, uncopied: Collection[str], overlaid: Collection[Path]) -> None:
        """For just before the check. git's index must have the files as they are, but for those in `uncopied`."""
        git, env = self.git, self._own_index
        _link(self.git_dir / "index", Path(env["GIT_INDEX_FILE"]))
        if hidden := path_list(_files_in(overlaid, git.root)):  # git would skip these
            await git("update-index", "--force-remove", "-z", "--stdin", stdin=hidden, env=env)
            await git("update-index", "--add", "--replace", "-z", "--stdin", stdin=hidden, env=env)
        state = await asyncio.gather(
            git.untracked(), _refs(git), git.find("symbolic-ref", "HEAD"), git("rev-parse", "HEAD")
        )
        times = {path: file.lstat().st_mtime_ns for path in uncopied if os.path.lexists(file := git.root / path)}
        self._note("state.json", [*state, times])

    async def undo_check(self) -> list[str]:
        """Returns the files that it has restored. Ignored files stay, as they are no work."""
        git, env, note = self.git, self._own_index, self.folder / "state.json"
        try:
            untracked, refs, branch, head, times = json.loads(read_plain(note, _NOTE_BYTES))
        except ValueError:  # the check has not begun
            return []
        try:
            await _restore_refs(git, refs, branch, head)
            modified = await git.paths("ls-files", "--modified", env=env)
            if restored := [path for path in modified if path not in times and _is_in_work_tree(path)]:
                await git("checkout-index", "--force", "-z", "--stdin", stdin=path_list(restored), env=env)
            await self._remove_new_files({*untracked, *times}, since=note.lstat().st_ctime_ns)
            for path in filter(_is_in_work_tree, set(times).difference(self.held)):
                if is_plain(file := git.root / path) and file.lstat().st_mtime_ns != times[path]:
                    touch(file, times[path])  # by which delivery tells whether the agent changed an earlier step's file
            return restored
        finally:
            with suppress(OSError), _opened(note) as (parent, name):  # a later undoing would take the agent's work
                os.unlink(name, dir_fd=parent)

    def put_back(self) -> None:
        """Can be repeated. A file that was replaced gets a new time, so that no build tool takes it for unchanged."""
        folder, root, shown = self.folder, self.git.root, set(self.shown)
        for path in shown.difference(self.held):
            with suppress(OSError), _opened(root / path) as (parent, name):
                os.unlink(name, dir_fd=parent)
            self._remove_empty_folders(path)
        for number, path in enumerate(self.held):
            if os.path.lexists(folder / str(number)):
                with suppress(FileNotFoundError, NotADirectoryError):
                    _rename(root / path, folder / f"replaced-{number}")
                _rename(folder / str(number), root / path)
                if path in shown:
                    touch(root / path)
        with suppress(FileNotFoundError):
            _rename(folder / "index", self.git_dir / "index")
        shutil.rmtree(folder, ignore_errors=True)

    async def _remove_new_files(self, keep: Collection[str], since: int) -> None:
        """An older file may show only because the rules for ignoring have changed."""
        untracked = [path for path in await self.git.untracked(env=self._own_index) if path not in keep]
        new = [path for path in untracked if os.lstat(self.git.root / path).st_ctime_ns >= since]
        await remove_untracked(self.git, new, "--force", env=self._own_index)
        if any(Path(path).name == ".gitignore" for path in new):  # what it hid shows now
            await self._remove_new_files({*keep, *new}, since)

    def _remove_empty_folders(self, path: str) -> None:
        with suppress(OSError):
            for folder in Path(path).parents[:-1]:
                with _opened(self.git.root / folder) as (parent, name):
                    os.rmdir(name, dir_fd=parent)

    def _note(self, name: str, content: object) -> None:
        with (
            _opened(self.folder / name, make=True) as (parent, name),
            open(name, "x", encoding="ascii", opener=partial(os.open, mode=0o600, dir_fd=parent)) as note,
        ):
            json.dump(content, note)

    @property
    def _own_index(self) -> dict[str, str]:
        return {"GIT_INDEX_FILE": str(self.folder / "index-of-check")}


async def put_back_interrupted(found: Checkout) -> None:
    """For a run that was killed during a check. The agent could have written the notes, so they cannot lead outside."""
    for folder in found.git_dir.glob(f"{FOLDER}*"):
        if folder.lstat().st_mtime < found.time:
            continue  # an earlier job's
        with suppress(ValueError, TypeError):  # forged, or cut off by the kill before anything was moved
            root, git_dir, held, shown = json.loads(read_plain(folder / "held.json", _NOTE_BYTES))
            inner = Path(root).resolve().relative_to(found.root)
            if is_inside(Path(git_dir), found) and all(map(_is_in_work_tree, (inner, *held, *shown))):
                git = found.git.within(inner.as_posix()) if inner.parts else found.git
                point = Savepoint(folder, git, Path(git_dir), held, shown)
                try:
                    with suppress(GitError, OSError):  # the work matters more than what the check left
                        await point.undo_check()
                finally:
                    point.put_back()


def is_inside(git_dir: Path, found: Checkout) -> bool:
    return git_dir.is_relative_to(found.git_dir) or git_dir.is_relative_to(found.root)


async def uninterrupted(work: Awaitable[object]) -> None:
    """A cancel, even a repeated one, takes effect only when `work` has ended."""
    task, cancel = asyncio.ensure_future(work), None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancel = error
    task.result()
    if cancel:
        raise cancel


async def remove_untracked(git: Git, paths: Sequence[str], *options: str, env: dict[str, str] | None = None) -> None:
    for start in range(0, len(paths), _PATHS_PER_COMMAND):
        await git("clean", "--quiet", "--force", *options, "--", *paths[start : start + _PATHS_PER_COMMAND], env=env)


def touch(path: Path, nanoseconds: int | None = None) -> None:
    with suppress(OSError), _opened(path) as (parent, name):
        when = nanoseconds or time.time_ns()
        os.utime(name, ns=(when, when), dir_fd=parent, follow_symlinks=parent is None)


def _is_in_work_tree(path: str | Path) -> bool:
    return not Path(path).anchor and {".git", ".."}.isdisjoint(map(str.lower, Path(path).parts))


def _files_in(places: Collection[Path], root: Path) -> list[str]:
    paths = (path for place in places if not place.is_symlink() for path in (place, *place.rglob("*")))
    return [path.relative_to(root).as_posix() for path in paths if path.is_file() and lies_in(path, root)]


async def _refs(git: Git) -> dict[str, str]:
    listed = await git("for-each-ref", "--format=%(refname) %(objectname)", "refs/heads", "refs/tags")
    return dict(row.split() for row in listed.splitlines())


async def _restore_refs(git: Git, refs: dict[str, str], branch: str, head: str) -> None:
    now = await _refs(git)
    orders = [f"delete {ref}\n" for ref in now.keys() - set(refs)]
    orders += [f"update {ref} {sha}\n" for ref, sha in dict(refs).items() - now.items()]
    if orders:
        await git("update-ref", "--stdin", stdin="".join(orders).encode())
    await (git("symbolic-ref", "--", "HEAD", branch) if branch else git("update-ref", "--no-deref", "--", "HEAD", head))


def _rename(old: Path, new: Path) -> None:
    with _opened(old) as (source, old_name), _opened(new, make=True) as (target, new_name):
        os.replace(old_name, new_name, src_dir_fd=source, dst_dir_fd=target)


def _link(old: Path, new: Path) -> None:
    with _opened(old) as (source, old_name), _opened(new) as (target, new_name):
        os.link(old_name, new_name, src_dir_fd=source, dst_dir_fd=target, follow_symlinks=source is None)


@contextmanager
def _opened(path: Path, *, make: bool = False) -> Iterator[tuple[int | None, str]]:
    """A descriptor of the path's folder, and the name in it."""
    if ".." in path.parts:
        raise OSError(f"{path} is not a plain path")
    if sys.platform == "win32":  # it has no such descriptors, and no confinement to get round
        if make:
            path.parent.mkdir(parents=True, exist_ok=True)
        yield None, str(path)
        return
    flags = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
    descriptor = os.open(path.anchor, flags)
    try:
        for name in path.parent.parts[1:]:
            if make:
                with suppress(OSError):
                    os.mkdir(name, dir_fd=descriptor)
            descriptor, outer = os.open(name, flags, dir_fd=descriptor), descriptor
            os.close(outer)
        yield descriptor, path.name
    finally:
        os.close(descriptor)
