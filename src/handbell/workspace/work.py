"""The agent's work: the commits that it made on any ref or stash, and what it left uncommitted.

It is found by comparing contents. Neither the index nor the work tree is touched.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from handbell.domain.ledger import Edited, HookRefused
from handbell.domain.work import LeftOut
from handbell.text.redact import Redactor
from handbell.text.secret_finder import RedactedFinder
from handbell.workspace.checkout import Checkout, snapshot
from handbell.workspace.earlier_steps import without_earlier_changes
from handbell.workspace.git import Git
from handbell.workspace.new_files import sort_new_files
from handbell.workspace.outgoing import scan
from handbell.workspace.trees import changes, reverted, with_changes


@dataclass(frozen=True)
class Work:
    tip: str  # of the working branch
    head: str  # the same, unless the agent ended on another branch
    top: str  # `head`, or a commit of handbell's on top of it that holds what was uncommitted
    others: tuple[str, ...] = ()  # the ends of other branches, and a commit of handbell's for each stash
    left_out: tuple[LeftOut, ...] = ()
    ignored: tuple[str, ...] = ()  # files that the agent made and git ignores

    @property
    def ends(self) -> tuple[str, ...]:
        return self.top, self.tip, *self.others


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
        git = self.found.git
        names = f"HEAD\nrefs/heads/{self.branch}\nMERGE_HEAD".encode()
        resolved, new, (stashes, ends) = await asyncio.gather(
            git("cat-file", "--batch-check=%(objectname)", stdin=names),
            sort_new_files(self.found, self.edits, finished=self.finished),
            self._new_ends(),
        )
        head, tip, merging = ("" if " " in line else line for line in resolved.splitlines())
        ends = await made_here(git, [end for end in ends if end not in (head, tip)])
        head = head or await git("rev-parse", "--verify", "HEAD")  # which says what is wrong
        top, left_out = head, list[LeftOut]()
        if not new.is_clean:
            top, left_out = await self._commit(await snapshot(git, add=new.kept, leave=new.unstaged), head, merging)
        for stash in stashes:
            parent = await git("rev-parse", f"{stash}^")
            saved, more = await self._commit(await _stashed_tree(git, stash), parent)
            left_out += more
            if await _adds_to(git, parent, saved, top):
                ends.append(saved)
        others = await _independent(git, ends, beside=[tip or head, top])
        return Work(tip or head, head, top, others, tuple(dict.fromkeys((*new.left_out, *left_out))), new.ignored)

    async def _commit(self, tree: str, head: str, merging: str = "") -> tuple[str, list[LeftOut]]:
        """handbell's commit of what the agent made of `tree`, or `head` if that is nothing."""
        git = self.found.git
        if not (made := await changes(git, head, tree)):
            return head, []
        refused = {entry for refusal in self.refusals for entry in refusal.files}
        contents = {sha for _, sha in refused if sha}  # a move or a copy does not change what was refused
        left_out = [
            LeftOut(change.path, "hook")
            for change in made
            if (change.path, change.sha) in refused or (change.is_added and change.sha in contents)
        ]
        tree, mixed = await without_earlier_changes(self.found, head, tree, made)
        left_out += mixed
        left_out += [LeftOut(path, "token") for path in await _gain_a_token(git, head, tree)]
        tree, other_halves = await reverted(git, tree, [each.path for each in left_out], to=head)
        left_out += [LeftOut(path, "renamed") for path in other_halves]
        if tree == await git("rev-parse", f"{head}^{{tree}}"):
            return head, left_out
        parents = ("-p", head, "-p", merging) if merging else ("-p", head)
        signing = "--gpg-sign" if self.sign else "--no-gpg-sign"
        return await git("commit-tree", signing, *parents, tree, stdin=f"{self.message}\n".encode()), left_out

    async def _new_ends(self) -> tuple[list[str], list[str]]:
        """The new stashes, and the commits that other refs have come to point to."""
        git, before = self.found.git, self.found.commits
        listed, stashed = await asyncio.gather(
            git(
                "rev-list",
                "--no-walk",
                "--exclude=refs/stash",
                "--exclude=refs/remotes/*",
                "--exclude=refs/notes/*",
                "--glob=refs/*",
            ),
            git.find("rev-list", "--walk-reflogs", "refs/stash"),
        )
        ends = [end for end in listed.split() if end not in before]
        return [stash for stash in stashed.split() if stash not in before], ends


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


async def _stashed_tree(git: Git, stash: str) -> str:
    """With the untracked files, which a stash keeps in a third parent."""
    untracked = await git.find("rev-parse", "--verify", f"{stash}^3")
    empty = await git("mktree")
    return await with_changes(git, stash, await changes(git, empty, untracked) if untracked else [])


async def _adds_to(git: Git, parent: str, commit: str, top: str) -> bool:
    """False for a stash that was applied and not dropped."""
    stashed = {change.path for change in await changes(git, parent, commit)}
    return any(change.path in stashed for change in await changes(git, top, commit))


async def _independent(git: Git, ends: Sequence[str], *, beside: Sequence[str]) -> tuple[str, ...]:
    if not set(ends).difference(beside):
        return ()
    return tuple(end for end in (await git("merge-base", "--independent", *beside, *ends)).split() if end not in beside)


async def _gain_a_token(git: Git, head: str, tree: str) -> list[str]:
    """Files in which something shaped like a token is new. One that was only moved is published already."""
    made, finder = await changes(git, head, tree), RedactedFinder(Redactor())
    found = (await scan(git, finder, {change.sha for change in made if change.sha})).secrets
    before = (await scan(git, finder, {change.old_sha for change in made if found and change.was_file})).secrets
    known = frozenset[str]().union(*before.values())
    return [change.path for change in made if change.sha in found and found[change.sha] - known]
