"""The checkout as earlier steps left it."""

import asyncio
import os
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from handbell.domain.errors import Problem
from handbell.domain.job import Job
from handbell.workspace.git import Git, path_list
from handbell.workspace.trees import private_index

UNTRACKED_LIMIT, UNTRACKED_BYTES = 500, 100_000
FROM_STDIN = ("--pathspec-from-file=-", "--pathspec-file-nul")
_REPOSITORY_IN_URL = re.compile(r"[:/]([^/:]+/[^/]+?)(?:\.git)?/?$")


@dataclass(frozen=True, kw_only=True)
class Checkout:
    git: Git
    git_dir: Path
    repository: str  # the one that `origin` names, which need not be the job's
    head: str
    ref: str  # empty when HEAD is detached
    is_shallow: bool
    modified: frozenset[str]
    untracked: frozenset[str]
    tree: str  # the tracked files as they were on disk
    everything: str  # the same with the untracked files, as far as they are small and few
    time: float
    commits: frozenset[str]  # that refs and stashes pointed to
    submodules: Mapping[str, "Checkout"]  # those with changes inside

    @property
    def root(self) -> Path:
        return self.git.root


def find_directory(job: Job, given: str) -> Path:
    directory = (job.workspace / given).resolve()
    if not directory.is_dir():
        raise Problem(
            f"`working_directory` is {given!r}, and {directory} is not a folder.",
            "Give a path from the workspace, such as the `path` of the checkout step.",
        )
    return directory


def find_root(job: Job, directory: Path) -> Path | None:
    """The top of the checkout that holds `directory`. A repository around the workspace is not the job's."""
    for folder in (directory, *directory.parents):
        if (folder / ".git").exists():
            return folder
        if folder == job.workspace:
            break
    return None


async def inspect(git: Git) -> Checkout:
    now = time.time()
    facts, head, ref, origin, commits, status = await asyncio.gather(
        git("rev-parse", "--absolute-git-dir", "--is-shallow-repository"),
        git.find("rev-parse", "--verify", "HEAD"),
        git.find("symbolic-ref", "HEAD"),
        git.find("config", "remote.origin.url"),
        git.find("rev-list", "--no-walk", "--all", "--reflog"),
        read_status(git),
    )
    if not head:
        raise Problem(f"The repository in {git.root} has no commit.", "Check the `actions/checkout` step.")
    git_dir, shallow = facts.splitlines()
    modified = frozenset(line[3:] for line in status if not line.startswith("??"))
    untracked = frozenset(line[3:] for line in status if line.startswith("??"))
    small = [path for path in sorted(untracked)[:UNTRACKED_LIMIT] if _is_small_file(git.root / path)]
    tree = await snapshot(git) if modified else head
    named = _REPOSITORY_IN_URL.search(origin)
    return Checkout(
        git=git,
        git_dir=Path(git_dir),
        repository=named[1] if named else "",
        head=head,
        ref=ref,
        is_shallow=shallow == "true",
        modified=modified,
        untracked=untracked,
        tree=tree,
        everything=await snapshot(git, add=small) if small else tree,
        time=now,
        commits=frozenset(commits.split()),
        submodules={path: await inspect(git.within(path)) for path in modified if (git.root / path / ".git").exists()},
    )


async def read_status(git: Git) -> list[str]:
    return await git.paths("status", "--porcelain", "--no-renames", "--untracked-files=all", "--ignore-submodules=none")


def _is_small_file(path: Path) -> bool:
    return os.access(path, os.R_OK) and path.is_file() and path.stat().st_size <= UNTRACKED_BYTES


async def snapshot(git: Git, *, add: Sequence[str] = (), leave: Sequence[str] = ()) -> str:
    """A tree of the tracked files as they are on disk, with those in `add`, and those in `leave` as HEAD has them."""
    async with private_index(git) as env:
        await git("add", "--update", env=env)
        if add:
            await git("update-index", "--add", "--replace", "-z", "--stdin", stdin=path_list(add), env=env)
        if leave:
            await git("reset", "--quiet", "HEAD", *FROM_STDIN, stdin=path_list(leave), env=env)
        return await git("write-tree", env=env)
