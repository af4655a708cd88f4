"""Puts the trusted configuration in force in the work tree, unseen by git, and takes it out again."""

import os
import re
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from handbell.workspace.checkout import Checkout
from handbell.workspace.git import path_list
from handbell.workspace.trusted import THEIR_COPIES, Blob, Difference

_OUR_EXCLUDES = re.compile(rb"\n# handbell\n.*?# /handbell\n", re.DOTALL)


class Swap:
    def __init__(self, checkout: Checkout, differences: Mapping[str, Difference]) -> None:
        self._git = checkout.git
        self._root = checkout.root
        self._git_dir = checkout.git_dir
        # What a sparse checkout leaves out is not in force in the first place.
        self._differences = {
            path: difference
            for path, difference in differences.items()
            if not difference.theirs or os.path.lexists(self._root / path)
        }
        self.paths = list(self._differences)

    async def swap_in(self) -> None:
        tracked = [path for path, difference in self._differences.items() if difference.theirs]
        self._exclude([THEIR_COPIES, *(path for path in self.paths if path not in tracked)])
        await self._git("update-index", "--skip-worktree", "-z", "--stdin", stdin=path_list(tracked))
        for path in tracked:
            self._remove(path)
        for path, difference in self._differences.items():
            if difference.trusted and self._is_reachable(path):
                self._remove(path)
                difference.trusted.write(self._root / path)
            if difference.theirs:  # always as a plain file: a link of theirs could point anywhere
                Blob("100644", difference.theirs.data).write(self._root / THEIR_COPIES / path)

    async def swap_out(self) -> None:
        """The agent may be on another branch by now, so the index says what belongs at each path."""
        edits = {path: text for path in self.paths if (text := self._edit(path)) is not None}
        for path in (THEIR_COPIES, *self.paths):
            self._remove(path)
        self._exclude([])
        index = set(await self._git.paths("ls-files"))
        tracked = path_list([path for path in self.paths if path in index])
        await self._git("update-index", "--no-skip-worktree", "-z", "--stdin", stdin=tracked)
        await self._git("checkout-index", "--force", "--index", "-z", "--stdin", stdin=tracked)
        for path, text in edits.items():
            await self._carry_over(path, text)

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
            self._remove(path)
            Blob("100644", edited).write(file)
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

    def _exclude(self, paths: list[str]) -> None:
        file = self._git_dir / "info" / "exclude"
        text = _OUR_EXCLUDES.sub(b"", file.read_bytes()) if file.is_file() else b""
        if paths:
            patterns = "".join("/" + re.sub(r"[][*?\\ ]", r"\\\g<0>", path) + "\n" for path in paths)
            text += os.fsencode(f"\n# handbell\n{patterns}# /handbell\n")
        self._remove(os.path.relpath(file, self._root))
        Blob("100644", text).write(file)
