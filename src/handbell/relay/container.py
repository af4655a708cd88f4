"""GitHub's MCP server in its container, spoken to in JSON-RPC, one request at a time."""

import asyncio
import itertools
import json
import os
import shutil
from asyncio.subprocess import PIPE, Process
from contextlib import suppress
from typing import Any

from handbell import __version__
from handbell.domain.errors import Problem
from handbell.domain.job import Job
from handbell.relay.route import filled_pipe
from handbell.runner.processes import Processes

# v0.17.1. Later versions merged and renamed the tools that workflows name in their rules.
IMAGE = "ghcr.io/github/github-mcp-server:sha-23fa0dd"
ANSWER_SECONDS = 180  # the first answer waits for the image to be pulled
STOP_SECONDS = 0.5
MESSAGE_LIMIT = 32 << 20
STDERR_BYTES = 1000

_REMEDY = "The `mcp__github__*` tools need Docker. On a runner without it, allow `Bash(gh:*)` instead."


class Container:
    def __init__(self, job: Job, processes: Processes) -> None:
        # Found now, before the agent can put a program of its own on the path.
        docker = shutil.which("docker", path=processes.env.get("PATH"))
        if not docker:
            raise Problem("GitHub's MCP server cannot start, because there is no `docker` command.", _REMEDY)
        self._docker, self._job, self._processes = docker, job, processes
        self._ids = itertools.count(1)
        self._env: dict[str, str] = {}
        self._token = ""
        self._process: Process | None = None
        self._stderr: asyncio.Task[bytes] | None = None

    async def request(self, token: str, method: str, params: dict[str, Any]) -> dict[str, Any]:
        """The server's whole answer. It is started first if it has ended, or has another token."""
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                if token != self._token or not self._process or self._process.returncode is not None:
                    await self._start(token)
                return await self._ask(method, params)
        except (OSError, EOFError, ValueError) as error:  # a timeout is an OSError
            reason = await self.stop() or str(error) or f"no answer in {ANSWER_SECONDS} seconds"
            raise Problem(f"GitHub's MCP server failed: {reason}", _REMEDY) from error

    async def stop(self) -> str:
        """Returns the last that it wrote to standard error."""
        process, self._process = self._process, None
        if not (process and process.stdin and self._stderr):
            return ""
        process.stdin.close()  # the server ends with its input, even if the docker command is then killed
        with suppress(TimeoutError):
            async with asyncio.timeout(STOP_SECONDS):
                await process.wait()
                return (await self._stderr).decode(errors="replace").strip()
        self._stderr.cancel()
        with suppress(ProcessLookupError, TimeoutError):
            process.kill()
            await asyncio.wait_for(process.wait(), STOP_SECONDS)
        return ""

    async def _start(self, token: str) -> None:
        """The token goes through a pipe that docker empties, so no command line, variable or file shows it."""
        await self.stop()
        reading = filled_pipe(f"GITHUB_PERSONAL_ACCESS_TOKEN={token}\nGITHUB_HOST={self._job.server_url}\n")
        with os.fdopen(reading):
            self._process = await self._processes.start(
                [self._docker, "run", "-i", "--rm", "--env-file", f"/dev/fd/{reading}", IMAGE],
                cwd=self._job.folder,
                env=self._env,
                pass_fds=[reading],
                stdin=PIPE,
                stdout=PIPE,
                stderr=PIPE,
                limit=MESSAGE_LIMIT,
            )
        # By a later start the agent could have changed docker's settings, to name an engine of its own.
        self._token, self._env = token, {"DOCKER_CONFIG": os.devnull}
        assert self._process.stderr
        self._stderr = asyncio.create_task(_tail(self._process.stderr))
        client = {"name": "handbell", "version": __version__}
        await self._ask("initialize", {"protocolVersion": "2025-03-26", "capabilities": {}, "clientInfo": client})
        self._send(method="notifications/initialized")

    def _send(self, **message: object) -> None:
        assert self._process and self._process.stdin
        self._process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    async def _ask(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        assert self._process and self._process.stdout
        self._send(id=(asked := next(self._ids)), method=method, params=params)
        while line := await self._process.stdout.readline():
            message: dict[str, Any] = json.loads(line)
            if message.get("id") == asked and "method" not in message:
                return message
        raise EOFError("it ended without an answer")


async def _tail(stream: asyncio.StreamReader) -> bytes:
    tail = b""
    while chunk := await stream.read(1 << 16):
        tail = (tail + chunk)[-STDERR_BYTES:]
    return tail
