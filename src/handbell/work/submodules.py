"""What the agent did inside submodules. No branch of the repository around them can hold it."""

import asyncio
from collections.abc import AsyncIterator, Sequence

from handbell.checkout.state import Checkout, snapshot
from handbell.git.command import Git
from handbell.git.trees import SUBMODULE_MODE, changes
from handbell.work.collector import made_here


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
    fields = await git.paths("log", "--raw", "--no-abbrev", "--no-renames", "--format=", tip, "--not", *known, "--")
    pointers = [
        (path, summary.split()[3])
        for summary, path in zip(fields[::2], fields[1::2], strict=True)
        if summary.split()[1] == SUBMODULE_MODE and (git.root / path / ".git").exists()
    ]
    return [path for path, commit in pointers if await _is_unpushed(git.within(path), commit)]


async def _is_unpushed(git: Git, commit: str) -> bool:
    return bool(await made_here(git, (await git.find("rev-list", "-1", commit, "--not", "--remotes")).split()))
