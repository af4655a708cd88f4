"""What earlier steps left in the temporary folders, such as a test log that the workflow fetched for the agent."""

import os
import re
import tempfile
from pathlib import Path

from handbell.domain.job import Job

ENTRY_LIMIT = 200
# The runner's command files and the steps' scripts, which hold secrets, and what other programs keep private there.
_NOT_FOR_THE_AGENT = re.compile(
    r"[._]|[0-9a-f]{8}(-[0-9a-f]{4}){3}-|git-credentials|handbell-|claude-\d|ssh-|docker-actions-toolkit", re.IGNORECASE
)


def left_by_earlier_steps(job: Job) -> list[Path]:
    """Entries, never the folders themselves: a search or a glob gets past a rule that denies a part of one."""
    private = (job.workspace, job.temp.resolve(), job.folder.resolve(), Path(job.variable("HOME") or job.workspace))
    entries = [
        entry
        for folder in {job.temp.resolve(), Path(tempfile.gettempdir()).resolve()}
        for entry in folder.iterdir()
        if not _NOT_FOR_THE_AGENT.match(entry.name)
        and not any(path.is_relative_to(entry) for path in private)
        and _modified(entry)
    ]
    return sorted(entries, key=_modified, reverse=True)[:ENTRY_LIMIT]


def _modified(entry: Path) -> float:
    """When a file or folder of the job's own user was last changed, and 0 for anything else."""
    try:
        status = entry.lstat()
    except OSError:
        return 0
    is_ours = not hasattr(os, "getuid") or status.st_uid == os.getuid()
    return status.st_mtime if is_ours and not entry.is_symlink() and (entry.is_file() or entry.is_dir()) else 0
