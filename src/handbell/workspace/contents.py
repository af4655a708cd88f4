"""Whether the files on disk have changed, asked while the agent's session is open."""

import asyncio
from collections.abc import Sequence

from handbell.domain.evidence import Contents
from handbell.domain.ledger import Edited
from handbell.runner.files import digest
from handbell.workspace.checkout import Checkout, snapshot
from handbell.workspace.new_files import FILE_LIMIT, sort_new_files, written_files
from handbell.workspace.submodules import changed_submodules
from handbell.workspace.trees import changes
from handbell.workspace.work import made_here


async def has_changes(found: Checkout, edits: Sequence[Edited], branch: str) -> bool:
    """Whether the checkout holds work. With a `branch` to deliver to, a file that a command only left is none."""
    git = found.git
    new = await sort_new_files(found, edits, finished=bool(branch))
    tree = await snapshot(git, add=new.kept)
    if not await changes(git, found.tree, tree):
        return bool([each async for each in changed_submodules(found)])
    if await changes(git, "HEAD", tree) or (branch and await git("branch", "--show-current") == branch):
        return True
    return bool(await made_here(git, [await git("rev-parse", "HEAD")]))  # else it only looked at another commit


async def read_contents(found: Checkout, edits: Sequence[Edited]) -> Contents:
    """Cheap enough for every command: it writes nothing, and reads only the files that differ from the start."""
    counted, untracked = await asyncio.gather(
        found.git.paths("diff-index", "--numstat", "--no-renames", found.head, "--"),
        found.git.untracked(),
    )
    new = set(untracked) - found.untracked
    work = {row.split("\t", 2)[2] for row in counted} | (new & written_files(found, edits).keys())
    paths = work | new if len(new) <= FILE_LIMIT else work
    digests = await asyncio.to_thread(lambda: {path: digest(found.root / path) for path in paths})
    return Contents(digests, frozenset(work))
