"""Takes what earlier steps changed out of a tree, also within a file that the agent went on to edit."""

import asyncio
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from handbell.domain.work import LeftOut
from handbell.workspace.checkout import Checkout
from handbell.workspace.git import Git
from handbell.workspace.history import PLAIN_DIFF
from handbell.workspace.trees import Change, changes, renames, with_changes

_HUNK = re.compile(rb"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)


@dataclass(frozen=True, order=True)
class _Hunk:
    """Replaces `lines[start:end]`."""

    start: int
    end: int
    text: bytes


async def without_earlier_changes(
    found: Checkout, head: str, tree: str, made: Sequence[Change]
) -> tuple[str, list[LeftOut]]:
    """The new tree, and the files in which the two cannot be told apart. `made` leads from `head` to `tree`."""
    git, corrections, left_out = found.git, [], []
    if not (found.modified or found.untracked):
        return tree, []
    earlier = {change.path: change for change in await changes(git, found.head, found.everything)}
    added = [change for change in made if change.is_added and change.path not in earlier]
    sources = await _sources(git, [change for change in earlier.values() if change.sha], added)
    for change in made:
        if change.path in found.untracked and change.is_added:
            corrections.append(change.undone())
            if change.path in earlier and change.sha != earlier[change.path].sha:
                left_out.append(LeftOut(change.path, "earlier"))
        elif theirs := earlier.get(sources.get(change.path, change.path)):
            if corrected := await _corrected(git, change, theirs):
                corrections.append(corrected)
            else:
                left_out.append(LeftOut(change.path, "mixed"))
    return await with_changes(git, tree, corrections), left_out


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
    lines, undoing, editing = await asyncio.gather(
        _lines(git, earlier.sha), _hunks(git, earlier.sha, earlier.old_sha), _hunks(git, earlier.sha, blob)
    )
    hunks = sorted({*undoing, *editing})
    overlap = any(second.start < first.end or second.end == first.start for first, second in pairwise(hunks))
    if overlap or not (undoing and editing):  # a binary file has no hunks
        return ""
    for hunk in reversed(hunks):
        lines[hunk.start : hunk.end] = [hunk.text]
    return await git("hash-object", "-w", "--stdin", stdin=b"".join(lines))


async def _hunks(git: Git, old: str, new: str) -> list[_Hunk]:
    diff, lines = await git.raw(*PLAIN_DIFF, "--unified=0", "--inter-hunk-context=0", old, new), await _lines(git, new)
    return [
        _Hunk(*_span(header[1], header[2]), b"".join(lines[slice(*_span(header[3], header[4]))]))
        for header in _HUNK.finditer(diff)
    ]


def _span(line: bytes, count: bytes | None) -> tuple[int, int]:
    """An empty span names the line before it."""
    length = int(count or 1)
    start = int(line) - 1 if length else int(line)
    return start, start + length


async def _lines(git: Git, blob: str) -> list[bytes]:
    return io.BytesIO(await git.raw("cat-file", "blob", blob)).readlines()
