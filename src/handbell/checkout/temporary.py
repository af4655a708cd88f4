"""What earlier steps left in the temporary folders, such as a test log that the workflow fetched for the agent."""

import os
import re
import tempfile
from contextlib import suppress
from pathlib import Path
from stat import S_ISDIR, S_ISREG

from handbell.domain.job import Job

ENTRY_LIMIT = 200
# The runner's command files and the steps' scripts, which hold secrets, and what other programs keep private there.
_NOT_FOR_THE_AGENT = re.compile(
    r"[._]|[0-9a-f]{8}(-[0-9a-f]{4}){3}-|git-credentials|handbell-|claude-\d|ssh-|docker-actions-toolkit", re.IGNORECASE
)


def left_by_earlier_steps(job: Job) -> list[Path]:
    """Entries, never the folders themselves: a search or a glob gets past a rule that denies a part of one."""
    own, shared = job.temp.resolve(), Path(tempfile.gettempdir()).resolve()
    private = (job.workspace, own, job.folder.resolve(), Path(job.variable("HOME") or job.workspace))
    entries = [
        entry
        for folder in {own, shared}
        for entry in folder.iterdir()
        if not _NOT_FOR_THE_AGENT.match(entry.name)
        and not any(path.is_relative_to(entry) for path in private)
        and _modified(entry)
        and (folder == own or _is_ours(entry))  # a container step writes as root
    ]
    return sorted(entries, key=_modified, reverse=True)[:ENTRY_LIMIT]


def _modified(entry: Path) -> float:
    """When a file or folder was last changed, and 0 for anything else."""
    try:
        status = entry.lstat()
    except OSError:
        return 0
    return status.st_mtime if S_ISREG(status.st_mode) or S_ISDIR(status.st_mode) else 0


def _is_ours(entry: Path) -> bool:
    with suppress(OSError):
        return not hasattr(os, "getuid") or entry.lstat().st_uid == os.getuid()
    return False
