"""Moves files of the work tree into the git folder while a check runs, and back, also after a kill at any point.

A rename keeps a file exactly as it is, whatever its size or mode. The agent's processes may still be running, and
handbell is not confined as they are, so no path is followed through a link.
"""

import json
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from handbell.boot.paths import read_plain
from handbell.checkout.state import Checkout

FOLDER = "handbell-set-aside-"  # in the git folder, with a number
_NOTE, _NOTE_BYTES = "note.json", 64 << 20


@dataclass(frozen=True)
class SetAside:
    folder: Path  # where the files wait, each named by its position in `moved`
    root: Path  # of the checkout, or of a submodule
    git_dir: Path
    moved: Sequence[str]
    shown: Sequence[str]  # written for the check, in place of a moved file or where there was none

    def begin(self) -> None:
        """Writes down what will be moved, and keeps git's index."""
        shutil.rmtree(self.folder, ignore_errors=True)  # of a runner that died
        with (
            _opened(self.folder / _NOTE, make=True) as (parent, name),
            open(name, "x", encoding="ascii", opener=partial(os.open, mode=0o600, dir_fd=parent)) as note,
        ):
            json.dump([str(self.root), str(self.git_dir), self.moved, self.shown], note)
        with _opened(self.git_dir / "index") as (source, index), _opened(self.folder / "index") as (target, copy):
            os.link(index, copy, src_dir_fd=source, dst_dir_fd=target)  # git never writes to an index in place

    def move(self) -> None:
        for number, path in enumerate(self.moved):
            with suppress(FileNotFoundError):  # it went with its folder
                _rename(self.root / path, self.folder / str(number))
            self._remove_empty_folders(path)

    def put_back(self) -> None:
        """Can be repeated. A file that was replaced gets a new time, so that no build tool takes it for unchanged."""
        folder, shown = self.folder, set(self.shown)
        for path in shown.difference(self.moved):
            with suppress(OSError), _opened(self.root / path) as (parent, name):
                os.unlink(name, dir_fd=parent)
            self._remove_empty_folders(path)
        for number, path in enumerate(self.moved):
            if os.path.lexists(folder / str(number)):
                with suppress(FileNotFoundError, NotADirectoryError):
                    _rename(self.root / path, folder / f"replaced-{number}")
                _rename(folder / str(number), self.root / path)
                if path in shown:
                    touch(self.root / path)
        with suppress(FileNotFoundError):
            _rename(folder / "index", self.git_dir / "index")
        shutil.rmtree(folder, ignore_errors=True)

    def _remove_empty_folders(self, path: str) -> None:
        with suppress(OSError):
            for folder in Path(path).parents[:-1]:
                with _opened(self.root / folder) as (parent, name):
                    os.rmdir(name, dir_fd=parent)


def put_back_interrupted(found: Checkout) -> None:
    """For a run that was killed during a check. The agent could have written the note, so it cannot lead outside."""
    for folder in found.git_dir.glob(f"{FOLDER}*"):
        if folder.lstat().st_mtime < found.time:
            continue  # an earlier job's
        with suppress(ValueError, TypeError):  # forged, or cut off by the kill before anything was moved
            root, git_dir, moved, shown = json.loads(read_plain(folder / _NOTE, _NOTE_BYTES))
            files = [Path(root, path).relative_to(found.root) for path in (*moved, *shown)]
            if is_inside(Path(git_dir), found) and not any(
                {".git", ".."} & set(map(str.lower, file.parts)) for file in files
            ):
                SetAside(folder, Path(root), Path(git_dir), moved, shown).put_back()


def is_inside(git_dir: Path, found: Checkout) -> bool:
    return git_dir.is_relative_to(found.git_dir) or git_dir.is_relative_to(found.root)


def touch(path: Path) -> None:
    with suppress(OSError), _opened(path) as (parent, name):
        os.utime(name, dir_fd=parent, follow_symlinks=parent is None)


def _rename(old: Path, new: Path) -> None:
    with _opened(old) as (source, old_name), _opened(new, make=True) as (target, new_name):
        os.replace(old_name, new_name, src_dir_fd=source, dst_dir_fd=target)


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
