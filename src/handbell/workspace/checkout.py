"""The checkout as earlier steps left it."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from handbell.domain.errors import Problem
from handbell.domain.job import Job
from handbell.workspace.git import Git, path_list
from handbell.workspace.trees import private_index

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
    facts, head, ref, origin, status = await asyncio.gather(
        git("rev-parse", "--absolute-git-dir", "--is-shallow-repository"),
        git.find("rev-parse", "--verify", "HEAD"),
        git.find("symbolic-ref", "HEAD"),
        git.find("config", "remote.origin.url"),
        git.paths("status", "--porcelain", "--no-renames", "--untracked-files=all", "--ignore-submodules=dirty"),
    )
    if not head:
        raise Problem(f"The repository in {git.root} has no commit.", "Check the `actions/checkout` step.")
    git_dir, shallow = facts.splitlines()
    modified = frozenset(line[3:] for line in status if not line.startswith("??"))
    named = _REPOSITORY_IN_URL.search(origin)
    return Checkout(
        git=git,
        git_dir=Path(git_dir),
        repository=named[1] if named else "",
        head=head,
        ref=ref,
        is_shallow=shallow == "true",
        modified=modified,
        untracked=frozenset(line[3:] for line in status if line.startswith("??")),
        tree=await snapshot(git) if modified else head,
    )


async def snapshot(git: Git, *, add: Sequence[str] = (), leave: Sequence[str] = ()) -> str:
    """A tree of the tracked files as they are on disk, with those in `add`, and those in `leave` as HEAD has them."""
    async with private_index(git) as env:
        await git("add", "--update", env=env)
        if add:
            await git("update-index", "--add", "-z", "--stdin", stdin=path_list(add), env=env)
        if leave:
            await git("reset", "--quiet", "HEAD", *FROM_STDIN, stdin=path_list(leave), env=env)
        return await git("write-tree", env=env)
