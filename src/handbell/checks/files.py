"""Shows a check the files of one tree, in the checkout itself, and afterwards puts everything back as it was."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path, PurePosixPath

from handbell.checkout.state import FROM_STDIN, Checkout, CheckoutState, read_status
from handbell.domain.errors import Problem
from handbell.git.command import Git, path_list
from handbell.git.trees import SUBMODULE_MODE, Change, changes, private_index
from handbell.work.collector import changed_submodules, made_here
from handbell.work.savepoint import FOLDER, Savepoint, is_inside, remove_untracked, touch, uninterrupted

# Of the new files, git gets a copy of this many, of this size at most. More is an installed dependency or a build.
COPIED_FILES, COPIED_BYTES = 1000, 10 << 20
_PACKAGE_FOLDERS = ("node_modules", "site-packages", "vendor")
# The endings of sources, and of what compilers make of them under the same name and leave when the source goes.
_COMPILED = {
    (".ts", ".tsx", ".mts", ".cts", ".js", ".jsx", ".mjs", ".cjs"): (".js", ".jsx", ".mjs", ".cjs", ".d.ts"),
    (".java", ".kt", ".scala", ".groovy"): (".class",),
    (".c", ".cc", ".cpp", ".pyx"): (".o", ".obj", ".so"),
}


@dataclass(frozen=True)
class Files:
    """What is on disk, but for ignored files and earlier steps' untracked ones."""

    git: Git
    tree: str
    changed: Sequence[str]  # those that git's own index may have otherwise
    uncopied: Collection[str]  # not in `tree`: too many, too large or unreadable
    unreadable: Sequence[str]  # those of them that git tracks, and that `tree` has as the index does
    submodules: Mapping[str, "Files"]

    @property
    def is_all_in_tree(self) -> bool:
        return not self.uncopied and self.submodules.keys().isdisjoint(self.changed)


async def read_files(git: Git, found: CheckoutState | None) -> Files:
    status = await read_status(git)
    new = {line[3:] for line in status if line.startswith("??") and not (found and found.earlier.covers(line[3:]))}
    small = [path for path in new if _is_small(git.root / path)]
    wanted = [line[3:] for line in status if line[1] not in "? "]  # first, since a folder may have replaced one
    wanted += sorted(small, key=lambda path: (path.count("/"), path))[:COPIED_FILES]
    unreadable = {path for path in wanted if (git.root / path).exists() and not os.access(git.root / path, os.R_OK)}
    changed = [path for path in wanted if path not in unreadable]
    async with private_index(git) as env:
        await _add(git, changed, env)
        tree = await git("write-tree", env=env)
    rows = await git.paths("ls-files", "--stage") if (git.root / ".gitmodules").is_file() else []
    submodules = {
        path: await read_files(git.within(path), found.submodules.get(path) if found else None)
        for path in (row.partition("\t")[2] for row in rows if row.startswith(SUBMODULE_MODE))
        if (git.root / path / ".git").exists()
    }
    uncopied = {path.rstrip("/") for path in {*new, *unreadable}.difference(changed)}
    return Files(git, tree, changed, uncopied, sorted(unreadable - new), submodules)


@dataclass
class Traces:
    """The files that a check changed. The lists are complete when it has ended."""

    restored: list[str] = field(default_factory=list)
    lost: list[str] = field(default_factory=list)


