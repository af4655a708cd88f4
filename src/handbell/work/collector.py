"""The agent's work: the commits that it made on any ref or stash, and what it left uncommitted.

It is found by comparing contents. Neither the index nor the work tree is touched.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from handbell.checkout.state import Checkout, new_stashes, snapshot_readable
from handbell.domain.errors import Problem
from handbell.domain.ledger import Edited, HookRefused
from handbell.domain.unpushed import LeftOut
from handbell.git.command import Git
from handbell.git.trees import changes, private_index, reverted, with_changes
from handbell.work.earlier_changes import without_earlier_changes
from handbell.work.new_files import sort_new_files, written_files
from handbell.work.other_work_trees import OtherWorkTree, added_work_trees

_NO_WORK = ("stash", "remotes/*", "notes/*")


@dataclass(frozen=True)
class Work:
    branch_tip: str  # of the working branch
    head: str  # the same, unless the agent ended on another branch
    head_with_edits: str  # `head`, or handbell's commit on top of it with what was uncommitted
    others: tuple[str, ...] = ()  # other branches' tips, and handbell's commits of stashes and work trees
    own_commits: frozenset[str] = frozenset()  # those that handbell made
    left_out: tuple[LeftOut, ...] = ()
    ignored: tuple[str, ...] = ()  # files that the agent made and git ignores
    failure: Exception | None = None  # why some of what was uncommitted is missing

    @property
    def newest_commits(self) -> tuple[str, ...]:
        """One for each line of work."""
        return self.head_with_edits, self.branch_tip, *self.others


@dataclass
class _Uncommitted:
    """What has been made of the uncommitted changes so far."""

    head_with_edits: str
    others: list[str] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    ignored: tuple[str, ...] = ()
    commits: set[str] = field(default_factory=set)


@dataclass(frozen=True, kw_only=True)
class Collector:
    found: Checkout  # as the agent found it
    branch: str
    edits: Sequence[Edited]
    refusals: Sequence[HookRefused]
    finished: bool
    message: str
    sign: bool

    async def collect(self) -> Work:
        """The commits are found even if nothing can be made of the files on disk."""
        git = self.found.git
        names = f"HEAD\nrefs/heads/{self.branch}\nMERGE_HEAD".encode()
        resolved, refs, stashes, work_trees = await asyncio.gather(
            git("cat-file", "--batch-check=%(objectname)", stdin=names),
            git("rev-list", "--no-walk", *(f"--exclude=refs/{name}" for name in _NO_WORK), "--glob=refs/*"),
            new_stashes(self.found),
            added_work_trees(self.found),
        )
        head, tip, merging = ("" if " " in line else line for line in resolved.splitlines())
        pointed_to = {*refs.split(), *(work_tree.head for work_tree in work_trees)}
        commits = await made_here(git, sorted(pointed_to - self.found.commits - {head, tip, ""}))
        head = head or await git("rev-parse", "--verify", "HEAD")  # which says what is wrong
        made, failure = _Uncommitted(head), None
        for part in (
            self._from_checkout(made, head, merging),
            *(self._from_stash(made, stash) for stash in stashes),
            *(self._from_work_tree(made, work_tree) for work_tree in work_trees),
        ):
            try:
                await part
            except (Problem, OSError) as error:
                failure = error
        others = await _independent(git, [*commits, *made.others], beside=[tip or head, made.head_with_edits])
        left_out = tuple(dict.fromkeys(made.left_out))
        return Work(
            tip or head, head, made.head_with_edits, others, frozenset(made.commits), left_out, made.ignored, failure
        )

    async def _from_checkout(self, made: _Uncommitted, head: str, merging: str) -> None:
        new = await sort_new_files(self.found, self.edits, finished=self.finished)
        made.left_out += new.left_out
        made.ignored = new.ignored
        if not new.is_clean:
            tree, unreadable = await snapshot_readable(self.found.git, add=new.kept, leave=new.unstaged)
            made.left_out += (LeftOut(path, "unreadable") for path in unreadable)
            made.head_with_edits = await self._commit(made, tree, head, merging)

    async def _from_stash(self, made: _Uncommitted, stash: str) -> None:
        git, parent = self.found.git, await self.found.git("rev-parse", f"{stash}^")
        third_parent = await git.find("rev-parse", "--verify", f"{stash}^3")  # which has the untracked files
        untracked = await changes(git, await git("mktree"), third_parent) if third_parent else []
        async with private_index(git, await with_changes(git, stash, untracked)) as env:
            ignored = set(await git.paths("ls-files", "--cached", "--ignored", "--exclude-standard", env=env))
        kept = [each for each in untracked if each.path not in ignored and not self.found.earlier.covers(each.path)]
        unsaved = {each.path for each in untracked}.difference(each.path for each in kept)
        made.left_out += (LeftOut(path, "ignored") for path in written_files(self.found, self.edits) if path in unsaved)
        commit = await self._commit(made, await with_changes(git, stash, kept), parent)
        if await _adds_to(git, parent, commit, made.head_with_edits):
            made.others.append(commit)

    async def _from_work_tree(self, made: _Uncommitted, work_tree: OtherWorkTree) -> None:
        """Its tracked files, and those that the agent wrote. Any other new file is only named."""
        if not work_tree.is_readable:
            if not self.finished:  # else the agent has removed it
                made.left_out.append(LeftOut(work_tree.folder, "work tree"))
            return
        git, written = self.found.git.in_work_tree(work_tree.folder), {edit.path.resolve() for edit in self.edits}
        untracked = await git.untracked()
        kept = [path for path in untracked if Path(work_tree.folder, path) in written]
        tree, unreadable = await snapshot_readable(git, add=kept)
        reasons = dict.fromkeys(sorted({*untracked} - {*kept}), "uncommitted") | dict.fromkeys(unreadable, "unreadable")
        made.left_out += (LeftOut(f"{work_tree.folder}/{path}", reason) for path, reason in reasons.items())
        # What earlier steps changed in the checkout is not in this work tree.
        clean = replace(self, found=replace(self.found, modified=frozenset()))
        if (commit := await clean._commit(made, tree, work_tree.head)) != work_tree.head:
            made.others.append(commit)

    async def _commit(self, made: _Uncommitted, tree: str, parent: str, merging: str = "") -> str:
        """handbell's commit of what the agent made of `tree`, or `parent` if that is nothing."""
        git, earlier = self.found.git, self.found.earlier
        if not (changed := await changes(git, parent, tree)):
            return parent
        refused = {entry for refusal in self.refusals for entry in refusal.files}
        contents = {sha for _, sha in refused if sha}  # a move or a copy does not change what was refused
        reasons = {
            change.path: "hook"
            for change in changed
            if (change.path, change.sha) in refused or (change.is_added and change.sha in contents)
        }
        theirs = earlier.paths - self.found.modified
        reasons |= {change.path: "earlier" for change in changed if change.is_added and change.path in theirs}
        tree, mixed = await without_earlier_changes(self.found, tree, changed)
        reasons |= dict.fromkeys(mixed, "mixed")
        tree, other_halves = await reverted(git, tree, reasons, to=parent)
        made.left_out += (LeftOut(*each) for each in (reasons | dict.fromkeys(other_halves, "renamed")).items())
        if tree == await git("rev-parse", f"{parent}^{{tree}}"):
            return parent
        parents = ("-p", parent, "-p", merging) if merging else ("-p", parent)
        signing = "--gpg-sign" if self.sign else "--no-gpg-sign"
        commit = await git("commit-tree", signing, *parents, tree, stdin=f"{self.message}\n".encode())
        made.commits.add(commit)
        return commit


