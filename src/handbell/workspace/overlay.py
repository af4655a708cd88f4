"""Puts the trusted configuration in force in the work tree, unseen by git, and takes it out again.

The swapped paths lie outside a sparse checkout meanwhile. So no commit takes them in, and no checkout, merge or
rebase replaces them or is refused because of them.
"""

import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from handbell.runner.files import replace_file
from handbell.workspace.checkout import Checkout
from handbell.workspace.git import path_list
from handbell.workspace.trusted import PLAIN, THEIR_COPIES, Blob, Difference

_OUR_BLOCK = re.compile(rb"\n# handbell\n.*?# /handbell\n", re.DOTALL)
_SPARSE_SETTINGS = (
    "[core]\n\tsparseCheckout = true\n\tsparseCheckoutCone = false\n[sparse]\n\texpectFilesOutsideOfPatterns = true\n"
)
_SKIPPED = "S"  # in `git ls-files -t`
# Claude Code loads the skills beside any file that it reads, so a copy must not be named like one.
_SKILL = re.compile(r"/skill\.md\Z", re.IGNORECASE)


class ConfigOverlay:
    def __init__(self, checkout: Checkout, differences: Mapping[str, Difference]) -> None:
        self._git = checkout.git
        self._root = checkout.root
        self._git_dir = checkout.git_dir
        self._differences = differences
        self.paths = list(differences)
        self._git_files: list[Path] = []
        self._uncommitted: dict[str, Blob] = {}  # earlier steps' files, which git could not bring back

    async def swap_in(self) -> None:
        git, index = self._git, await self._index()
        # What a sparse checkout or an earlier step has left out is not in force in the first place.
        self.paths = [path for path in self.paths if path not in index or os.path.lexists(self._root / path)]
        tracked = [path for path in self.paths if path in index]
        clean = set(tracked).difference(await git.paths("ls-files", "--modified"))
        left = (path for path in self.paths if path not in clean and self._is_reachable(path))
        self._uncommitted = {path: blob for path in left if (blob := Blob.read(self._root / path))}

        await self._hide_from_git([THEIR_COPIES, *(path for path in self.paths if path not in index)])
        await git("update-index", "--skip-worktree", "-z", "--stdin", stdin=path_list(tracked))
        for path in tracked:
            self._remove(path)
        for path in self.paths:
            difference = self._differences[path]
            if difference.trusted:
                self._put(path, difference.trusted)
            if difference.theirs:  # always as a plain file: a link of theirs could point anywhere
                self._put(_SKILL.sub(r"\g<0>.txt", f"{THEIR_COPIES}/{path}"), Blob(PLAIN, difference.theirs.data))
        self._put(f"{THEIR_COPIES}/.gitignore", Blob(PLAIN, b"*\n"))  # their .gitignore outranks our excludes

    async def swap_out(self) -> None:
        """The agent may be on another branch by now, so the index says what belongs at each path."""
        index = await self._index()
        # Where a merge has left a conflict, the file is no longer ours.
        paths = [path for path in self.paths if index.get(path, _SKIPPED) == _SKIPPED]
        edits = {path: text for path in paths if (text := self._edit(path)) is not None}
        for path in (THEIR_COPIES, *paths):
            self._remove(path)
        for file in self._git_files:
            _set_block(file, "")
        tracked = path_list(path for path in paths if path in index)
        await self._git("update-index", "--no-skip-worktree", "-z", "--stdin", stdin=tracked)
        await self._git("checkout-index", "--force", "--index", "-z", "--stdin", stdin=tracked)
        for path, blob in self._uncommitted.items():
            self._put(path, blob)
        for path, text in edits.items():
            await self._carry_over(path, text)

    async def _index(self) -> dict[str, str]:
        return {row[2:]: row[0] for row in await self._git.paths("ls-files", "-t")}

    async def _hide_from_git(self, untracked: Iterable[str]) -> None:
        names = ("info/exclude", "info/sparse-checkout", "config", "config.worktree")
        found = await self._git("rev-parse", *(word for name in names for word in ("--git-path", name)))
        exclude, patterns, *configs = self._git_files = [self._root / line for line in found.splitlines()]
        is_sparse = await self._git.find("config", "--bool", "core.sparseCheckout") == "true"
        _set_block(exclude, _patterns("", untracked))
        _set_block(patterns, ("" if is_sparse else "*\n") + _patterns("!", self.paths))
        for config in filter(Path.exists, configs):
            _set_block(config, _SPARSE_SETTINGS)

    def _edit(self, path: str) -> bytes | None:
        """What the agent made of a swapped file, if it changed it."""
        file, trusted = self._root / path, self._differences[path].trusted
        if file.is_symlink() or not file.is_file() or not self._is_reachable(path):
            return None
        text = file.read_bytes()
        return None if trusted and text == trusted.data else text

    async def _carry_over(self, path: str, edited: bytes) -> None:
        """Makes the agent's change to the trusted version a change to their version, so that it counts as work."""
        file, trusted = self._root / path, self._differences[path].trusted
        if file.is_symlink() or not file.is_file():
            self._put(path, Blob(PLAIN, edited))
            return
        with tempfile.TemporaryDirectory(dir=self._git_dir) as folder:
            before, after = Path(folder, "before"), Path(folder, "after")
            before.write_bytes(trusted.data if trusted else b"")
            after.write_bytes(edited)
            await self._git.ok("merge-file", "--union", str(file), str(before), str(after))

    def _is_reachable(self, path: str) -> bool:
        """False when a link on the way leads elsewhere."""
        parent = (self._root / path).parent
        return parent.resolve() == parent and not any(folder.is_file() for folder in (parent, *parent.parents))

    def _remove(self, path: str) -> None:
        file = self._root / path
        if not self._is_reachable(path):
            return
        if file.is_dir() and not file.is_symlink():
            shutil.rmtree(file)
        else:
            file.unlink(missing_ok=True)

    def _put(self, path: str, blob: Blob) -> None:
        if self._is_reachable(path):
            self._remove(path)
            blob.write(self._root / path)


def _patterns(prefix: str, paths: Iterable[str]) -> str:
    escaped = (re.sub(r"[][*?\\ ]", r"\\\g<0>", path).replace("\n", "?") for path in paths)
    return "".join(f"{prefix}/{path}\n" for path in escaped)


def _set_block(file: Path, lines: str) -> None:
    """Replaces handbell's own lines in one of git's files. `recover.py` knows them by the same two comments."""
    text = _OUR_BLOCK.sub(b"", file.read_bytes()) if file.is_file() else b""
    if lines:
        text += os.fsencode(f"\n# handbell\n{lines}# /handbell\n")
    if text:
        file.parent.mkdir(exist_ok=True)
        replace_file(file, text, 0o644)
    else:
        file.unlink(missing_ok=True)
