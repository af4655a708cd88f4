"""The files that earlier steps left in the checkout, untracked or ignored. They may hold secrets, and are no work.

They are never copied, since a copy could be read where the file itself is hidden from the agent.
"""

import os
import stat
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from handbell.boot.paths import is_plain, lies_in
from handbell.git.command import Git, path_list
from handbell.git.trees import Change, changes, private_index

HASHED_FILES, HASHED_BYTES = 500, 1 << 20
MOST_PATTERNS = 2000  # git compares every path with every pattern
_EMPTY_BLOBS = ("e69de29bb2d1d6434b8b", "473a0f4c3be8a93681a2")  # how the ids start, with SHA-1 and with SHA-256


@dataclass(frozen=True)
class EarlierFiles:
    since: float  # when they were listed
    paths: frozenset[str]  # an ignored folder stands for all that is in it, and ends with a slash
    modes: Mapping[str, int] = field(default_factory=dict)  # of the small files, nearest to the root first
    blobs: Mapping[str, str] = field(default_factory=dict)  # the ids that git would give those

    def covers(self, path: str) -> bool:
        """Whether the path is one of them, or lies in one of their folders."""
        folders = (path[: index + 1] for index, char in enumerate(f"{path}/") if char == "/")
        return path in self.paths or any(f"{folder.rstrip('/')}/" in self.paths for folder in folders)

    def holds_as_found(self, root: Path, change: Change) -> bool:
        """Whether a change would publish one of them as the run found it. In doubt, it would."""
        if not (change.sha and self.covers(change.path)):
            return False
        if change.path in self.blobs:  # in the sandbox, a private file looks empty
            return change.sha == self.blobs[change.path] or change.sha.startswith(_EMPTY_BLOBS)
        with suppress(OSError):
            return change.path in self.paths or (root / change.path).lstat().st_ctime < self.since
        return True

    def has_copy_in(self, change: Change) -> bool:
        return change.sha in self.blobs.values() and not str(change.sha).startswith(_EMPTY_BLOBS)

    async def changed(self, git: Git, paths: Iterable[str]) -> list[str]:
        """Those of `paths` whose content is no longer what it was."""
        touched = [path for path, status in _regular_files(git.root, paths).items() if status.st_mtime >= self.since]
        now = await blob_ids(git, [path for path in touched if path in self.blobs])
        return sorted(path for path in touched if path not in now or now[path] != self.blobs[path])

    @property
    def to_exclude(self) -> list[str]:
        return sorted(self.paths, key=_depth)[:MOST_PATTERNS]

    async def put_back(self, git: Git, stashes: Iterable[str]) -> None:
        """Those that a stash or a change of branch took from the disk. git does the writing, since it is confined."""
        wanted: dict[str, tuple[str, str]] = {}
        for stash in stashes:
            stashed = await untracked_in_stash(git, stash)
            wanted |= {each.path: (each.mode, each.sha or "") for each in stashed if self.covers(each.path)}
        wanted |= {path: (f"{self.modes[path]:o}", blob) for path, blob in self.blobs.items()}
        missing = {path: entry for path, entry in wanted.items() if not os.path.lexists(git.root / path)}
        if at_hand := await git.sizes(blob for _, blob in missing.values()):
            rows = (f"{mode} {blob}\t{path}" for path, (mode, blob) in missing.items() if blob in at_hand)
            async with private_index(git, "--empty") as env:
                await git("update-index", "-z", "--index-info", stdin=path_list(rows), env=env)
                await git("checkout-index", "--all", env=env)
        for path, mode in self.modes.items():  # git would leave a private file readable by all
            file = git.root / path
            if not mode & stat.S_IROTH and lies_in(file, git.root) and is_plain(file) and file.stat().st_mode != mode:
                file.chmod(mode & 0o777)


async def list_earlier_files(git: Git, paths: Collection[str], since: float) -> EarlierFiles:
    files = _regular_files(git.root, sorted(paths, key=_depth)[:HASHED_FILES])
    modes = {path: status.st_mode for path, status in files.items() if status.st_size <= HASHED_BYTES}
    return EarlierFiles(since, frozenset(paths), modes, await blob_ids(git, modes))


async def blob_ids(git: Git, paths: Iterable[str]) -> dict[str, str]:
    """Of those that can be read. Nothing is stored."""
    readable = [path for path in paths if path.isprintable() and os.access(git.root / path, os.R_OK)]
    ids = (await git.find("hash-object", "--", *readable)).split() if readable else []
    return dict(zip(readable, ids, strict=False))


async def untracked_in_stash(git: Git, stash: str) -> list[Change]:
    """A stash keeps these in a third parent. After `--all`, the ignored files are among them."""
    parent = await git.find("rev-parse", "--verify", f"{stash}^3")
    return await changes(git, await git("mktree"), parent) if parent else []


def _regular_files(root: Path, paths: Iterable[str]) -> dict[str, os.stat_result]:
    files = {}
    for path in paths:
        with suppress(OSError):
            if stat.S_ISREG((status := (root / path).lstat()).st_mode):
                files[path] = status
    return files


def _depth(path: str) -> tuple[int, str]:
    return path.rstrip("/").count("/"), path
