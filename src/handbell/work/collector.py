"""The agent's work: the commits that it made on any ref, stash or work tree, and what it left uncommitted.

It is found by comparing contents. Neither the index nor the work tree is touched.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Sequence
from pathlib import Path
from typing import TypeVar

from handbell.boot.paths import read_plain
from handbell.checkout.state import Checkout, new_stashes, snapshot, snapshot_readable
from handbell.domain.errors import Problem
from handbell.domain.ledger import Edited, HookRefused
from handbell.domain.unpushed import LeftOut
from handbell.git.command import Git
from handbell.git.outgoing import RAW_LOG
from handbell.git.trees import SUBMODULE_MODE, changes, commit_tree, private_index, read_changes, reverted, with_changes
from handbell.runner.services import Services
from handbell.text.templating import render
from handbell.work.earlier_changes import without_earlier_changes
from handbell.work.new_files import NewFiles, edited_paths, sort_new_files
from handbell.work.unsaved import UnsavedWork, Work

_NO_WORK = ("--exclude=refs/stash", "--exclude=refs/remotes/*", "--exclude=refs/notes/*")
_LONGEST_PATH = 4096

T = TypeVar("T")


class Collector:
    def __init__(self, services: Services, source: UnsavedWork, *, finished: bool) -> None:
        self._services, self._source, self._finished = services, source, finished
        self._found, self._edits, self._work = source.worktree.baseline, services.ledger.all(Edited), Work()

    async def collect(self) -> Work:
        """The commits are found even if nothing can be made of the files on disk."""
        found, git, work, branch = self._found, self._found.git, self._work, self._source.branch
        records = [each for each in sorted(found.common_dir.glob("worktrees/*")) if each.name not in found.work_trees]
        names = ["HEAD", f"refs/heads/{branch.name if branch else ''}", "MERGE_HEAD"]
        names += (f"worktrees/{record.name}/HEAD^{{commit}}" for record in records)
        resolved, refs, stashes, new = await asyncio.gather(
            git("cat-file", "--batch-check=%(objectname)", stdin=os.fsencode("\n".join(names))),
            git("rev-list", "--no-walk", *_NO_WORK, "--glob=refs/*"),
            new_stashes(found),
            self._attempt(sort_new_files(found, self._edits, finished=self._finished)),
        )
        head, tip, merging, *heads = ("" if " " in line else line for line in resolved.splitlines())
        work.others = await made_here(git, sorted({*refs.split(), *heads} - found.commits - {head, tip, ""}))
        work.head = work.head_with_edits = head or await git("rev-parse", "--verify", "HEAD")  # which says why not
        work.branch_tip = tip or work.head
        if new:
            await self._attempt(self._from_checkout(new, merging))
        for stash in stashes:
            await self._attempt(self._from_stash(stash))
        for record, its_head in zip(records, heads, strict=False):
            await self._attempt(self._from_work_tree(record, its_head))
        if work.others:
            main_lines = (work.branch_tip, work.head_with_edits)
            independent = await git("merge-base", "--independent", *main_lines, *work.others)
            work.others = [commit for commit in independent.split() if commit not in main_lines]
        return work

    async def _attempt(self, part: Awaitable[T]) -> T | None:
        try:
            return await part
        except (Problem, OSError) as error:
            self._work.failure = error
            return None

    async def _from_checkout(self, new: NewFiles, merging: str) -> None:
        work = self._work
        work.left_out += new.left_out
        work.ignored = new.ignored
        if not new.is_clean:
            tree, unreadable = await snapshot_readable(self._found.git, add=new.kept, leave=new.unstaged)
            work.left_out += (LeftOut(path, "unreadable") for path in unreadable)
            work.head_with_edits = await self._commit(tree, work.head, merging)

    async def _from_stash(self, stash: str) -> None:
        git, work = self._found.git, self._work
        parent, _, *third = (await git("rev-parse", f"{stash}^@")).split()  # which has the untracked files
        untracked = await changes(git, await git("mktree"), *third) if third else []
        async with private_index(git, await with_changes(git, stash, untracked)) as env:
            ignored = set(await git.paths("ls-files", "--cached", "--ignored", "--exclude-standard", env=env))
        unsaved = {each.path for each in untracked if each.path in ignored or self._found.earlier.covers(each.path)}
        work.left_out += (LeftOut(path, "ignored") for path in edited_paths(git.root, self._edits) if path in unsaved)
        tree = await with_changes(git, stash, [each for each in untracked if each.path not in unsaved])
        commit = await self._commit(tree, parent)
        # A stash that was applied and not dropped adds nothing.
        stashed = {change.path for change in await changes(git, parent, commit)}
        if any(change.path in stashed for change in await changes(git, work.head_with_edits, commit)):
            work.others.append(commit)

    async def _from_work_tree(self, record: Path, head: str) -> None:
        """Its tracked files, and those that the agent wrote. Any other new file is only named."""
        pointer = os.fsdecode(read_plain(record / "gitdir", _LONGEST_PATH)).strip().replace("\0", "")
        folder, work = Path(os.path.normpath((record / pointer).parent)), self._work
        git = self._found.git.in_work_tree(str(folder))
        # The agent can write any path into git's record, so the folder must also point back to that record.
        answer = await git.find("rev-parse", "--absolute-git-dir", "--show-toplevel")
        if not head or [*map(Path, answer.splitlines())] != [record, folder]:
            if not self._finished:  # one in the sandbox does not survive a kill. Else the agent has removed it
                work.left_out.append(LeftOut(str(folder), "work tree"))
            return
        untracked, written = set(await git.untracked()), set(edited_paths(folder, self._edits))
        tree, unreadable = await snapshot_readable(git, add=sorted(untracked & written))
        reasons = dict.fromkeys(sorted(untracked - written), "uncommitted") | dict.fromkeys(unreadable, "unreadable")
        work.left_out += (LeftOut(f"{folder}/{path}", reason) for path, reason in reasons.items())
        if (commit := await self._commit(tree, head, has_earlier_changes=False)) != head:
            work.others.append(commit)

    async def _commit(self, tree: str, parent: str, merging: str = "", *, has_earlier_changes: bool = True) -> str:
        """handbell's commit of what the agent made of `tree`, or `parent` if that is nothing."""
        found, git, source = self._found, self._found.git, self._source
        changed = await changes(git, parent, tree)
        refused = {entry for refusal in self._services.ledger.all(HookRefused) for entry in refusal.files}
        contents = {sha for _, sha in refused if sha}  # a move or a copy does not change what was refused
        theirs, reasons, kept = found.earlier.paths - found.modified, {}, tree
        for change in changed:
            if change.is_added and change.path in theirs:
                reasons[change.path] = "earlier"
            elif (change.path, change.sha) in refused or (change.is_added and change.sha in contents):
                reasons[change.path] = "hook"
        if found.modified and has_earlier_changes:
            kept, mixed = await without_earlier_changes(found, tree, changed)
            reasons |= dict.fromkeys(mixed, "mixed")
        kept, other_halves = await reverted(git, kept, reasons, to=parent)
        self._work.left_out += (LeftOut(*each) for each in (reasons | dict.fromkeys(other_halves, "renamed")).items())
        if not (changed if kept == tree else await changes(git, parent, kept)):
            return parent
        values = {"subject": source.request.subject, "asker": source.request.mode.asker, "job": self._services.job}
        message = render("work/leftovers.txt", finished=self._finished, **values)
        parents = [parent, merging] if merging else [parent]
        commit = await commit_tree(git, kept, parents, f"{message}\n", sign=bool(source.request.inputs.ssh_signing_key))
        self._work.own_commits.add(commit)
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


