"""Trees and their differences, built and read without touching the checkout's files or its index."""

import os
import re
import shutil
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from handbell.workspace.git import Git

SUBMODULE_MODE = "160000"

_RAW = re.compile(r":(\d{6}) (\d{6}) (\w+) (\w+) (\w)\0([^\0]+)\0")


@dataclass(frozen=True)
class Change:
    """A file's new state. A deleted file has no `sha`, and the mode that it had."""

    path: str
    mode: str
    sha: str | None
    old_sha: str


async def changes(git: Git, before: str, after: str) -> list[Change]:
    """Each may be a commit or a tree."""
    return read_changes(
        await git.raw("diff-tree", "-z", "-r", "--no-renames", "--ignore-submodules=none", before, after)
    )


def read_changes(raw: bytes) -> list[Change]:
    """From git's `--raw -z` output, of one comparison or of several commits."""
    found = []
    for old_mode, mode, old_sha, sha, status, path in _RAW.findall(os.fsdecode(raw)):
        found.append(Change(path, old_mode, None, old_sha) if status == "D" else Change(path, mode, sha, old_sha))
    return found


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
            shutil.copy2(real, folder)  # with its time, by which git tells which of its entries to believe
        yield env
