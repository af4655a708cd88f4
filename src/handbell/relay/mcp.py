"""The tools of GitHub's own MCP server, under the same rules as every other way to GitHub."""

import asyncio
import json
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from handbell.domain.errors import Problem
from handbell.domain.tool import Tool, ToolError
from handbell.domain.write import Write
from handbell.forge.protocol import Credential
from handbell.forge.write_gate import WriteGate
from handbell.policy.requests import cleaned
from handbell.relay.api import without_clone_tokens
from handbell.relay.container import Container
from handbell.relay.hosted_mcp import WITHHELD
from handbell.relay.server import Relay

_EXPIRED = re.compile(r"401.*Bad credentials", re.DOTALL)


@asynccontextmanager
async def github_mcp_tools(relay: Relay) -> AsyncIterator[list[Tool]]:
    """Runs the server, and yields its tools. Raises Problem if it cannot start."""
    assert relay.forge
    container = Container(relay.job, relay.processes)
    bridge = _Bridge(container, relay.forge.tokens.run, relay.forge.gate)
    try:
        yield await bridge.tools()
    finally:
        await container.stop()


class _Bridge:
    def __init__(self, container: Container, credential: Credential, gate: WriteGate) -> None:
        self._container = container
        self._credential = credential
        self._gate = gate
        self._lock = asyncio.Lock()

    async def tools(self) -> list[Tool]:
        answer = await self._container.request(await self._credential.token(), "tools/list", {})
        return [
            Tool(tool["name"], tool.get("description", ""), tool["inputSchema"], partial(self._call, tool))
            for tool in answer["result"]["tools"]
        ]

    async def _call(self, tool: Mapping[str, Any], arguments: dict[str, Any]) -> str:
        name, clean = tool["name"], cleaned(arguments, self._gate.clean)
        write = None if tool.get("annotations", {}).get("readOnlyHint") else self._gate.forge.classify_tool(name, clean)
        try:
            if write:
                return await self._write(replace(write, author="tool"), name, clean)
            return await self._run(name, arguments)
        except Problem as error:
            raise ToolError(self._gate.redact(str(error))) from error

    async def _write(self, write: Write, tool: str, arguments: dict[str, Any]) -> str:
        admitted = await self._gate.admit(write)
        if admitted.withheld:
            return WITHHELD
        try:
            text = await self._run(tool, arguments)
        except ToolError as error:
            self._gate.refused(write, str(error))
            raise
        answer = None
        with suppress(ValueError):
            answer = json.loads(text)
        await self._gate.accepted(admitted, answer)
        return text

    async def _run(self, tool: str, arguments: dict[str, Any]) -> str:
        async with self._lock:
            token = await self._credential.token()
            text, failed = await self._try(token, tool, arguments)
            if failed and _EXPIRED.search(text) and await self._credential.renew(token):
                text, failed = await self._try(await self._credential.token(), tool, arguments)
        if failed:
            raise ToolError(text)
        return text

    async def _try(self, token: str, tool: str, arguments: dict[str, Any]) -> tuple[str, bool]:
        answer = await self._container.request(token, "tools/call", {"name": tool, "arguments": arguments})
        result = answer.get("result") or {"isError": True, "content": [{"text": answer["error"]["message"]}]}
        parts = [part.get("resource", part).get("text", "[binary content]") for part in result.get("content") or ()]
        text = without_clone_tokens("\n".join(parts).replace(token, "[REDACTED]").encode()).decode()
        return text, bool(result.get("isError"))
