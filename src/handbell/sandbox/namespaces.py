"""Builds the sandbox's namespaces by the first method that works, proves them, and holds them for the run."""

import asyncio
import marshal
import os
import shlex
import shutil
import socket
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from handbell.boot.paths import replace_file
from handbell.domain.job import Job
from handbell.runner.processes import Processes
from handbell.sandbox import helper
from handbell.sandbox.helper import NAMESPACES, PREFIX, READY, SIZE_BYTES
from handbell.sandbox.view import View, ViewEntry
from handbell.text.templating import render

BUILD_SECONDS = 10
REMOVE_SECONDS = 3
PYTHON = Path(sys.executable).resolve()
_PYTHON_VARIABLES = {"LD_LIBRARY_PATH": str(Path(sys.base_prefix, "lib"))}  # for a Python that was moved
_MESSAGE_BYTES, _FIRST_FREE_DESCRIPTOR = 4096, 3
CHECK_SECONDS = 10


class SandboxUnavailable(Exception):
    """The sandbox cannot be built by this method. The message is a phrase that says why."""


class Namespaces:
    def __init__(self, folder: Path, method: str, channel: socket.socket, process: Process) -> None:
        self.folder, self.method, self._channel, self._process = folder, method, channel, process
        self.entries: Sequence[ViewEntry] = ()
        self.descriptors: Sequence[int] = ()
        self._pid = 0  # of the first process, as it is known outside
        self._lock = asyncio.Lock()

    @classmethod
    async def start(cls, folder: Path, method: str, processes: Processes, cleanup: AsyncExitStack) -> Self:
        """Only starts the helper, which takes longer than the building. `folder` is made, and is this attempt's."""
        shutil.copytree(Path(helper.__file__).parent, folder / "helper")
        ours, theirs = socket.socketpair()
        cleanup.enter_context(ours).setblocking(False)
        argv = [*(("sudo", "-n", "--") if method == "by sudo" else ()), *_program(folder, "build")]
        with theirs:
            process = await processes.start(argv, cwd=folder, env=_PYTHON_VARIABLES, stdin=theirs, stderr=PIPE)
        processes.spare(process)
        cleanup.push_async_callback((namespaces := cls(folder, method, ours, process)).close)
        return namespaces

    async def build(self, view: Sequence[ViewEntry]) -> None:
        plan = {"layers": str(self.folder / "layers"), "owner": (os.getuid(), os.getgid()), "view": list(view)}
        try:
            async with asyncio.timeout(BUILD_SECONDS):
                answer, self.descriptors = await self._ask(plan)
                if not answer.startswith(READY):
                    assert self._process.stderr
                    said = (answer or await self._process.stderr.read()).decode(errors="replace").strip()
                    raise SandboxUnavailable(said.rpartition("\n")[2] or "the helper ended with no message")
        except TimeoutError:
            raise SandboxUnavailable(f"no answer within {BUILD_SECONDS} s") from None
        self._pid, self.entries = int(answer.removeprefix(READY)), view

    def wrap(self, argv: Sequence[str | Path], cwd: Path, env: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
        command, variables = self._enter_command(self.descriptors, env)
        return [*command, str(cwd), *map(str, argv)], variables

    def path_for_tools(self, persistent: Sequence[Path], env: Mapping[str, str]) -> str:
        """Custom tools run outside. Their git, in a checkout whose settings a shell can change, must not.

        So the `git` on this PATH enters the sandbox, with the agent's `env`, when it runs in a persistent folder.
        """
        if not (git := shutil.which("git", path=(path := env.get("PATH", os.defpath)))):
            return path
        descriptors, program = dict(enumerate(NAMESPACES, _FIRST_FREE_DESCRIPTOR)), self.folder / "programs/git"
        command, variables = self._enter_command(list(descriptors), env)
        script = render(
            "sandbox/git.sh",
            git=shlex.quote(git),
            persistent=[shlex.quote(str(each.resolve())) for each in persistent],
            enter=shlex.join(["/usr/bin/env", "-i", *map("=".join, variables.items()), *command]),
            redirections=" ".join(f"{number}</proc/{self._pid}/ns/{name}" for number, name in descriptors.items()),
        )
        program.parent.mkdir()
        replace_file(program, os.fsencode(script), 0o700)
        return f"{program.parent}{os.pathsep}{path}"

    def _enter_command(self, descriptors: Sequence[int], env: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
        """A command that still lacks the folder and the program, and its variables."""
        command = [*_program(self.folder, "enter"), ",".join(map(str, descriptors))]
        return command, {PREFIX + name: value for name, value in env.items()} | _PYTHON_VARIABLES

    async def listen(self, host: str, port: int, kind: int = socket.SOCK_STREAM) -> socket.socket | None:
        """A socket that listens inside, unless a program there has the port."""
        received = (await self._ask((host, port, int(kind))))[1]
        return socket.socket(fileno=received[0]) if received else None

    async def end_processes(self) -> None:
        await asyncio.shield(self._ask(None))  # or its answer would be taken for the next request's

    def release(self) -> None:
        """Ends the first process, and with it all that is inside."""
        for descriptor in self.descriptors:
            os.close(descriptor)
        self.descriptors = ()
        self._channel.close()

    async def close(self) -> None:
        self.release()
        with suppress(TimeoutError):  # the helper goes on removing the layers
            await asyncio.wait_for(self._process.wait(), REMOVE_SECONDS)

    async def _ask(self, request: Any) -> tuple[bytes, list[int]]:
        loop, answered, message = asyncio.get_running_loop(), asyncio.Event(), marshal.dumps(request)
        with suppress(OSError), ExitStack() as waiting:  # the helper is gone, such as when sudo wants a password
            async with self._lock:
                await loop.sock_sendall(self._channel, len(message).to_bytes(SIZE_BYTES, "big") + message)
                loop.add_reader(self._channel, answered.set)
                waiting.callback(loop.remove_reader, self._channel.fileno())
                await answered.wait()
                return socket.recv_fds(self._channel, _MESSAGE_BYTES, len(NAMESPACES))[:2]
        return b"", []


def _program(folder: Path, name: str) -> list[str]:
    code = f"import sys; sys.path.append({str(folder)!r}); from helper.{name} import main; main()"
    no_bytecode = ["-B"] if name == "build" else []  # it would be root's
    return [str(PYTHON), "-I", "-S", *no_bytecode, "-c", code]


class Builder:
    def __init__(self, job: Job, processes: Processes, cleanup: AsyncExitStack) -> None:
        self._job, self._processes, self._cleanup = job, processes, cleanup
        self._folder = job.hidden
        self._prepared: Namespaces | None = None

    async def prepare(self) -> None:
        """Starts the likeliest helper, so that it is ready when the view is known."""
        with suppress(SandboxUnavailable, OSError):
            self._prepared = await self.start_helper(self.methods()[0])

    async def build(self, view: View) -> Namespaces:
        """Raises SandboxUnavailable."""
        if any(PYTHON.is_relative_to(folder.resolve()) for folder in view.persistent):
            raise SandboxUnavailable("handbell's Python lies where the agent could change it")
        entries, failures = replace(view, empty=[*view.empty, self._folder]).entries(), []
        for method in self.methods():
            namespaces = None
            try:
                namespaces, self._prepared = self._prepared or await self.start_helper(method), None
                await namespaces.build(entries)
                await self_check(namespaces, self._job)
                return namespaces
            except (SandboxUnavailable, OSError) as error:
                failures.append(f"{method}: {error}")
                if namespaces:
                    namespaces.release()
        raise SandboxUnavailable("; ".join(failures))

    def methods(self) -> list[str]:
        if sys.platform != "linux":
            raise SandboxUnavailable("it needs Linux")
        if os.geteuid() == 0:
            return ["as root"]
        # Hosted runners restrict a user's namespaces. Elsewhere, a refused sudo may be reported to an administrator.
        is_hosted = self._job.variable("RUNNER_ENVIRONMENT") == "github-hosted"
        return ["by sudo", "unprivileged"] if is_hosted else ["unprivileged", "by sudo"]

    async def start_helper(self, method: str) -> Namespaces:
        return await Namespaces.start(self._folder / os.urandom(4).hex(), method, self._processes, self._cleanup)


async def self_check(namespaces: Namespaces, job: Job) -> None:
    """By a child that is started as the agent's are."""
    name = f"handbell-check-{os.urandom(8).hex()}"
    shared, private = job.scratch / name, Path("/run", name)
    env = {"HIDDEN": str(namespaces.folder), "READ_ONLY": str(job.folder), "WRITABLE": str(job.workspace)}
    argv = ["/bin/sh", "-c", render("sandbox/self_check.sh")]
    inside = Processes(env | {"SHARED": str(shared), "PRIVATE": str(private)}, namespaces)
    try:
        done = await inside.run(argv, cwd=job.workspace, timeout=CHECK_SECONDS)
    except TimeoutError:
        raise SandboxUnavailable("the self-check did not end") from None
    faults = (done.stdout + done.stderr).decode(errors="replace").splitlines()
    if not shared.exists():
        faults.append("what should last does not")
    if os.path.lexists(private):
        faults.append("what should be thrown away lasts")
    shared.unlink(missing_ok=True)
    if faults:
        raise SandboxUnavailable(f"the self-check failed: {faults[0]}")
