"""Finds and kills this process's descendants, and nothing else."""

import os
import signal
import subprocess
import sys
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

SYSTEM_TOOL_SECONDS = 5


class _Entry(NamedTuple):
    pid: int
    parent: int
    group: int


def kill_group(leader: int) -> None:
    if sys.platform == "win32":
        command = ["taskkill", "/T", "/F", "/PID", str(leader)]
        subprocess.run(command, capture_output=True, timeout=SYSTEM_TOOL_SECONDS)
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL)


def kill_descendants(spared: Collection[int]) -> bool:
    """One pass over all but the spared processes and their children. False once nothing is left to kill."""
    killed = False
    for entry in _descendants(spared):
        # The kernel signals a group at once, which catches a process that forks faster than it can be listed.
        if entry.group != os.getpgrp() and entry.group not in spared:
            kill_group(entry.group)
        with suppress(PermissionError):  # started through sudo
            with suppress(ProcessLookupError):
                os.kill(entry.pid, signal.SIGKILL)
            killed = True
    return killed


def other_groups(groups: Collection[int]) -> set[int]:
    """The process groups of the descendants, but for these and our own."""
    return {entry.group for entry in _descendants(())} - {*groups, os.getpgrp()}


def _descendants(spared: Collection[int]) -> Iterator[_Entry]:
    """Yields each descendant at once, since a process that forks and exits in a loop outruns a whole listing."""
    ours, waiting = {os.getpid()}, defaultdict(list)
    for entry in _from_proc() if sys.platform == "linux" else _from_ps():
        if entry.pid not in spared:
            waiting[entry.parent].append(entry)
        found = waiting.pop(entry.parent, []) if entry.parent in ours else []
        for each in found:
            ours.add(each.pid)
            found += waiting.pop(each.pid, [])
            yield each


def _from_proc() -> Iterator[_Entry]:
    """The newest first."""
    for name in reversed(os.listdir("/proc")):  # noqa: PTH208
        if name.isdigit():
            with suppress(OSError, ValueError):  # it has just ended
                _state, parent, group, *_ = Path("/proc", name, "stat").read_bytes().rpartition(b")")[2].split()
                yield _Entry(int(name), int(parent), int(group))


def _from_ps() -> Iterator[_Entry]:
    with subprocess.Popen(["/bin/ps", "-axo", "pid=,ppid=,pgid="], stdout=subprocess.PIPE, env={}) as ps:
        table, _ = ps.communicate(timeout=SYSTEM_TOOL_SECONDS)
    entries = (_Entry(*map(int, row.split())) for row in table.splitlines())
    return (entry for entry in entries if entry.pid != ps.pid)