async def made_here(git: Git, commits: Sequence[str]) -> list[str]:
    """Those that were committed in this checkout. The others were fetched, and may be anybody's."""
    if not commits:
        return []
    email, reflog, listed = await asyncio.gather(
        git.find("config", "user.email"),
        git.find("log", "--walk-reflogs", "--no-show-signature", "--format=%H %gs", "HEAD", "--"),
        git("log", "--no-walk", "--no-show-signature", "--format=%H %ce", "--stdin", stdin="\n".join(commits).encode()),
    )
    committed = {line.split()[0] for line in reflog.splitlines() if line.partition(" ")[2].startswith("commit")}
    committers = (line.partition(" ") for line in listed.splitlines())
    return [sha for sha, _, committer in committers if committer == email or sha in committed]


async def _adds_to(git: Git, parent: str, commit: str, other: str) -> bool:
    """False for a stash that was applied and not dropped."""
    stashed = {change.path for change in await changes(git, parent, commit)}
    return any(change.path in stashed for change in await changes(git, other, commit))


async def _independent(git: Git, commits: Sequence[str], *, beside: Sequence[str]) -> tuple[str, ...]:
    if not set(commits).difference(beside):
        return ()
    return tuple(
        commit
        for commit in (await git("merge-base", "--independent", *beside, *commits)).split()
        if commit not in beside
    )
