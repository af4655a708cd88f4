"""The one way in which handbell runs git: in the agent's environment, with hooks and fsmonitor off."""

import asyncio
import os
import re
import time
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from textwrap import shorten

from handbell.domain.errors import Problem
from handbell.forge.answers import pauses
from handbell.runner.processes import END_SECONDS, Completed, Processes, kill_group
from handbell.text.templating import code

TIMEOUT_SECONDS = 900
RETRY_SECONDS = 45
REASON_WIDTH = 400
_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=false",
    "core.quotepath=off",
    "submodule.recurse=false",
    "maintenance.auto=false",
    "gc.auto=0",
)
_ENVIRONMENT = {"GIT_LITERAL_PATHSPECS": "1", "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
# git gives curl's code for a failed transfer, but only curl's words for a failed listing of refs.
_TRANSIENT = re.compile(
    r"(?:error:|HTTP) (?:5\d\d|408|429)\b|early EOF|curl (?:18|28|52|55|56|92)\b"
    r"|Empty reply|Connection reset|transfer closed|end of response with|(?:Recv|Send) failure|not closed cleanly"
    r"|(?:Operation|Connection) timed out"
)


class GitError(Problem):
    def __init__(self, command: str, stderr: str) -> None:
        self.stderr = stderr
        self.reason = _explained(stderr)
        super().__init__(f"`git {command}` failed. {self.reason}")


@dataclass(frozen=True)
class Git:
    _processes: Processes
    root: Path
    program: str = "git"
    variables: Mapping[str, str] = field(default_factory=dict)
    _settings: tuple[str, ...] = _SETTINGS
    _folder: str = "."

    def run_by(self, processes: Processes) -> "Git":
        return replace(self, _processes=processes)

    def within(self, submodule: str) -> "Git":
        return replace(self, root=self.root / submodule)

    def in_work_tree(self, folder: str) -> "Git":
        """git changes to the folder itself, because it may exist only inside the sandbox."""
        return replace(self, _folder=folder)

    def configured(self, *settings: str) -> "Git":
        return replace(self, _settings=(*self._settings, *settings))

    async def __call__(self, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> str:
        return (await self.raw(*args, stdin=stdin, env=env)).decode(errors="replace").strip()

    async def raw(self, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
        return (await self.run(*args, stdin=stdin, env=env)).stdout

    async def run(self, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> Completed:
        done = await self._run(args, stdin, env)
        if done.code:
            raise GitError(args[0], done.stderr.decode(errors="replace"))
        return done

    async def ok(self, *args: str) -> bool:
        return (await self._run(args, b"", None)).code == 0

    async def find(self, *args: str) -> str:
        """The answer to a question that may have none, such as a merge base."""
        done = await self._run(args, b"", None)
        return "" if done.code else done.stdout.decode(errors="replace").strip()

    async def paths(self, command: str, *args: str, env: Mapping[str, str] | None = None) -> list[str]:
        output = await self.raw(command, "-z", *args, env=env)
        return [os.fsdecode(path) for path in output.split(b"\0") if path]

    async def untracked(self, *options: str, env: Mapping[str, str] | None = None) -> list[str]:
        return await self.paths("ls-files", "--others", "--exclude-standard", *options, env=env)

    async def sizes(self, blobs: Iterable[str]) -> dict[str, int]:
        if not (names := "\n".join(set(blobs))):
            return {}
        rows = (await self("cat-file", "--batch-check=%(objectname) %(objectsize)", stdin=names.encode())).splitlines()
        return {name: int(size) for name, size in map(str.split, rows) if size.isdigit()}

    async def attribute(
        self, name: str, paths: Sequence[str], *options: str, env: Mapping[str, str] | None = None
    ) -> dict[str, str]:
        fields = await self("check-attr", *options, "-z", "--stdin", name, stdin=path_list(paths), env=env)
        return dict(zip(paths, fields.split("\0")[2::3], strict=True))

    async def in_lfs(self, paths: Sequence[str]) -> list[str]:
        return [path for path, name in (await self.attribute("filter", paths)).items() if name == "lfs"]

    async def remote(self, *args: str) -> None:
        """A fetch or a push, repeated while the fault is a transient one. Both are safe to repeat."""
        deadline = time.monotonic() + RETRY_SECONDS
        for pause in pauses():
            try:
                await self.raw(*args)
                return
            except GitError as error:
                if time.monotonic() > deadline or not _TRANSIENT.search(error.stderr):
                    raise
                await asyncio.sleep(pause)

    @asynccontextmanager
    async def stream(self, *args: str, stdin: bytes | AsyncIterable[bytes]) -> AsyncIterator[asyncio.StreamReader]:
        """For input or output that is too large to keep. Read the output to its end."""
        async with self._started(args, None) as process:
            assert process.stdout and process.stderr
            feeding, complaint = asyncio.create_task(_feed(process, stdin)), asyncio.create_task(process.stderr.read())
            try:
                with suppress(asyncio.IncompleteReadError):  # git then says why
                    yield process.stdout
                await feeding
                if await process.wait():
                    raise GitError(args[0], (await complaint).decode(errors="replace"))
            finally:
                feeding.cancel()
                complaint.cancel()

    async def _run(self, args: tuple[str, ...], stdin: bytes, env: Mapping[str, str] | None) -> Completed:
        async with self._started(args, env) as process:
            out, err = await process.communicate(stdin)
            return Completed(await process.wait(), out, err)

    @asynccontextmanager
    async def _started(self, args: tuple[str, ...], env: Mapping[str, str] | None) -> AsyncIterator[Process]:
        settings = (word for setting in self._settings for word in ("-c", setting))
        argv = [self.program, "-C", self._folder, *settings, *args]
        env = {**_ENVIRONMENT, **self.variables, **(env or {})}
        process = None
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                process = await self._processes.start(
                    argv, cwd=self.root, env=env, stdin=PIPE, stdout=PIPE, stderr=PIPE
                )
                yield process
        except TimeoutError:
            raise GitError(args[0], f"timed out after {TIMEOUT_SECONDS} seconds") from None
        except FileNotFoundError:
            raise Problem("git is not installed on this runner.", "Install git 2.32 or later.") from None
        finally:
            if process and process.returncode is None:
                kill_group(process.pid)
                with suppress(TimeoutError):  # a child that left the group may still hold the pipes
                    await asyncio.wait_for(process.wait(), END_SECONDS)


async def _feed(process: Process, content: bytes | AsyncIterable[bytes]) -> None:
    assert process.stdin
    with suppress(ConnectionError), closing(process.stdin):  # if git has ended, its exit code says why
        if isinstance(content, bytes):
            process.stdin.write(content)
            return
        async for chunk in content:
            process.stdin.write(chunk)
            await process.stdin.drain()


def path_list(paths: Iterable[str]) -> bytes:
    """Paths as `-z --stdin` takes them."""
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


def _explained(stderr: str) -> str:
    """One sentence with the part of git's output that says why: the server's words if there are any."""
    if "No space left on device" in stderr:
        return "The runner's disk is full."
    lines = [line.strip() for line in stderr.splitlines() if not line.startswith("hint:")]
    remote = [line for line in lines if line.startswith("remote:")]
    remote += re.findall(r"\[remote rejected\] .*? \((.*)\)$", stderr, re.MULTILINE)
    if not remote and (status := re.search(r"returned error: (\d+)", stderr)):
        return f"The server answered with status {status[1]}."
    errors = [line for line in lines if line.startswith(("fatal:", "error:"))]
    said = (re.sub(r"^(remote:|fatal:|error:|\s)+", "", line) for line in remote or errors[:1] or lines[-2:])
    words = shorten(" ".join(dict.fromkeys(said)), REASON_WIDTH, placeholder=" …")
    speaker = "The server" if remote else "git"
    return f"{speaker} said: {code(words)}." if words else ""
