"""The diff of a pull request or a branch: its text for the prompt, and a fingerprint that outlasts a rebase."""

import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from handbell.domain.plan import FileChange
from handbell.git.command import Git, path_list
from handbell.git.history import PLAIN_DIFF, History
from handbell.git.trees import private_index

FILE_LIMIT = 50
LINE_LIMIT = 400

_DIFF = (*PLAIN_DIFF, "--unified=3", "--submodule=short", "--ignore-submodules=none")
_FILE_START = re.compile(rb"^(?=diff --git )", re.MULTILINE)
_GENERATED = re.compile(
    r"[.-]lock(\.json|\.ya?ml|\.hcl|ed|file)?$|\.min\.(js|css)$|\.(js|css)\.map$"
    r"|(^|/)(npm-shrinkwrap\.json|go\.(work\.)?sum|Package\.resolved|pylock\.toml)$"
)
_NAMES = re.compile(rb"^(?:diff --git |index |--- |\+\+\+ |(?:new|deleted) file mode 100644).*\n", re.MULTILINE)
_MOVES_WITH_BASE = re.compile(rb"^(?:index .*|similarity index .*|@@ [-+0-9, ]+)", re.MULTILINE)


@dataclass(frozen=True)
class PullDiff:
    files: tuple[FileChange, ...]
    hunks: Mapping[str, str]  # by path, if they are few
    fingerprint: str


async def read_diff(
    history: History, branch: str, head: str, *, hunks_by: str, with_fingerprint: bool
) -> PullDiff | None:
    """From git, since the API stops at 3,000 files. Finding the merge base also makes the agent's own diff work.

    `branch` is the base. `hunks_by` is the trusted commit, or nothing if no hunks are wanted.
    """
    git = history.git
    if not (base := await history.merge_base(branch, head)):
        return None
    files = await history.changes(base, head)
    hunks = await _hunks(git, base, head, hunks_by, files) if hunks_by else {}
    return PullDiff(files, hunks, await _fingerprint(git, base, head) if with_fingerprint else "")


async def _hunks(git: Git, base: str, head: str, trusted: str, changes: Sequence[FileChange]) -> dict[str, str]:
    """The hunks of each text file that is not generated, or nothing if they are too many."""
    text = [change for change in changes if change.added is not None and not _GENERATED.search(change.path)]
    generated = await _marked_as_generated(git, trusted, [change.path for change in text]) if text else set()
    written = [change for change in text if change.path not in generated]
    if not 0 < len(written) <= FILE_LIMIT or sum((c.added or 0) + (c.removed or 0) for c in written) > LINE_LIMIT:
        return {}
    paths = [change.path for change in written]
    # Without renames, as `changes` has them. A file that became a link, or the reverse, has two sections.
    sections = _sections(await git.raw(*_DIFF, "--no-renames", base, head, "--", *paths))
    files = [b"".join(map(_without_names, same)) for _, same in groupby(sections, lambda part: part.split(b"\n", 1)[0])]
    if len(files) != len(paths):  # a file became a folder, so its path also selects files that are left out
        return {}
    return {path: hunks.decode(errors="replace") for path, hunks in zip(paths, files, strict=True)}


async def _fingerprint(git: Git, base: str, head: str) -> str:
    """The same while each hunk reads the same, to the last space, on whichever line. A binary file counts by its id."""
    digest = hashlib.sha256()
    for section in _sections(await git.raw(*_DIFF, "--find-renames", "--full-index", base, head, "--")):
        digest.update(_MOVES_WITH_BASE.sub(b"@", section) if b"\n@@ " in section else section)
    return digest.hexdigest()[:32]


async def _marked_as_generated(git: Git, trusted: str, paths: Sequence[str]) -> set[str]:
    """By the trusted attributes, so that a pull request cannot keep its own files out of sight."""
    async with private_index(git, trusted) as env:
        found = await git.raw(
            "check-attr", "--cached", "-z", "--stdin", "linguist-generated", stdin=path_list(paths), env=env
        )
    fields = os.fsdecode(found).split("\0")
    return {path for path, value in zip(fields[::3], fields[2::3], strict=False) if value in ("set", "true")}


def _sections(diff: bytes) -> list[bytes]:
    return _FILE_START.split(diff)[1:]


def _without_names(section: bytes) -> bytes:
    header, *hunks = re.split(rb"(?m)^(?=@@ )", section, maxsplit=1)
    return b"".join([_NAMES.sub(b"", header), *hunks])
