"""Every child of handbell starts here, so all share one environment and one confinement, and all can be ended."""

import asyncio
import os
import subprocess
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from handbell.sandbox.tree import kill_descendants, kill_group, kill_other_groups

END_SECONDS = 2
# For MCP servers and custom tools. Commands lack it, since it makes Node print a warning that changes their tests.
NODE_PROXY = {"NODE_USE_ENV_PROXY": "1"}
_POLL_SECONDS = 0.005
_CHUNK_BYTES = 1 << 16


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


class Processes:
    def __init__(self, env: Mapping[str, str]) -> None:
        self.env = dict(env)
        # Runs between fork and exec. While it is None, Python spawns with the much cheaper vfork.
        self.before_exec: Callable[[], None] | None = None
        self.sandbox: Sandbox | None = None
        self.sandbox_env: dict[str, str] = {}  # in place of `env` for the agent's side, even with no sandbox
        self._started: list[Process] = []
        self._spared: list[Process] = []
        self._starting = 0

    async def start(
        self,
        argv: Sequence[str | Path],
        *,
        cwd: Path,
        env: Mapping[str, str] | None = None,
        pass_fds: Collection[int] = (),
        confined: bool = True,
        sandboxed: bool = True,
        **options: Any,
    ) -> Process:
        """Starts a child in a group of its own. It inherits no stream: what it wrote to ours would be a command."""
        options = {"stdin": DEVNULL, "stdout": DEVNULL, "stderr": DEVNULL} | options
        if self.sandbox and sandboxed:
            argv, env = self.sandbox.wrap(argv, cwd, {**self.sandbox_env, **(env or {})})
            pass_fds, confined = (*pass_fds, *self.sandbox.descriptors), False
        else:
            env = {**(self.sandbox_env if sandboxed and self.sandbox_env else self.env), **(env or {})}
        if sys.platform == "win32":
            options |= {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
        else:
            hook = self.before_exec if confined else None
            options |= {"start_new_session": True, "pass_fds": pass_fds, "preexec_fn": hook}
        self._starting += 1
        try:
            process = await asyncio.create_subprocess_exec(*argv, cwd=cwd, env=env, **options)
        finally:
            self._starting -= 1
        self._started = [other for other in self._started if other.returncode is None] + [process]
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
        sandboxed: bool = True,
    ) -> Completed:
        """Runs a child to its end. One that writes more than `limit` bytes to either stream is killed."""
        process = await self.start(argv, cwd=cwd, env=env, sandboxed=sandboxed, stdin=PIPE, stdout=PIPE, stderr=PIPE)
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
        self._spared.append(process)

    async def end_all(self) -> None:
        """Kills every descendant. On Linux, after `shield_self`, that includes those whose parents are gone."""
        spared = _running(self._spared)
        if sys.platform == "win32":
            for pid in _running(self._started) - spared:
                kill_group(pid)
            return
        with suppress(TimeoutError):
            async with asyncio.timeout(END_SECONDS):
                if self.sandbox:
                    await self.sandbox.end_processes()
                while kill_descendants(spared):
                    await asyncio.sleep(_POLL_SECONDS)
                    self.reap_orphans()

    async def end_leftovers(self) -> None:
        """Kills what commands left running. Claude Code and its MCP servers are in the group that was started here."""
        with suppress(TimeoutError):
            async with asyncio.timeout(END_SECONDS):
                while sys.platform != "win32" and kill_other_groups(_running([*self._started, *self._spared])):
                    await asyncio.sleep(_POLL_SECONDS)
                    self.reap_orphans()

    def reap_orphans(self) -> None:
        """Does init's job for the orphans that we adopt: until it is collected, an ended daemon looks alive."""
        if sys.platform != "linux":
            return
        with suppress(ChildProcessError):
            while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                if self._starting or ended.si_pid in _running(self._started):  # asyncio's to collect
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
