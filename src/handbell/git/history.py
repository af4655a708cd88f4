"""Fetching as much history as a run needs, and reading changes from it."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from handbell.boot.prefetch import DEPTH, FETCH, Prefetch
from handbell.domain.plan import FileChange
from handbell.git.command import Git, GitError

CONFLICT_LIMIT = 500
_CONFLICT = "^(<<<<<<<|>>>>>>>) "
_DEEPER = ("--deepen=200", "--deepen=2000", "--unshallow")
_PREFIXES = ("--src-prefix=a/", "--dst-prefix=b/")
PLAIN_DIFF = ("diff", "--no-ext-diff", "--no-textconv", "--no-color", "--submodule=short", *_PREFIXES)
_FILE_START = re.compile(rb"^(?=diff --git )", re.MULTILINE)


def tracking(branch: str) -> str:
    return f"refs/remotes/origin/{branch}"


@dataclass
class History:
    git: Git
    remote: str  # `origin`, or the job's repository by its address when the checkout is of a fork
    is_shallow: bool
    prefetch: Prefetch | None = None

    async def fetch(self, *, branches: Sequence[str] = (), commits: Sequence[str] = (), ahead: int = 0) -> None:
        """A full clone stays full, and a shallow one is asked for more than it has, so it is never cut."""
        if await self._was_prefetched(branches, commits) and ahead < DEPTH:
            return
        depth = []
        if self.is_shallow:
            present = int(await self.git("rev-list", "--count", "--all"))
            depth = [f"--depth={present + ahead + DEPTH}"]
        await self._fetch(depth, branches, commits)

    async def _was_prefetched(self, branches: Sequence[str], commits: Sequence[str]) -> bool:
        """Only the run's first fetch can have been."""
        prefetch, self.prefetch = self.prefetch, None
        if prefetch is None or not await asyncio.to_thread(prefetch.wait):
            return False
        is_same = prefetch.root == self.git.root and list(branches) == [prefetch.branch]
        return is_same and (not commits or await self.git.ok("rev-list", "--no-walk", "--quiet", *commits, "--"))

    async def fetch_tip(self, branch: str, *others: str) -> str:
        """Nothing if the forge has no such branch."""
        try:
            await self.fetch(branches=[branch, *others])
        except GitError as error:
            if "couldn't find remote ref" in error.stderr:
                return ""
            raise
        return await self.tip(branch)

    async def tip(self, branch: str) -> str:
        return await self.git("rev-parse", "--verify", tracking(branch))

    async def merge_base(self, branch: str, commit: str) -> str:
        """Empty when the two have nothing in common."""
        deeper = iter(_DEEPER if self.is_shallow else ())
        ends = (tracking(branch), commit)
        while not (found := await self.git.find("merge-base", *ends)) or await self._is_cut_after(found, ends):
            option = next(deeper, None)
            if not option or await self.git("rev-parse", "--is-shallow-repository") == "false":
                break
            await self._fetch([option], [branch], [commit])
        return found

    async def _is_cut_after(self, base: str, ends: Sequence[str]) -> bool:
        """A merge can be a short way to an old commit, while the true merge base lies beyond the clone's edge."""
        edges = self.is_shallow and await self.git("rev-list", "--timestamp", "--max-parents=0", *ends, f"^{base}")
        if not edges:
            return False
        made = await self.git("rev-list", "--timestamp", "-1", base)
        return any(int(edge.split()[0]) >= int(made.split()[0]) for edge in edges.splitlines())

    async def contains(self, commit: str, ancestor: str) -> bool:
        return commit == ancestor or await self.git.ok("merge-base", "--is-ancestor", ancestor, commit)

    async def changes(self, old: str, new: str) -> tuple[FileChange, ...]:
        rows = (row.split("\t", 2) for row in await self.git.paths("diff", "--numstat", "--no-renames", old, new))
        return tuple(FileChange(path, _count(added), _count(removed)) for added, removed, path in rows)

    async def changes_since(self, old: str, new: str, *, base: str) -> tuple[FileChange, ...]:
        """Between two versions of a pull request, without the files that only a rebase or merge of `base` changed."""
        if not await self.git.ok("cat-file", "-e", old):
            await self.fetch(commits=[old])
        own: set[str] = set()
        for head in (old, new):
            own.update(change.path for change in await self.changes(await self.merge_base(base, head), head))
        return tuple(change for change in await self.changes(old, new) if change.path in own)

    async def new_conflicts(self, old: str, new: str) -> list[str]:
        """The files that have conflict markers at `new`, and had none at `old`."""
        touched = await self.git.paths("diff-tree", "-r", "--name-only", f"-G{_CONFLICT}", old, new)

        async def marked(commit: str) -> set[str]:
            listed = await self.git.find("grep", "-zlE", _CONFLICT, commit, "--", *touched[:CONFLICT_LIMIT])
            return {name.partition(":")[2] for name in listed.split("\0") if name}

        return sorted(await marked(new) - await marked(old)) if touched else []

    async def diff(self, old: str, new: str) -> str:
        output = await self.git.raw(*PLAIN_DIFF, "--find-renames", "--unified=3", old, new, "--")
        return output.decode(errors="replace")

    async def _fetch(self, options: Sequence[str], branches: Sequence[str], commits: Sequence[str]) -> None:
        refspecs = [f"+refs/heads/{branch}:{tracking(branch)}" for branch in dict.fromkeys(branches)]
        if commits:  # git does not deepen a branch that is up to date, unless it is also named without a destination
            refspecs += [f"refs/heads/{branch}" for branch in branches if not branch.endswith("*")]
        await self.git.remote(*FETCH, *options, self.remote, *refspecs, *commits)


async def diff_by_file(git: Git, *arguments: str) -> list[list[bytes]]:
    """Each file's sections. A file that became a link, or the reverse, has two."""
    sections = _FILE_START.split(await git.raw(*PLAIN_DIFF, "--unified=3", "--ignore-submodules=none", *arguments))[1:]
    return [list(same) for _, same in groupby(sections, key=lambda section: section.partition(b"\n")[0])]


def _count(column: str) -> int | None:
    return int(column) if column.isdigit() else None
