"""Takes earlier steps' changes to tracked files out of a tree, also within a file that the agent went on to edit."""

import io
from collections.abc import Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import pairwise
from typing import NamedTuple

from handbell.checkout.state import Checkout
from handbell.git.command import Git
from handbell.git.trees import Change, changes, renames, with_changes


class _Hunk(NamedTuple):
    """Replaces `lines[start:end]`."""

    start: int
    end: int
    text: bytes


async def without_earlier_changes(found: Checkout, tree: str, made: Sequence[Change]) -> tuple[str, list[str]]:
    """The new tree, and the files in which the two cannot be told apart. `made` are the changes that led to `tree`."""
    git, corrections, mixed = found.git, [], []
    earlier = {change.path: change for change in await changes(git, found.head, found.tree)}
    added = [change for change in made if change.is_added and change.path not in earlier]
    sources = await _sources(git, [change for change in earlier.values() if change.sha], added)
    for change in made:
        if theirs := earlier.get(sources.get(change.path, change.path)):
            if corrected := await _corrected(git, change, theirs):
                corrections.append(corrected)
            else:
                mixed.append(change.path)
    return await with_changes(git, tree, corrections), mixed


async def _sources(git: Git, earlier: Sequence[Change], added: Sequence[Change]) -> dict[str, str]:
    """The earlier step's file that each new one was moved or copied from, judging by their contents."""
    if not added:
        return {}
    empty = await git("mktree")
    before, after = await with_changes(git, empty, earlier), await with_changes(git, empty, added)
    return await renames(git, before, after, "--find-copies=30%", "--no-rename-empty")


async def _corrected(git: Git, change: Change, earlier: Change) -> Change | None:
    if change.path == earlier.path and change.sha == earlier.sha and change.mode == earlier.mode:
        return change.undone()
    if change.sha is None or earlier.sha is None or not change.is_file:
        return change
    if not (earlier.was_file and earlier.is_file):
        return change if change.was_file else None  # if the agent has committed such a file, it is the agent's
    if change.was_file and change.old_sha != earlier.old_sha:
        committed = await _undo(git, earlier, change.old_sha)
        if committed and committed != change.old_sha:
            return change  # the agent has committed the earlier step's change itself
    mode = earlier.old_mode if change.mode == earlier.mode else change.mode
    blob = await _undo(git, earlier, change.sha)
    return replace(change, sha=blob, mode=mode) if blob else None


async def _undo(git: Git, earlier: Change, blob: str) -> str:
    """`blob` with the earlier change undone, or nothing if both changed one line. git's merge would refuse more."""
    assert earlier.sha
    if blob in (earlier.sha, earlier.old_sha):
        return earlier.old_sha
    if earlier.sha == earlier.old_sha:  # only its mode was changed
        return blob
    contents = [await git.raw("cat-file", "blob", sha) for sha in (earlier.sha, earlier.old_sha, blob)]
    if any(b"\0" in content for content in contents):
        return ""
    lines, original, edited = (io.BytesIO(content).readlines() for content in contents)
    hunks = sorted(_hunks(lines, original) | _hunks(lines, edited))
    if any(second.start < first.end or second.end == first.start for first, second in pairwise(hunks)):
        return ""
    for hunk in reversed(hunks):
        lines[hunk.start : hunk.end] = [hunk.text]
    return await git("hash-object", "-w", "--stdin", stdin=b"".join(lines))


def _hunks(old: Sequence[bytes], new: Sequence[bytes]) -> set[_Hunk]:
    steps = SequenceMatcher(None, old, new).get_opcodes()
    return {_Hunk(start, end, b"".join(new[first:last])) for kind, start, end, first, last in steps if kind != "equal"}