async def changed_submodules(found: Checkout) -> AsyncIterator[tuple[str, str, str]]:
    """Each one's path, and its trees before and after. A move to a commit that was fetched is no change inside."""
    if not (found.root / ".gitmodules").is_file():
        return
    rows = (row.partition("\t") for row in await found.git.paths("ls-tree", "-r", found.tree))
    for path, start in ((path, entry.split()[2]) for entry, _, path in rows if entry.startswith(SUBMODULE_MODE)):
        if not (found.root / path / ".git").exists():
            continue
        git, dirty = found.git.within(path), found.submodules.get(path)
        head, untracked = await asyncio.gather(git("rev-parse", "HEAD"), git.untracked())
        if head != start and not await _is_unpushed(git, head):
            start, dirty = head, None
        new = [name for name in untracked if not name.endswith("/") and not (dirty and name in dirty.untracked)]
        before, after = dirty.tree if dirty else start, await snapshot(git, add=new)
        if await changes(git, before, after):
            yield path, before, after


async def unfetchable_pointers(git: Git, tip: str, known: Sequence[str]) -> list[str]:
    """Submodules that the commits up to `tip` point at a commit which exists in this checkout alone."""
    made = read_changes(await git.raw("log", *RAW_LOG, tip, "--not", *known, "--"))
    pointers = [each for each in made if not each.is_file and (git.root / each.path / ".git").exists()]
    return [each.path for each in pointers if each.sha and await _is_unpushed(git.within(each.path), each.sha)]


async def _is_unpushed(git: Git, commit: str) -> bool:
    return bool(await made_here(git, (await git.find("rev-list", "-1", commit, "--not", "--remotes")).split()))
