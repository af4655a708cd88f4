"""The checkout as earlier steps left it."""

import asyncio
import os
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path

from handbell.domain.earlier_files import EarlierFiles
from handbell.domain.errors import Problem
from handbell.domain.job import Job
from handbell.git.command import Git, GitError, path_list
from handbell.git.trees import private_index
from handbell.runner.processes import Processes

FROM_STDIN = ("--pathspec-from-file=-", "--pathspec-file-nul")
_CLOSED_FOLDER = re.compile(r"^warning: could not open directory '(.+/)': ", re.MULTILINE)
_REPOSITORY_IN_URL = re.compile(r"[:/]([^/:]+/[^/]+?)(?:\.git)?/?$")


@dataclass(frozen=True, kw_only=True)
class CheckoutState:
    """The part of a `Checkout` that the journal keeps."""

    time: float  # when it was inspected
    repository: str  # the one that `origin` names, which need not be the job's
    head: str
    ref: str  # empty when HEAD is detached
    is_shallow: bool
    modified: frozenset[str] = frozenset()
    untracked: frozenset[str] = frozenset()
    earlier: EarlierFiles = field(default_factory=EarlierFiles)  # untracked, ignored or only staged
    tree: str  # the tracked files as they were on disk
    commits: frozenset[str]  # that refs and stashes pointed to
    work_trees: frozenset[str]  # git's names for the others, made with `git worktree add`
    submodules: Mapping[str, "CheckoutState"] = field(default_factory=dict)  # those with changes inside

    def for_journal(self) -> "CheckoutState":
        values = {each.name: getattr(self, each.name) for each in fields(CheckoutState)}
        submodules = {path: state.for_journal() for path, state in self.submodules.items()}
        return replace(CheckoutState(**values), submodules=submodules)


@dataclass(frozen=True, kw_only=True)
class Checkout(CheckoutState):
    git: Git
    git_dir: Path

    def run_by(self, processes: Processes) -> "Checkout":
        return replace(self, git=self.git.run_by(processes))

    @property
    def common_dir(self) -> Path:
        """What all work trees of the repository share."""
        return self.git_dir.parents[1] if self.git_dir.parent.name == "worktrees" else self.git_dir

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
    places = ("--path-format=absolute", "--git-dir", "--git-common-dir", "--is-shallow-repository")
    now = time.time()
    facts, origin, commits, status = await asyncio.gather(
        git("rev-parse", *places, "--revs-only", "HEAD", "--symbolic-full-name", "HEAD"),
        git.find("config", "remote.origin.url"),
        git.find("rev-list", "--no-walk", "--all", "--reflog"),
        read_status(git, "--ignored=matching"),
    )
    git_dir, common_dir, shallow, *head_and_ref = facts.splitlines()
    if not head_and_ref:
        raise Problem(f"The repository in {git.root} has no commit.", "Check the `actions/checkout` step.")
    (head, *ref), named = head_and_ref, _REPOSITORY_IN_URL.search(origin)
    checkout = Checkout(
        git=git,
        git_dir=Path(git_dir),
        time=now,
        repository=named[1] if named else "",
        head=head,
        ref="".join(ref).removeprefix("HEAD"),
        is_shallow=shallow == "true",
        tree=head,
        work_trees=frozenset(folder.name for folder in Path(common_dir).glob("worktrees/*")),
        commits=frozenset(commits.split()),
    )
    return await _with_files(checkout, status)


async def after_switch(found: Checkout, head: str) -> Checkout:
    """The same checkout at another commit, where git may track and ignore other files."""
    moved = replace(found, time=time.time(), head=head, commits=found.commits | {head})
    return await _with_files(moved, await read_status(found.git, "--ignored=matching"))


async def _with_files(found: Checkout, status: Sequence[str]) -> Checkout:
    git, modified = found.git, frozenset(line[3:] for line in status if line[:2] not in ("??", "!!"))
    return replace(
        found,
        modified=modified,
        untracked=frozenset(line[3:] for line in status if line.startswith("??")),
        earlier=EarlierFiles(frozenset(line[3:] for line in status if line[0] in "?!" or "A" in line[:2])),
        tree=await snapshot(git) if modified else found.head,
        submodules={path: await inspect(git.within(path)) for path in modified if (git.root / path / ".git").exists()},
    )


async def reopen(git: Git, state: CheckoutState) -> Checkout:
    """The checkout of a killed run. Without a `.git` that it accepts, git would go on to a repository further up."""
    root, git_dir = (await git("rev-parse", "--show-toplevel", "--absolute-git-dir")).splitlines()
    if Path(root) != git.root:
        raise Problem(f"{git.root} is no longer a repository.")
    return Checkout(git=git, git_dir=Path(git_dir), **vars(state))


async def new_stashes(found: Checkout) -> list[str]:
    stashes = await found.git.find("rev-list", "--walk-reflogs", "refs/stash")
    return [stash for stash in stashes.split() if stash not in found.commits]


async def read_status(git: Git, *options: str, closed_folders: bool = False) -> list[str]:
    """git's short form. git only warns of `closed_folders`, which cannot be read. They get the code `--`."""
    every_file = ("--no-renames", "--untracked-files=all", "--ignore-submodules=none")
    done = await git.run("status", "-z", "--porcelain", *every_file, *options)
    closed = _CLOSED_FOLDER.findall(os.fsdecode(done.stderr)) if closed_folders else []
    return [*filter(None, os.fsdecode(done.stdout).split("\0")), *(f"-- {folder}" for folder in closed)]


async def snapshot(git: Git, *, add: Sequence[str] = ()) -> str:
    """A tree of the tracked files as they are on disk, with those in `add`."""
    return (await snapshot_readable(git, add=add))[0]


async def snapshot_readable(git: Git, *, add: Sequence[str] = (), leave: Sequence[str] = ()) -> tuple[str, list[str]]:
    """The same tree, with those in `leave` as HEAD has them, and the files that git cannot read and passes over."""
    async with private_index(git) as env:
        is_whole = await _add(git, env, "--update")
        if add:  # also outside a sparse checkout
            is_whole &= await _add(git.configured("core.sparseCheckout=false"), env, "--force", *FROM_STDIN, paths=add)
        unreadable = set[str]()
        if not is_whole:
            unreadable.update(add)
            unreadable.difference_update(await git.paths("ls-files", env=env))
            unreadable.update(await git.paths("ls-files", "--modified", env=env))
        if leave:
            await git("reset", "--quiet", "HEAD", *FROM_STDIN, stdin=path_list(leave), env=env)
        return await git("write-tree", env=env), sorted(unreadable)


async def _add(git: Git, env: Mapping[str, str], *options: str, paths: Sequence[str] = ()) -> bool:
    """False if some files had to be passed over."""
    try:
        await git("add", "--ignore-errors", *options, stdin=path_list(paths), env=env)
    except GitError as error:
        if "fatal:" in error.stderr:
            raise
        return False
    return True
