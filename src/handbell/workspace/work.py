"""The agent's work: its commits, and what it left uncommitted."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from handbell.workspace.checkout import Checkout, snapshot


@dataclass(frozen=True)
class Work:
    tip: str  # of the working branch
    head: str  # the same, unless the agent ended on another branch
    top: str  # `head`, or a commit on top of it that holds the leftovers


async def collect_work(checkout: Checkout, *, branch: str, written: Iterable[Path], message: str, sign: bool) -> Work:
    """Leftovers are changes to tracked files, and new files that the agent wrote with its editing tools.

    What earlier steps left and what commands dropped is neither. The index and the work tree are not touched.
    """
    git = checkout.git
    position, tip, merging, new = await asyncio.gather(
        git("rev-parse", "HEAD", "HEAD^{tree}"),
        git.find("rev-parse", "--verify", f"refs/heads/{branch}"),
        git.find("rev-parse", "--verify", "MERGE_HEAD"),
        _new_files(checkout, written),
    )
    head, head_tree = position.split()
    tree = await snapshot(git, add=new)
    if checkout.modified:
        touched = await git.paths("diff-tree", "-r", "--name-only", checkout.tree, tree)
        tree = await snapshot(git, add=new, leave=sorted(checkout.modified.difference(touched)))
    if tree == head_tree:
        return Work(tip or head, head, head)
    signing = "--gpg-sign" if sign else "--no-gpg-sign"
    parents = ("-p", head, "-p", merging) if merging else ("-p", head)
    return Work(tip or head, head, await git("commit-tree", signing, *parents, tree, stdin=f"{message}\n".encode()))


async def _new_files(checkout: Checkout, written: Iterable[Path]) -> list[str]:
    places = (path.parent.resolve() / path.name for path in written)
    inside = {path.relative_to(checkout.root).as_posix() for path in places if path.is_relative_to(checkout.root)}
    if not (candidates := inside - checkout.untracked):
        return []
    return sorted(candidates.intersection(await checkout.git.paths("ls-files", "--others", "--exclude-standard")))
