"""Takes back what a script does to the checkout, so that none of it passes for the agent's work.

Ignored files stay, as they are no work. git does the writing, since it is confined and handbell is not.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Collection, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from handbell.boot.paths import is_plain, lies_in
from handbell.git.command import Git, path_list
from handbell.git.trees import SUBMODULE_MODE, private_index

_PATHS_PER_COMMAND = 200


@asynccontextmanager
async def savepoint(git: Git, uncopied: Collection[str], overlaid: Collection[Path]) -> AsyncIterator[list[str]]:
    """Files, branches and tags are afterwards as they were, and the list that it yields has the restored files.

    git's index must have the files as they are on disk, but for those in `uncopied`, of which only the times are kept.
    """
    async with private_index(git) as env:
        untracked, refs, branch, head = await asyncio.gather(
            git.untracked(), _refs(git), git.find("symbolic-ref", "HEAD"), git("rev-parse", "HEAD")
        )
        times = {file: file.lstat() for path in uncopied if os.path.lexists(file := git.root / path)}
        if hidden := path_list(_files_in(overlaid, git.root)):  # git would skip these
            await git("update-index", "--force-remove", "-z", "--stdin", stdin=hidden, env=env)
            await git("update-index", "--add", "--replace", "-z", "--stdin", stdin=hidden, env=env)
        restored: list[str] = []

        async def restore() -> None:
            restored.extend(path for path in await git.paths("ls-files", "--modified", env=env) if path not in uncopied)
            if restored:
                await git("checkout-index", "--force", "-z", "--stdin", stdin=path_list(restored), env=env)
            await _remove_new_files(git, env, keep=set(untracked))
            await _restore_refs(git, refs, branch, head)
            for file, old in times.items():  # by which delivery tells whether the agent changed them
                with suppress(OSError):
                    if file.lstat().st_mtime_ns != old.st_mtime_ns and lies_in(file, git.root) and is_plain(file):
                        os.utime(file, ns=(old.st_atime_ns, old.st_mtime_ns))

        try:
            yield restored
        finally:
            await uninterrupted(restore())


async def uninterrupted(work: Awaitable[object]) -> None:
    """A cancel, even a repeated one, takes effect only when `work` has ended."""
    task, cancel = asyncio.ensure_future(work), None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancel = error
    task.result()
    if cancel:
        raise cancel


async def remove_untracked(git: Git, paths: Sequence[str], *options: str, env: dict[str, str] | None = None) -> None:
    for start in range(0, len(paths), _PATHS_PER_COMMAND):
        await git("clean", "--quiet", "--force", *options, "--", *paths[start : start + _PATHS_PER_COMMAND], env=env)


def _files_in(places: Collection[Path], root: Path) -> list[str]:
    paths = (path for place in places if not place.is_symlink() for path in (place, *place.rglob("*")))
    return [path.relative_to(root).as_posix() for path in paths if path.is_file() and lies_in(path, root)]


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


async def checked_out_submodules(git: Git) -> list[str]:
    rows = await git.paths("ls-files", "--stage") if (git.root / ".gitmodules").is_file() else []
    paths = (row.partition("\t")[2] for row in rows if row.startswith(SUBMODULE_MODE))
    return [path for path in paths if (git.root / path / ".git").exists()]