@dataclass
class Switcher:
    found: Checkout  # as the agent found it
    overlaid: Collection[Path] = ()  # the trusted configuration, which stays in force
    _numbers: Iterator[int] = field(default_factory=count)
    _last_shown: tuple[str, float] | None = None  # the tree that the last check left on disk, and when

    @asynccontextmanager
    async def showing(self, files: Files, tree: str, head: str, traces: Traces) -> AsyncIterator[None]:
        """Without a `tree` the files stay as they are, and without a `head` so does HEAD."""
        await self._touch_quick_edits(files)
        try:
            async with AsyncExitStack() as stack:
                await self._show(files, tree, self.found, stack, traces)
                if head and head != await files.git("rev-parse", "HEAD"):
                    await files.git("update-ref", "--no-deref", "HEAD", head)
                yield
        finally:
            self._last_shown = files.tree, time.time()

    async def _show(
        self, files: Files, tree: str, found: CheckoutState | None, stack: AsyncExitStack, traces: Traces
    ) -> None:
        git = files.git
        git_dir = Path(await git("rev-parse", "--absolute-git-dir"))
        if not is_inside(git_dir, self.found):
            raise Problem(f"{git.root} has its repository outside the checkout, so it cannot be checked.")
        wanted = [each for each in await changes(git, files.tree, tree or files.tree) if self._is_switched(git, each)]
        for path, inner in files.submodules.items():
            is_switched = tree and not (found and path in found.modified)
            commit = await git.find("rev-parse", "--verify", f"{tree}:{path}") if is_switched else ""
            commit = commit and await inner.git.find("rev-parse", "--verify", f"{commit}^{{tree}}")
            await self._show(inner, commit, found.submodules.get(path) if found else None, stack, traces)

        shown = [each.path for each in wanted if each.sha]
        absent = [each.path for each in wanted if not each.sha and not (found and found.earlier.covers(each.path))]
        if tree:
            shown += set(files.unreadable).difference(absent, shown)
            absent += await _built_from(git, absent, since=self.found.time)
        held = sorted(path for path in {*shown, *absent, *files.uncopied} if os.path.lexists(git.root / path))
        staying = {} if tree else {path: _modified(git.root / path) for path in files.uncopied}
        point = Savepoint(self.found.git_dir / f"{FOLDER}{next(self._numbers)}", git, git_dir, held, shown)

        async def put_back(since: float) -> None:
            try:
                traces.restored += await point.undo_check()
                await remove_untracked(git, await _built_from(git, set(shown).difference(held), since=since), "-x")
                await _next_second(git.root, shown)
            finally:
                point.put_back()
            traces.lost += sorted(path for path, before in staying.items() if _modified(git.root / path) != before)

        await _next_second(git.root, shown)
        stack.push_async_callback(lambda since: uninterrupted(put_back(since)), time.time())
        point.begin()
        await _add(git, files.changed)  # so that a check which asks git for the files gets the same ones
        point.hold(leave=staying)
        if wanted:
            await git("reset", "--quiet", tree, *FROM_STDIN, stdin=path_list(each.path for each in wanted))
        if shown:
            await git("checkout-index", "--force", "--index", "-z", "--stdin", stdin=path_list(shown))
        await point.record({*(found.untracked if found else ()), *staying}, self.overlaid)

    async def _touch_quick_edits(self, files: Files) -> None:
        """A file that has changed since the last check must look newer than all that check has built."""
        if self._last_shown:
            (tree, when), root = self._last_shown, files.git.root
            edited = [each.path for each in await changes(files.git, tree, files.tree) if each.sha and each.is_file]
            if stale := [path for path in edited if int(_modified(root / path)) <= when]:
                await asyncio.sleep(int(when) + 1.02 - time.time())
                for path in stale:
                    touch(root / path)

    def _is_switched(self, git: Git, change: Change) -> bool:
        is_overlaid = any((git.root / change.path).is_relative_to(place) for place in self.overlaid)
        return change.is_file and (change.was_file or change.is_added) and not is_overlaid


async def has_changes(found: Checkout) -> bool:
    """Whether the checkout holds work, in agent mode, where a file that a command left counts too."""
    git, files = found.git, await read_files(found.git, found)
    if not await changes(git, found.tree, files.tree):
        return bool(files.uncopied or [each async for each in changed_submodules(found)])
    # The agent may only have looked at another commit.
    return bool(await changes(git, "HEAD", files.tree) or await made_here(git, [await git("rev-parse", "HEAD")]))


async def has_built(git: Git, *, since: float) -> bool:
    """Whether ignored files were written that may be used as they are. A cache notices a changed source by itself."""
    return any("cache" not in path.lower() and ".coverage" not in path for path in await _ignored_files(git, since))


async def _built_from(git: Git, sources: Iterable[str], *, since: float) -> list[str]:
    """Ignored files such as `dist/lexer.js` for `lexer.ts`, by which a test would run code that is not there."""
    outputs = {_stem(path): made for path in sources for kinds, made in _COMPILED.items() if path.endswith(kinds)}
    ignored = await _ignored_files(git, since) if outputs else []
    return [path for path in ignored if path.endswith(outputs.get(_stem(path), ()))]


async def _ignored_files(git: Git, since: float) -> list[str]:
    skipped = [f":(exclude,glob)**/{folder}/**" for folder in _PACKAGE_FOLDERS]
    ignored = await git.untracked("--ignored", "--", *skipped, env={"GIT_LITERAL_PATHSPECS": "0"})
    return [path for path in ignored if _modified(git.root / path) >= since]


async def _add(git: Git, paths: Sequence[str], env: Mapping[str, str] | None = None) -> None:
    if paths:
        await git("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=path_list(paths), env=env)


def _is_small(path: Path) -> bool:
    return path.is_symlink() or (path.is_file() and path.stat().st_size <= COPIED_BYTES)


def _stem(path: str) -> str:
    return PurePosixPath(path).name.partition(".")[0]


async def _next_second(root: Path, paths: Iterable[str]) -> None:
    """Waits until new files at these paths will differ in their times. Python's cache compares only whole seconds."""
    newest = max((int(_modified(root / path)) for path in paths), default=0)
    await asyncio.sleep(min(newest + 1.02 - time.time(), 1.02))  # files are stamped by a clock that lags a little


def _modified(path: Path) -> float:
    return path.lstat().st_mtime if os.path.lexists(path) else 0
