"""Keeps the agent's processes from handbell's own, from root and, in an untrusted run, from most of the disk."""

import asyncio
import os
import signal
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from handbell.domain.job import Job
from handbell.runner.processes import Processes
from handbell.sandbox import kernel
from handbell.sandbox.helper import linux

_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts", "shm")


def shield_self() -> None:
    """Closes this process's memory and environment to its user, and has orphaned descendants become its children."""
    if sys.platform == "linux":
        kernel.prctl(linux.SET_DUMPABLE, 0)
        kernel.prctl(linux.SET_CHILD_SUBREAPER, 1)


def private_home(job: Job) -> dict[str, str]:
    """Makes the home and temporary folder of an untrusted actor's run, and returns the variables that lead there."""
    home, temp = _private_folders(job)
    return {
        **dict.fromkeys(("HOME", "USERPROFILE"), str(home)),
        **dict.fromkeys(("TMPDIR", "TMP", "TEMP", "CLAUDE_CODE_TMPDIR", "XDG_RUNTIME_DIR"), str(temp)),
        "CLAUDE_CONFIG_DIR": str(home / ".claude"),
        "XDG_CONFIG_HOME": str(home / ".config"),
        "XDG_CACHE_HOME": str(home / ".cache"),
        "XDG_DATA_HOME": str(home / ".local/share"),
        "XDG_STATE_HOME": str(home / ".local/state"),
    }


def confine(
    processes: Processes, job: Job, *, may_sudo: bool, untrusted_actor: bool, writable: Sequence[Path]
) -> tuple[Processes, str]:
    """A launcher that confines its children, and a line that says how. Call it on the event loop's thread."""
    job.agent_summary.touch()
    if sys.platform != "linux":
        return processes, "Confinement: none, since it needs Linux. Commands can do all that the runner's user can."
    asyncio.get_running_loop().add_signal_handler(signal.SIGCHLD, processes.reap_orphans)
    shielded = kernel.prctl(linux.GET_DUMPABLE) == 0
    facts = [
        "handbell's process is " + ("unreadable" if shielded else "readable"),
        _limit_sudo(may_sudo, untrusted_actor),
    ]
    if untrusted_actor:
        processes, fact = _limit_writes(processes, job, writable)
        facts.append(fact)
    if os.geteuid() == 0:
        facts.append("the job runs as root, who may get past this")
    return processes, f"Confinement: {'; '.join(facts)}."


def _limit_sudo(may_sudo: bool, untrusted_actor: bool) -> str:
    if may_sudo and not untrusted_actor:
        return "sudo works, because a rule names it, and can undo all confinement"
    # Children inherit this from the thread that starts them, so it needs no hook.
    if kernel.prctl(linux.SET_NO_NEW_PRIVS, 1) < 0:
        return "sudo works, because the kernel refused no_new_privs"
    return "sudo is off (no_new_privs)" + (", despite its rule, for someone without write access" if may_sudo else "")


def _limit_writes(processes: Processes, job: Job, writable: Sequence[Path]) -> tuple[Processes, str]:
    if not (abi := kernel.landlock_abi()):
        return processes, "writes are not limited, because Landlock is not available"
    devices = (Path("/dev", name) for name in _DEVICES)
    own = (*_private_folders(job), job.scratch, job.agent_summary)
    limited = replace(processes, before_exec=kernel.landlock(abi, [*writable, *own, *devices]))
    signals = "and signals to the agent's own processes" if abi >= kernel.SIGNAL_SCOPE_ABI else "but signals are not"
    where = "the workspace and a private home and temporary folder"
    return limited, f"writes are limited to {where}, {signals} (Landlock {abi})"


def _private_folders(job: Job) -> tuple[Path, Path]:
    folders = job.folder / "home", job.folder / "tmp"
    for folder in folders:
        folder.mkdir(mode=0o700, exist_ok=True)
    return folders
