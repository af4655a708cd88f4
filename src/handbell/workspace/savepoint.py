"""Takes back what a script does to the checkout, so that none of it passes for the agent's work.

Ignored files stay, as they are no work. git does the writing, since it is confined and handbell is not.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from handbell.boot.paths import is_plain, lies_in
from handbell.workspace.git import Git, path_list
from handbell.workspace.trees import SUBMODULE_MODE, private_index

_PATHS_PER_COMMAND = 200


@dataclass
class Savepoint:
    tree: str  # the files on disk, but for the untracked ones of earlier steps
    restored: list[str] = field(default_factory=list)  # those of them that the script changed


@asynccontextmanager
async def savepoint(
    git: Git, earlier: Collection[str] = (), overlaid: Collection[Path] = ()
) -> AsyncIterator[Savepoint]:
    """Files, index, branches and tags are afterwards as they were. The untracked files in `earlier` are not copied."""
    async with AsyncExitStack() as stack:
        spare_index = Path((await stack.enter_async_context(private_index(git)))["GIT_INDEX_FILE"])
        env = await stack.enter_async_context(private_index(git))
        untracked, refs, branch, head = await asyncio.gather(
            git.untracked(), _refs(git), git.find("symbolic-ref", "HEAD"), git("rev-parse", "HEAD")
        )
        copied = [path for path in untracked if path not in earlier and not path.endswith("/")]
        times = {git.root / path: (git.root / path).lstat() for path in untracked if path in earlier}
        await git("add", "--update", env=env)
        await _add(git, env, copied)
        saved = Savepoint(await git("write-tree", env=env))
        if hidden := _files_in(overlaid, git.root):  # git would skip these
            await git("update-index", "--force-remove", "-z", "--stdin", stdin=path_list(hidden), env=env)
            await _add(git, env, hidden)
        for path in await _submodules(git):
            await stack.enter_async_context(savepoint(git.within(path)))

        async def restore() -> None:
            saved.restored = await git.paths("ls-files", "--modified", env=env)
            if saved.restored:
                await git("checkout-index", "--force", "-z", "--stdin", stdin=path_list(saved.restored), env=env)
            await _remove_new_files(git, env, keep=set(untracked))
            spare_index.replace(spare_index.parent.with_name(spare_index.name))
            await _restore_refs(git, refs, branch, head)
            for file, old in times.items():  # by which delivery tells whether the agent changed them
                with suppress(OSError):
                    if file.lstat().st_mtime_ns != old.st_mtime_ns and lies_in(file, git.root) and is_plain(file):
                        os.utime(file, ns=(old.st_atime_ns, old.st_mtime_ns))

        try:
            yield saved
        finally:
            restoring = asyncio.create_task(restore())
            try:
                await asyncio.shield(restoring)
            finally:  # also if the run is cancelled just now
                await restoring


async def remove_untracked(git: Git, paths: Sequence[str], *options: str, env: dict[str, str] | None = None) -> None:
    for start in range(0, len(paths), _PATHS_PER_COMMAND):
        await git("clean", "--quiet", "--force", *options, "--", *paths[start : start + _PATHS_PER_COMMAND], env=env)


def _files_in(places: Collection[Path], root: Path) -> list[str]:
    paths = (path for place in places if not place.is_symlink() for path in (place, *place.rglob("*")))
    return [path.relative_to(root).as_posix() for path in paths if path.is_file() and lies_in(path, root)]


async def _add(git: Git, env: dict[str, str], paths: Collection[str]) -> None:
    await git("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=path_list(paths), env=env)


async def _remove_new_files(git: Git, env: dict[str, str], keep: Collection[str]) -> None:
    new = [path for path in await git.untracked(env=env) if path not in keep]
    await remove_untracked(git, new, "--force", env=env)
    if any(Path(path).name == ".gitignore" for path in new):  # what it hid shows now
        await _remove_new_files(git, env, {*keep, *new})


async def _refs(git: Git) -> dict[str, str]:
    listed = await git("for-each-ref", "--format=%(refname) %(objectname)", "refs/heads", "refs/tags")
    return dict(row.split() for row in listed.splitlines())


async def _restore_refs(git: Git, refs: dict[str, str], branch: str, head: str) -> None:
    now = await _refs(git)
    orders = [f"delete {ref}\n" for ref in now.keys() - refs.keys()]
    orders += [f"update {ref} {sha}\n" for ref, sha in refs.items() - now.items()]
    if orders:
        await git("update-ref", "--stdin", stdin="".join(orders).encode())
    await (git("symbolic-ref", "HEAD", branch) if branch else git("update-ref", "--no-deref", "HEAD", head))


async def _submodules(git: Git) -> list[str]:
    """Those that are checked out."""
    rows = await git.paths("ls-files", "--stage") if (git.root / ".gitmodules").is_file() else []
    paths = (row.partition("\t")[2] for row in rows if row.startswith(SUBMODULE_MODE))
    return [path for path in paths if (git.root / path / ".git").exists()]
