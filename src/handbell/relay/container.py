"""The tools of GitHub's MCP server in its container, which is spoken to in JSON-RPC, one request at a time."""

import asyncio
import itertools
import json
import os
import re
import shutil
import tempfile
from asyncio.subprocess import PIPE, Process
from contextlib import AsyncExitStack, suppress
from functools import partial

from handbell import __version__
from handbell.domain.errors import Problem
from handbell.domain.tool import Tool, ToolError
from handbell.relay.api import without_clone_tokens
from handbell.relay.mcp import Json, call_tool
from handbell.relay.route import filled_pipe
from handbell.relay.server import Relay

# v0.17.1. Later versions merged and renamed the tools that workflows name in their rules.
IMAGE = "ghcr.io/github/github-mcp-server:sha-23fa0dd"
ANSWER_SECONDS = 180  # the first answer waits for the image to be pulled
STOP_SECONDS = 0.5
MESSAGE_LIMIT = 32 << 20
STDERR_BYTES = 1000

_REMEDY = "The `mcp__github__*` tools need Docker. On a runner without it, allow `Bash(gh:*)` instead."
_EXPIRED = re.compile(r"401.*Bad credentials")


class Container:
    def __init__(self, relay: Relay, cleanup: AsyncExitStack) -> None:
        assert relay.forge
        # Found now, before the agent can put a program of its own on the path.
        if not (docker := shutil.which("docker", path=relay.processes.env.get("PATH"))):
            raise Problem("GitHub's MCP server cannot start, because there is no `docker` command.", _REMEDY)
        self._docker, self._relay = docker, relay
        self._gate, self._credential = relay.forge.gate, relay.forge.tokens.run
        self._ids, self._lock, self._token = itertools.count(1), asyncio.Lock(), ""
        self._process: Process | None = None
        self._stderr = cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        cleanup.push_async_callback(self._stop)

    async def tools(self) -> list[Tool]:
        """Raises Problem if the server cannot start."""
        tools = (await self._request("tools/list", {}))["result"]["tools"]
        return [Tool(t["name"], t.get("description", ""), t["inputSchema"], partial(self._call, t)) for t in tools]

    async def _call(self, tool: Json, arguments: Json) -> str:
        call, send = {"name": tool["name"], "arguments": arguments}, self._send_call
        only_reads = tool.get("annotations", {}).get("readOnlyHint")
        try:
            answer = await (send(call) if only_reads else call_tool(self._gate, call, "tool", send))
        except Problem as error:
            raise ToolError(self._gate.redact(str(error))) from error
        result = answer.get("result") or {"isError": True, "content": [{"text": answer["error"]["message"]}]}
        parts = [part.get("resource", part).get("text", "[binary content]") for part in result.get("content") or ()]
        text = without_clone_tokens("\n".join(parts).encode()).decode()
        if result.get("isError"):
            raise ToolError(text)
        return text

    async def _send_call(self, parameters: Json) -> Json:
        """Once more if the token has expired."""
        async with self._lock:
            answer = await self._request("tools/call", parameters)
            failed = answer.get("result", {"isError": True}).get("isError")
            if failed and _EXPIRED.search(json.dumps(answer)) and await self._credential.renew(self._token):
                return await self._request("tools/call", parameters)
            return answer

    async def _request(self, method: str, parameters: Json) -> Json:
        """The server is started first if it has ended, or has another token."""
        token = await self._credential.token()
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                if token != self._token or not self._process or self._process.returncode is not None:
                    await self._start(token)
                return await self._ask(method, parameters)
        except (OSError, EOFError, ValueError) as error:  # a timeout is an OSError
            await self._stop()
            self._stderr.seek(0)
            said = self._stderr.read()[-STDERR_BYTES:].decode(errors="replace").strip()
            reason = said or str(error) or f"no answer in {ANSWER_SECONDS} seconds"
            raise Problem(f"GitHub's MCP server failed: {reason}", _REMEDY) from error

    async def _stop(self) -> None:
        process, self._process = self._process, None
        if process and process.stdin:
            process.stdin.close()  # the server ends with its input, even if the docker command is then killed
            await asyncio.wait([asyncio.create_task(process.wait())], timeout=STOP_SECONDS)
            with suppress(ProcessLookupError):
                process.kill()

    async def _start(self, token: str) -> None:
        """The token goes through a pipe that docker empties, so no command line, variable or file shows it."""
        await self._stop()
        # By a later start the agent could have changed docker's settings, to name an engine of its own.
        env = {"DOCKER_CONFIG": os.devnull} if self._token else {}
        job, processes, self._token = self._relay.job, self._relay.processes, token
        reading = filled_pipe(f"GITHUB_PERSONAL_ACCESS_TOKEN={token}\nGITHUB_HOST={job.server_url}\n")
        argv = [self._docker, "run", "-i", "--rm", "--env-file", f"/dev/fd/{reading}", IMAGE]
        streams = {"stdin": PIPE, "stdout": PIPE, "stderr": self._stderr, "limit": MESSAGE_LIMIT}
        with os.fdopen(reading):
            self._process = await processes.start(argv, cwd=job.folder, env=env, pass_fds=[reading], **streams)
        client = {"name": "handbell", "version": __version__}
        await self._ask("initialize", {"protocolVersion": "2025-03-26", "capabilities": {}, "clientInfo": client})
        self._send(method="notifications/initialized")

    def _send(self, **message: object) -> None:
        assert self._process and self._process.stdin
        self._process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    async def _ask(self, method: str, parameters: Json) -> Json:
        assert self._process and self._process.stdout
        self._send(id=(asked := next(self._ids)), method=method, params=parameters)
        while line := await self._process.stdout.readline():
            message: Json = json.loads(line.replace(self._token.encode(), b"[REDACTED]"))
            if message.get("id") == asked and "method" not in message:
                return message
        raise EOFError("it ended without an answer")
