"""Which of the files that the last commit lacks are the agent's work, and which a command or an earlier step left."""

import asyncio
import os
import posixpath
import shutil
import stat
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from handbell.boot.paths import digest
from handbell.checkout.state import Checkout, read_status, snapshot
from handbell.domain.ledger import Edited
from handbell.domain.unpushed import LeftOut
from handbell.git.trees import renames

# Of the files that commands made. More than this is an installed dependency or a build.
FILE_LIMIT = 1000
BYTES_LIMIT = 50 << 20

Files = Mapping[str, os.stat_result]


@dataclass(frozen=True)
class NewFiles:
    kept: list[str]
    unstaged: list[str]  # staged, yet not kept
    ignored: tuple[str, ...]
    left_out: list[LeftOut]
    is_clean: bool  # no file at all differs from the last commit


def edited(path: Path, *, created: bool) -> Edited:
    return Edited(path, digest(path), created)


async def sort_new_files(found: Checkout, edits: Sequence[Edited], *, finished: bool) -> NewFiles:
    """The agent's are those that it wrote, staged or moved. If it did not finish, so are those of its commands."""
    git, written = found.git, set(edited_paths(found.root, edits))
    listing = read_status(git, closed_folders=True)
    if not_theirs := sorted(written - found.untracked):
        lines, ignored = await asyncio.gather(listing, git.untracked("--ignored", "--", *not_theirs))
    else:
        lines, ignored = await listing, []
    staged = {line[3:] for line in lines if line[:2] in ("A ", "AM", "AT", " A")}
    closed = {line[3:] for line in lines if line[:2] == "--"}
    present = _stat(found, {*staged, *closed, *(line[3:] for line in lines if line[:2] == "??")} - found.earlier.paths)
    # A file in a folder that was ignored at first may show now, so the times decide what is new.
    new = {path: status for path, status in present.items() if status.st_ctime >= found.time}
    files = {path: status for path, status in new.items() if not stat.S_ISDIR(status.st_mode)}
    # A move keeps a file's time, so an old file under a new name was not made in this run.
    made = {path for path, status in files.items() if status.st_mtime >= found.time or path in written}
    kept = made & {*written, *staged}
    if not finished:
        kept |= _within_limits(found, {path: files[path] for path in made - kept})
    deleted = (line[3:] for line in lines if "D" in line[:2] and line[0] != "A")
    gone = {*deleted, *(written - _stat(found, written).keys())} - found.untracked
    kept |= await _moved(found, {path: files[path] for path in files.keys() - kept}, gone, edits)

    created = edited_paths(found.root, (edit for edit in edits if edit.created))
    reasons = {path: "unreadable" if path in closed else "uncommitted" for path in sorted(new)}
    reasons |= dict.fromkeys(ignored, "ignored")
    return NewFiles(
        kept=sorted(kept),
        unstaged=sorted(staged - kept - found.modified),
        ignored=tuple(path for path in ignored if path in created and path not in kept),
        left_out=[LeftOut(path, reason) for path, reason in reasons.items() if path not in kept],
        is_clean=not (lines or kept),
    )


def edited_paths(root: Path, edits: Iterable[Edited]) -> list[str]:
    """The files in the checkout whose content the editing tools changed, even through a link. Oldest first."""
    paths = (edit.path.resolve() for edit in edits)
    return list(dict.fromkeys(path.relative_to(root).as_posix() for path in paths if path.is_relative_to(root)))


def _stat(found: Checkout, paths: Iterable[str]) -> dict[str, os.stat_result]:
    present = {}
    for path in paths:
        with suppress(OSError):
            present[path] = (found.root / path).lstat()
    return present


def _within_limits(found: Checkout, files: Files) -> set[str]:
    """Each top-level file or folder whole or not at all, the smallest first. git needs room for its copy of them."""
    groups: dict[str, dict[str, int]] = defaultdict(dict)
    for path, status in sorted(files.items()):
        groups[path.partition("/")[0]][path] = status.st_size
    room, taken = min(BYTES_LIMIT, shutil.disk_usage(found.git_dir).free // 2), set[str]()
    for sizes in sorted(groups.values(), key=lambda sizes: sum(sizes.values())):
        if len(taken) + len(sizes) <= FILE_LIMIT and sum(sizes.values()) <= room:
            taken.update(sizes)
            room -= sum(sizes.values())
    return taken


async def _moved(found: Checkout, files: Files, gone: Collection[str], edits: Sequence[Edited]) -> set[str]:
    """The files that are another one under a new name, whether the old name is `gone` or holds something else now."""
    git, names, digests = found.git, {posixpath.basename(path) for path in gone}, {edit.digest for edit in edits}

    def has_written_content(path: str) -> bool:
        return bool(digests) and digest(found.root / path) in digests

    moved = {path for path in files if posixpath.basename(path) in names}
    rest = _within_limits(found, {path: status for path, status in files.items() if path not in moved})
    moved |= {path for path in rest if files[path].st_size and has_written_content(path)}
    if candidates := [path for path in rest if gone or files[path].st_mtime < found.time]:
        tree = await snapshot(git, add=[*moved, *candidates])
        sources = await renames(git, "HEAD", tree, "--find-copies=30%")
        moved |= {path for path in candidates if sources.get(path) in gone}
        moved |= {path for path in candidates if path in sources and files[path].st_mtime < found.time}
    if len(moved) < len(gone):  # like `git mv`, a move into an ignored folder keeps the file
        ignored = await git.untracked("--ignored")
        namesakes = _stat(found, (path for path in ignored if posixpath.basename(path) in names and path not in gone))
        moved |= {
            path
            for path, status in namesakes.items()
            if status.st_mtime < found.time <= status.st_ctime or has_written_content(path)
        }
    return moved
