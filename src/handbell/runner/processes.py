"""Every child of handbell starts here, so that all of them, and nothing else, can be found and ended."""

import asyncio
import os
import signal
import subprocess
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

END_SECONDS = 2
# For MCP servers and custom tools. Commands lack it, since it makes Node print a warning that changes their tests.
NODE_PROXY = {"NODE_USE_ENV_PROXY": "1"}
_POLL_SECONDS = 0.005
_CHUNK_BYTES = 1 << 16
SYSTEM_TOOL_SECONDS = 5


@dataclass(frozen=True)
class Completed:
    code: int
    stdout: bytes
    stderr: bytes
    truncated: bool = False


class Sandbox(Protocol):
    """What starting and ending children needs of the namespaces."""

    descriptors: Sequence[int]

    def wrap(self, argv: Sequence[str | Path], cwd: Path, env: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
        """The command and the variables that run a child inside."""

    async def end_processes(self) -> None: ...


@dataclass
class _Children:
    started: list[Process] = field(default_factory=list)
    spared: list[Process] = field(default_factory=list)
    starting: int = 0


@dataclass(frozen=True)
class Processes:
    """Starts children with one environment. `replace` gives a launcher that confines them and shares the children."""

    env: dict[str, str]
    sandbox: Sandbox | None = None
    # Runs between fork and exec. While it is None, Python spawns with the much cheaper vfork.
    before_exec: Callable[[], None] | None = None
    _children: _Children = field(default_factory=_Children)

    async def start(
        self,
        argv: Sequence[str | Path],
        *,
        cwd: Path,
        env: Mapping[str, str] | None = None,
        pass_fds: Collection[int] = (),
        **options: Any,
    ) -> Process:
        """Starts a child in a group of its own. It inherits no stream: the runner would obey what it wrote to ours."""
        options = {"stdin": DEVNULL, "stdout": DEVNULL, "stderr": DEVNULL} | options
        env = {**self.env, **(env or {})}
        if self.sandbox:
            argv, env = self.sandbox.wrap(argv, cwd, env)
            pass_fds = (*pass_fds, *self.sandbox.descriptors)
        if sys.platform == "win32":
            options |= {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
        else:
            options |= {"start_new_session": True, "pass_fds": pass_fds, "preexec_fn": self.before_exec}
        self._children.starting += 1
        try:
            process = await asyncio.create_subprocess_exec(*argv, cwd=cwd, env=env, **options)
        finally:
            self._children.starting -= 1
        self._children.started = [other for other in self._children.started if other.returncode is None] + [process]
        return process

    async def run(
        self,
        argv: Sequence[str | Path],
        *,
        cwd: Path,
        env: Mapping[str, str] | None = None,
        stdin: bytes = b"",
        timeout: float,
        limit: int | None = None,
    ) -> Completed:
        """Runs a child to its end. One that writes more than `limit` bytes to either stream is killed."""
        process = await self.start(argv, cwd=cwd, env=env, stdin=PIPE, stdout=PIPE, stderr=PIPE)
        assert process.stdin and process.stdout and process.stderr
        try:
            async with asyncio.timeout(timeout):
                process.stdin.write(stdin)
                process.stdin.close()
                reads = (_read(process, stream, limit) for stream in (process.stdout, process.stderr))
                out, err = await asyncio.gather(*reads)
                code = await process.wait()
        except BaseException:
            kill_group(process.pid)
            with suppress(TimeoutError):  # a child that left the group may still hold the pipes
                await asyncio.wait_for(process.wait(), END_SECONDS)
            raise
        return Completed(code, out[:limit], err[:limit], limit is not None and max(len(out), len(err)) > limit)

    def spare(self, process: Process) -> None:
        """Lets a child, and its own children, survive `end_all`."""
        self._children.spared.append(process)

    async def end_all(self) -> None:
        """Kills every descendant. On Linux, after `shield_self`, that includes those whose parents are gone."""
        spared = _running(self._children.spared)
        if sys.platform == "win32":
            for pid in _running(self._children.started) - spared:
                kill_group(pid)
            return
        with suppress(TimeoutError):
            async with asyncio.timeout(END_SECONDS):
                if self.sandbox:
                    await self.sandbox.end_processes()
                while kill_descendants(spared):
                    await asyncio.sleep(_POLL_SECONDS)
                    self.reap_orphans()

    def leftovers(self) -> set[int]:
        """The groups that commands left running. Claude Code and its MCP servers are in one that was started here."""
        self.reap_orphans()
        own = _running([*self._children.started, *self._children.spared])
        return set() if sys.platform == "win32" else other_groups(own)

    async def end_leftovers(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(END_SECONDS):
                while groups := self.leftovers():
                    for group in groups:
                        kill_group(group)
                    await asyncio.sleep(_POLL_SECONDS)

    def reap_orphans(self) -> None:
        """Does init's job for the orphans that we adopt: until it is collected, an ended daemon looks alive."""
        if sys.platform != "linux":
            return
        with suppress(ChildProcessError):
            while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                if self._children.starting or ended.si_pid in _running(self._children.started):  # asyncio's to collect
                    asyncio.get_running_loop().call_later(_POLL_SECONDS, self.reap_orphans)
                    return
                os.waitpid(ended.si_pid, os.WNOHANG)


def _running(processes: Sequence[Process]) -> set[int]:
    return {process.pid for process in processes if process.returncode is None}


async def _read(process: Process, stream: asyncio.StreamReader, limit: int | None) -> bytes:
    kept = bytearray()
    while chunk := await stream.read(_CHUNK_BYTES):
        if limit is None or len(kept) <= limit:
            kept += chunk
            if limit is not None and len(kept) > limit:
                kill_group(process.pid)
    return bytes(kept)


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
