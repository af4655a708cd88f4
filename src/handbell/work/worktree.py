"""What a run changes in the checkout (the branch, the configuration), and how it is undone."""

import os
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from handbell.boot.paths import is_plain, lies_in
from handbell.checkout.state import FROM_STDIN, Checkout, after_switch
from handbell.domain.earlier_files import EarlierFiles
from handbell.domain.plan import Branch
from handbell.git.command import GitError, path_list
from handbell.git.files import patterns, set_block
from handbell.git.history import tracking
from handbell.runner.journal import Journal
from handbell.runner.processes import Processes
from handbell.trusted.overlay import ConfigEdit, ConfigOverlay
from handbell.trusted.revision import Difference
from handbell.work.backup import Backup, make_backup
from handbell.work.savepoint import put_back_interrupted

BACKUP_FOLDER = "earlier-files"  # in the job's hidden folder
MOST_PATTERNS = 2000  # git compares every path with every pattern


class Worktree:
    """Without a branch, as in agent mode, the checkout stays wherever the agent takes it."""

    def __init__(self, checkout: Checkout, branch: Branch | None, journal: Journal) -> None:
        self._found = self.baseline = checkout
        self._git = checkout.git
        self._branch = branch
        self._journal = journal
        self._overlay: ConfigOverlay | None = None
        self.backup = Backup()
        self.set_aside_changes = False
        self.config_edits: list[ConfigEdit] = []

    def run_by(self, processes: Processes) -> "Worktree":
        confined = Worktree(self._found.run_by(processes), self._branch, self._journal)
        confined.baseline, confined.backup = self.baseline.run_by(processes), self.backup
        return confined

    async def enter(self, hidden: Path) -> None:
        git, found, branch = self._git, self._found, self._branch
        noted = {"root": found.root, "found": asdict(found.for_journal()), "branch": branch and asdict(branch)}
        self._journal.note("checkout", noted)
        start, in_the_way = branch.start if branch else found.head, set[str]()
        # Plumbing, because `git checkout -B` refuses some names that the forge accepts.
        detach = ("--quiet", "--detach", start, "--")
        if start != found.head and not await git.ok("checkout", "--no-overwrite-ignore", *detach):
            self.set_aside_changes = True  # `leave` brings them back
            added = await git.paths("diff-tree", "-r", "--name-only", "--diff-filter=A", "HEAD", start)
            in_the_way = _in_the_way(found, set(added))
        self.backup = await make_backup(hidden / BACKUP_FOLDER, found, in_the_way)
        if self.set_aside_changes:
            await git("checkout", "--force", *detach)
        if branch:
            await self._name_branch(branch)
            if start != found.head:
                self.baseline = await after_switch(found, start)
            self._exclude(sorted(self.baseline.earlier.paths, key=lambda path: path.rstrip("/").count("/")))

    @property
    def unpublishable(self) -> EarlierFiles:
        """In agent mode, committing what earlier steps made may be the very task."""
        paths, backup = self.baseline.earlier.paths - self.backup.whole, self.backup
        return EarlierFiles(paths, backup.blobs, backup.unique) if self._branch else EarlierFiles()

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
        try:
            if self._branch:
                self._exclude(())
                if not keep_work:
                    await self._switch_back()
        finally:
            await self.backup.put_back(self._found, only_stashed=not self._branch)

    def _exclude(self, paths: Sequence[str]) -> None:
        """Has git ignore earlier steps' files, so that `git add -A` and `git stash -u` pass them by."""
        if self.baseline.earlier.paths:
            set_block(self._found.common_dir / "info/exclude", "earlier steps", patterns(paths[:MOST_PATTERNS]))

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

    async def _name_branch(self, branch: Branch) -> None:
        git, ref = self._git, f"refs/heads/{branch.name}"
        # `git push --force-with-lease` takes its lease from the tracking ref.
        refs = {ref: branch.start} | ({tracking(branch.name): branch.tip} if branch.tip and not branch.is_own else {})
        orders = "".join(f"update {name} {sha}\n" for name, sha in refs.items())
        await git("update-ref", "--stdin", stdin=orders.encode())
        await git("symbolic-ref", "HEAD", ref)

    async def release(self) -> None:
        """Ends the overlay. For after the agent's processes have ended."""
        git_dir = self._found.git_dir
        for lock in (*git_dir.glob("*.lock"), *git_dir.glob("refs/**/*.lock")):  # of a git that was killed
            if lies_in(lock, git_dir) and is_plain(lock):
                lock.unlink()
        await put_back_interrupted(self._found)
        overlay, self._overlay = self._overlay, None
        if overlay:
            self.config_edits = await overlay.undo()


def _in_the_way(found: Checkout, added: Set[str]) -> set[str]:
    """The files and folders of earlier steps that git would destroy to make room for the `added` files."""
    root, earlier = found.root, found.earlier
    folders = {folder.as_posix() for path in added for folder in Path(path).parents}
    files = {path for path in folders if (root / path).is_symlink() or (root / path).is_file()}
    taken = {path for path in added | files if os.path.lexists(root / path) and earlier.covers(path)}
    below = (path for path in earlier.paths if any(folder.as_posix() in added for folder in Path(path, "x").parents))
    return taken | {path.rstrip("/") for path in below}
