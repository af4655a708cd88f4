"""What a run changes in the checkout (the branch, the configuration), and how it is undone."""

import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from handbell.boot.paths import is_plain, lies_in
from handbell.checkout.state import FROM_STDIN, Checkout, inspect, new_stashes
from handbell.domain.plan import Branch
from handbell.git.command import GitError, path_list
from handbell.git.files import git_paths, patterns, set_block
from handbell.git.history import tracking
from handbell.runner.journal import Journal
from handbell.runner.processes import Processes
from handbell.trusted.overlay import ConfigEdit, ConfigOverlay
from handbell.trusted.revision import Difference
from handbell.work.set_aside import put_back_interrupted

_IN_THE_WAY = "handbell-in-the-way"  # in the git folder: earlier steps' files whose paths the branch needs


class Worktree:
    """Without a branch, as in agent mode, the checkout stays wherever the agent takes it."""

    def __init__(self, checkout: Checkout, branch: Branch | None, journal: Journal) -> None:
        self._found = self.baseline = checkout
        self._git = checkout.git
        self._branch = branch
        self._journal = journal
        self._overlay: ConfigOverlay | None = None
        self.set_aside_changes = False
        self.config_edits: list[ConfigEdit] = []

    def run_by(self, processes: Processes) -> "Worktree":
        confined = Worktree(self._found.run_by(processes), self._branch, self._journal)
        confined.baseline = self.baseline.run_by(processes)
        return confined

    async def enter(self) -> None:
        shutil.rmtree(self._found.git_dir / _IN_THE_WAY, ignore_errors=True)  # of a runner that died
        found, branch = asdict(self._found.for_journal()), self._branch and asdict(self._branch)
        self._journal.note("checkout", {"root": self._found.root, "found": found, "branch": branch})
        if self._branch:
            await self._switch(self._branch)
            if self._branch.start != self._found.head or self.set_aside_changes:
                self.baseline = await inspect(self._git)
            await self._exclude(self.baseline.earlier.to_exclude)

    async def apply_overlay(self, differences: Mapping[str, Difference]) -> None:
        if differences:
            self._overlay = ConfigOverlay(self._found, differences)
            await self._overlay.apply()

    async def after_command(self) -> None:
        if self._overlay:
            with suppress(GitError):  # something else stands at the path now, which the comment will name
                await self._overlay.refill()

    async def leave(self, *, keep_work: bool = False) -> None:
        """The working branch stays as a local branch, and untracked files stay where they are."""
        await self.release()
        if self._branch:
            await self._exclude(())
            try:
                if not keep_work:
                    await self._switch_back()
            finally:
                await self.baseline.earlier.put_back(self._git, await new_stashes(self.baseline))

    async def _exclude(self, paths: Sequence[str]) -> None:
        """Has git ignore earlier steps' files, so that `git add -A` and `git stash -u` pass them by."""
        if self.baseline.earlier.paths:
            [exclude] = await git_paths(self._git, "info/exclude")
            set_block(exclude, "earlier steps", patterns(paths))

    async def _switch_back(self) -> None:
        git, found, earlier = self._git, self._found, self.baseline.earlier
        if any((found.git_dir / name).exists() for name in ("rebase-merge", "rebase-apply")):
            await git.ok("rebase", "--quit")
        if earlier.paths:  # if the agent has added one of these files, the checkout would delete it
            added = filter(earlier.covers, await git.paths("diff-index", "--cached", "--name-only", found.head, "--"))
            await git("update-index", "--force-remove", "-z", "--stdin", stdin=path_list(added))
        await git("checkout", "--quiet", "--force", "--detach", found.ref or found.head, "--")
        if found.ref:
            await git("symbolic-ref", "HEAD", found.ref)
        if found.modified and (changed := await git.paths("diff-tree", "-r", "--name-only", found.head, found.tree)):
            await git("restore", f"--source={found.tree}", *FROM_STDIN, stdin=path_list(changed))
        _move_back(found.git_dir / _IN_THE_WAY, found.root)

    async def _switch(self, branch: Branch) -> None:
        git, ref = self._git, f"refs/heads/{branch.name}"
        # Plumbing, because `git checkout -B` refuses some names that the forge accepts.
        detach = ("checkout", "--quiet", "--no-overwrite-ignore", "--detach", branch.start, "--")
        if not await git.ok(*detach):
            self.set_aside_changes = True
            await git("reset", "--quiet", "--hard")  # `leave` brings the changes back
            await self._set_aside_untracked(branch.start)
            await git(*detach)
        # `git push --force-with-lease` takes its lease from the tracking ref.
        refs = {ref: branch.start} | ({tracking(branch.name): branch.tip} if branch.tip and not branch.is_own else {})
        await git(
            "update-ref", "--stdin", stdin="".join(f"update {name} {sha}\n" for name, sha in refs.items()).encode()
        )
        await git("symbolic-ref", "HEAD", ref)

    async def _set_aside_untracked(self, start: str) -> None:
        """Those that are in the way of the branch's files."""
        root = self._found.root
        tracked = {root / path for path in await self._git.paths("ls-files")}
        tracked |= {folder for path in tracked for folder in path.parents}
        for name in await self._git.paths("diff-tree", "-r", "--name-only", "--diff-filter=A", "HEAD", start):
            for path in (*(root / folder for folder in reversed(Path(name).parents)), root / name):
                is_in_the_way = path.is_symlink() or path.is_file() or (path == root / name and path.exists())
                if is_in_the_way and path not in tracked:
                    aside = self._found.git_dir / _IN_THE_WAY / path.relative_to(root)
                    aside.parent.mkdir(parents=True, exist_ok=True)
                    path.rename(aside)
                if is_in_the_way:
                    break

    async def release(self) -> None:
        """Ends the overlay. For after the agent's processes have ended."""
        git_dir = self._found.git_dir
        for lock in (*git_dir.glob("*.lock"), *git_dir.glob("refs/**/*.lock")):  # of a git that was killed
            if lies_in(lock, git_dir) and is_plain(lock):
                lock.unlink()
        put_back_interrupted(self._found)
        overlay, self._overlay = self._overlay, None
        if overlay:
            self.config_edits = await overlay.undo()


def _move_back(aside: Path, path: Path) -> None:
    """Replaces nothing, adds nothing to a git folder, and follows no link on either side."""
    if os.path.lexists(aside) and not os.path.lexists(path):
        aside.rename(path)
    elif path.name.lower() != ".git" and all(each.is_dir() and not each.is_symlink() for each in (aside, path)):
        for child in list(aside.iterdir()):
            _move_back(child, path / child.name)
        with suppress(OSError):
            aside.rmdir()
