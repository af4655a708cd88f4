"""The diff of a pull request or a branch: its text for the prompt, and a fingerprint that outlasts a rebase."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from handbell.domain.plan import FileChange
from handbell.git.command import Git
from handbell.git.history import History, diff_by_file
from handbell.git.trees import private_index

FILE_LIMIT = 50
LINE_LIMIT = 400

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
    # By the trusted attributes, so that a pull request cannot keep its own files out of sight.
    async with private_index(git, trusted) as env:
        marks = await git.attribute("linguist-generated", [change.path for change in text], "--cached", env=env)
    written = [change for change in text if marks[change.path] not in ("set", "true")]
    if not 0 < len(written) <= FILE_LIMIT or sum((c.added or 0) + (c.removed or 0) for c in written) > LINE_LIMIT:
        return {}
    paths = [change.path for change in written]
    files = await diff_by_file(git, "--no-renames", base, head, "--", *paths)  # as `changes` has them
    if len(files) != len(paths):  # a file became a folder, so its path also selects files that are left out
        return {}
    return {path: "".join(map(_without_names, sections)) for path, sections in zip(paths, files, strict=True)}


async def _fingerprint(git: Git, base: str, head: str) -> str:
    """The same while each hunk reads the same, to the last space, on whichever line. A binary file counts by its id."""
    digest = hashlib.sha256()
    for section in chain(*await diff_by_file(git, "--find-renames", "--full-index", base, head, "--")):
        digest.update(_MOVES_WITH_BASE.sub(b"@", section) if b"\n@@ " in section else section)
    return digest.hexdigest()[:32]


def _without_names(section: bytes) -> str:
    header, *hunks = re.split(rb"(?m)^(?=@@ )", section, maxsplit=1)
    return b"".join([_NAMES.sub(b"", header), *hunks]).decode(errors="replace")
