"""Trees and their differences, built and read without touching the checkout's files or its index."""

import os
import re
import shutil
import tempfile
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from handbell.git.command import Git, path_list

SUBMODULE_MODE, _ABSENT = "160000", "000000"

_RAW = re.compile(r":(\d{6}) (\d{6}) (\w+) (\w+) (\w)\0([^\0]+)\0")


@dataclass(frozen=True)
class Change:
    """A file's new state. A deleted file has no `sha`, and the mode that it had."""

    path: str
    mode: str
    sha: str | None
    old_sha: str
    old_mode: str

    @property
    def is_added(self) -> bool:
        return self.old_mode == _ABSENT

    @property
    def is_file(self) -> bool:
        return self.mode != SUBMODULE_MODE

    @property
    def was_file(self) -> bool:
        return self.old_mode not in (_ABSENT, SUBMODULE_MODE)

    def undone(self) -> "Change":
        return replace(self, sha=None) if self.is_added else replace(self, sha=self.old_sha, mode=self.old_mode)


async def changes(git: Git, before: str, after: str) -> list[Change]:
    """Each may be a commit or a tree."""
    raw = await git.raw("diff-tree", "-z", "-r", "--no-renames", "--ignore-submodules=none", before, after)
    return read_changes(raw)


def read_changes(raw: bytes) -> list[Change]:
    """From git's `--raw -z` output, of one comparison or of several commits."""
    found = []
    for old_mode, mode, old_sha, sha, status, path in _RAW.findall(os.fsdecode(raw)):
        mode, new_sha = (old_mode, None) if status == "D" else (mode, sha)
        found.append(Change(path, mode, new_sha, old_sha, old_mode))
    return found


async def renames(git: Git, before: str, after: str, *options: str) -> dict[str, str]:
    """The old path of each new one."""
    fields = await git.paths(
        "diff-tree", "-r", "--find-renames=30%", *options, "--diff-filter=RC", "--name-status", before, after
    )
    return dict(zip(fields[2::3], fields[1::3], strict=True))


async def with_changes(git: Git, tree: str, wanted: Sequence[Change]) -> str:
    if not wanted:
        return await git("rev-parse", f"{tree}^{{tree}}")
    # Deletions first, so that a file can take the place of a folder.
    rows = (
        f"{change.mode} {change.sha}\t{change.path}" if change.sha else f"0 {change.old_sha}\t{change.path}"
        for change in sorted(wanted, key=lambda change: change.sha is not None)
    )
    async with private_index(git, tree) as env:
        await git("update-index", "-z", "--index-info", stdin=path_list(rows), env=env)
        return await git("write-tree", "--missing-ok", env=env)


async def reverted(git: Git, tree: str, paths: Collection[str], *, to: str) -> tuple[str, list[str]]:
    """`tree` with some paths as `to` has them. A rename is reverted whole, and the other halves are returned too."""
    if not paths:
        return tree, []
    wanted, pairs = set(paths), (await renames(git, to, tree)).items()
    halves = sorted({path for pair in pairs if wanted.intersection(pair) for path in pair} - wanted)
    wanted.update(halves)
    undone = [change.undone() for change in await changes(git, to, tree) if change.path in wanted]
    return await with_changes(git, tree, undone), halves


async def commit_tree(
    git: Git, tree: str, parents: Sequence[str], message: str, *, sign: bool, env: Mapping[str, str] | None = None
) -> str:
    options = ["--gpg-sign" if sign else "--no-gpg-sign", *(word for parent in parents for word in ("-p", parent))]
    return await git("commit-tree", *options, tree, stdin=message.encode(), env=env)


@asynccontextmanager
async def private_index(git: Git, tree: str = "") -> AsyncIterator[dict[str, str]]:
    """Yields the variables that make git use an index of its own, which starts as `tree`, or else as the real one."""
    real = git.root / await git("rev-parse", "--git-path", "index")
    # In the git folder, because a confined git may write nowhere but in the workspace.
    with tempfile.TemporaryDirectory(dir=real.parent) as folder:
        env = {"GIT_INDEX_FILE": os.fspath(Path(folder, real.name))}
        if tree:
            await git("read-tree", tree, env=env)
        else:
            # With its time, by which git tells which entries to believe. A link could lead out of the sandbox.
            shutil.copy2(real, folder, follow_symlinks=False)
        yield env
