"""What a run changes in the checkout (the branch, the configuration), and how it is undone."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from handbell.domain.plan import Branch
from handbell.runner.journal import Journal
from handbell.workspace.checkout import FROM_STDIN, Checkout, inspect
from handbell.workspace.git import path_list
from handbell.workspace.overlay import ConfigOverlay
from handbell.workspace.trusted import Difference
from handbell.workspace.work import Work, collect_work


class Worktree:
    """Without a branch, as in agent mode, the checkout stays wherever the agent takes it."""

    def __init__(self, checkout: Checkout, branch: Branch | None, journal: Journal) -> None:
        self._found = self._baseline = checkout
        self._git = checkout.git
        self._branch = branch
        self._journal = journal
        self._swap: ConfigOverlay | None = None
        self.set_aside_changes = False

    async def enter(self, differences: Mapping[str, Difference]) -> None:
        if self._branch:
            self._journal.note_head(self._found.root, self._found.ref or self._found.head)
            await self._switch(self._branch)
            if self._branch.start != self._found.head:
                self._baseline = await inspect(self._git)
        if differences:
            self._swap = ConfigOverlay(self._found, differences)
            self._journal.note_swap(self._found.root)
            await self._swap.swap_in()

    async def collect(self, *, written: Iterable[Path], message: str, sign: bool) -> Work:
        """For after the agent's processes have ended."""
        await self._release()
        branch = self._branch.name if self._branch else ""
        return await collect_work(self._baseline, branch=branch, written=written, message=message, sign=sign)

    async def leave(self, *, keep_work: bool = False) -> None:
        """The working branch stays as a local branch, and untracked files stay where they are."""
        await self._release()
        if keep_work or not self._branch:
            return
        git, found = self._git, self._found
        if any((found.git_dir / name).exists() for name in ("rebase-merge", "rebase-apply")):
            await git.ok("rebase", "--quit")
        if found.untracked:  # if the agent has committed one, the checkout would delete it
            await git("update-index", "--force-remove", "-z", "--stdin", stdin=path_list(found.untracked))
        await git("checkout", "--quiet", "--force", "--detach", found.ref or found.head, "--")
        if found.ref:
            await git("symbolic-ref", "HEAD", found.ref)
        if found.modified and (changed := await git.paths("diff-tree", "-r", "--name-only", found.head, found.tree)):
            await git("restore", f"--source={found.tree}", *FROM_STDIN, stdin=path_list(changed))

    async def _switch(self, branch: Branch) -> None:
        git, ref = self._git, f"refs/heads/{branch.name}"
        # Plumbing, because `git checkout -B` refuses some names that GitHub accepts.
        detach = ("checkout", "--quiet", "--detach", branch.start, "--")
        if not await git.ok(*detach):
            self.set_aside_changes = True
            await git("reset", "--quiet", "--hard")  # `leave` brings them back
            await git(*detach)
        await git("update-ref", ref, branch.start)
        await git("symbolic-ref", "HEAD", ref)

    async def _release(self) -> None:
        git_dir = self._found.git_dir
        for lock in (*git_dir.glob("*.lock"), *git_dir.glob("refs/**/*.lock")):  # of a git that was killed
            lock.unlink()
        swap, self._swap = self._swap, None
        if swap:
            await swap.swap_out()
