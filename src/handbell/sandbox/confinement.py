"""Keeps the agent's processes from handbell's own, from root and, in an untrusted run, from most of the disk."""

import asyncio
import os
import signal
import struct
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from handbell.domain.job import Job
from handbell.runner.processes import Processes
from handbell.sandbox.helper import linux

_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts", "shm")
# From landlock(7). The calls have the same numbers on x86-64 and arm64.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF, _ASK_VERSION, _PATH_BENEATH = 444, 445, 446, 1, 1
_WRITE, _REFER, _TRUNCATE, _MAKE_AND_REMOVE = 1 << 1, 1 << 13, 1 << 14, sum(1 << bit for bit in range(4, 13))
_SCOPE_SIGNAL, SIGNAL_SCOPE_ABI = 1 << 1, 6


def shield_self() -> None:
    """Closes this process's memory and environment to its user, and has orphaned descendants become its children."""
    if sys.platform == "linux":
        _prctl(linux.SET_DUMPABLE, 0)
        _prctl(linux.SET_CHILD_SUBREAPER, 1)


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
    shielded = _prctl(linux.GET_DUMPABLE) == 0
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
    if _prctl(linux.SET_NO_NEW_PRIVS, 1) < 0:
        return "sudo works, because the kernel refused no_new_privs"
    return "sudo is off (no_new_privs)" + (", despite its rule, for someone without write access" if may_sudo else "")


def _limit_writes(processes: Processes, job: Job, writable: Sequence[Path]) -> tuple[Processes, str]:
    if not (abi := landlock_abi()):
        return processes, "writes are not limited, because Landlock is not available"
    devices = (Path("/dev", name) for name in _DEVICES)
    own = (*_private_folders(job), job.scratch, job.agent_summary)
    limited = replace(processes, before_exec=_landlock(abi, [*writable, *own, *devices]))
    signals = "and signals to the agent's own processes" if abi >= SIGNAL_SCOPE_ABI else "but signals are not"
    where = "the workspace and a private home and temporary folder"
    return limited, f"writes are limited to {where}, {signals} (Landlock {abi})"


def _prctl(option: int, value: int = 0) -> int:
    """The call's result, which is negative if the kernel refuses."""
    with suppress(OSError):
        return linux.prctl(option, value)
    return -1


def landlock_abi() -> int:
    """The version of Landlock, or 0 where the kernel lacks it or a container's filter refuses it."""
    with suppress(OSError):
        return linux.call("syscall", _CREATE_RULESET, 0, 0, _ASK_VERSION)
    return 0


def _landlock(abi: int, writable: Iterable[Path]) -> Callable[[], Any]:
    """Returns a function after which its caller can write only to these paths and signal only its own children."""
    rights = _WRITE | _MAKE_AND_REMOVE | (_REFER if abi >= 2 else 0) | (_TRUNCATE if abi >= 3 else 0)
    attributes = struct.pack("=QQQ", rights, 0, _SCOPE_SIGNAL if abi >= SIGNAL_SCOPE_ABI else 0)
    syscall = partial(linux.call, "syscall", about="Landlock")
    ruleset = syscall(_CREATE_RULESET, attributes, len(attributes), 0)
    for path in filter(Path.exists, writable):
        descriptor, allowed = os.open(path, os.O_PATH), rights if path.is_dir() else rights & (_WRITE | _TRUNCATE)
        syscall(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", allowed, descriptor), 0)
        os.close(descriptor)
    return partial(syscall, _RESTRICT_SELF, ruleset, 0)


def _private_folders(job: Job) -> tuple[Path, Path]:
    folders = job.folder / "home", job.folder / "tmp"
    for folder in folders:
        folder.mkdir(mode=0o700, exist_ok=True)
    return folders
