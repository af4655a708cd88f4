"""The work trees that the agent added with `git worktree add`."""

import os
from dataclasses import dataclass
from pathlib import Path

from handbell.boot.paths import read_plain
from handbell.checkout.state import Checkout

_LONGEST_PATH = 4096


@dataclass(frozen=True)
class OtherWorkTree:
    folder: str
    head: str
    is_readable: bool  # one in a temporary folder of the sandbox does not survive a kill


async def added_work_trees(found: Checkout) -> list[OtherWorkTree]:
    common_dir = found.git_dir.parents[1] if found.git_dir.parent.name == "worktrees" else found.git_dir
    records = (record for record in sorted(common_dir.glob("worktrees/*")) if record.name not in found.work_trees)
    return [await _read(found, record) for record in records]


async def _read(found: Checkout, record: Path) -> OtherWorkTree:
    """The agent can write any path into git's record, so the folder must also point back to that record."""
    pointer = os.fsdecode(read_plain(record / "gitdir", _LONGEST_PATH)).strip().replace("\0", "")
    folder = os.path.normpath((record / pointer).parent)
    head = await found.git.find("rev-parse", "--verify", f"worktrees/{record.name}/HEAD^{{commit}}")
    answer = await found.git.in_work_tree(folder).find("rev-parse", "--absolute-git-dir", "--show-toplevel")
    return OtherWorkTree(folder, head, bool(head) and [*map(Path, answer.splitlines())] == [record, Path(folder)])
