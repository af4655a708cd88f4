"""The tools of GitHub's own MCP server, under the same rules as every other way to GitHub."""

import asyncio
import json
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any
from urllib.parse import unquote

from handbell.domain.errors import Problem
from handbell.domain.write import Move, Write, kind_of
from handbell.forge.github.client import Credential
from handbell.forge.write_gate import WriteGate
from handbell.policy.writes import UNCLASSIFIED, Refusal, branch_ref, cleaned, is_harmless, words
from handbell.relay.api import without_clone_tokens
from handbell.relay.container import Container
from handbell.relay.server import Relay
from handbell.tools.spec import Tool, ToolError

_READS = ("get_", "list_", "search_", "download_")
_FREE_TEXT = ("body", "title", "content", "message", "description", "commit_title", "commit_message")
_EXPIRED = re.compile(r"401.*Bad credentials", re.DOTALL)


@asynccontextmanager
async def github_mcp_tools(relay: Relay) -> AsyncIterator[list[Tool]]:
    """Runs the server, and yields its tools. Raises Problem if it cannot start."""
    assert relay.github
    container = Container(relay.job, relay.processes)
    bridge = _Bridge(container, relay.github.credential, relay.github.gate)
    try:
        yield await bridge.tools()
    finally:
        await container.stop()


def classify(tool: str, arguments: Mapping[str, Any]) -> Write:
    what, repository = f"mcp__github__{tool}", f"{arguments.get('owner')}/{arguments.get('repo')}"
    if _leaves_its_route(arguments):
        return Write(what, objection="`owner`, `repo`, and each path and name must be plain, without `..` or `?`.")
    match tool, arguments:
        case "create_or_update_file" | "push_files" | "delete_file", _:
            ref = branch_ref(arguments["branch"]) if arguments.get("branch") else ""
            return Write(what, str(arguments.get("message", "")), moves=(Move("forward", repository, ref),))
        case "create_branch", {"branch": str(branch)}:
            return Write(what, moves=(Move("create", repository, f"refs/heads/{branch}"),))
        case "update_pull_request_branch", {"pullNumber": int(number) | float(number)} if number >= 1:
            return Write(what, moves=(Move("forward", repository, pull=int(number)),))
    if not is_harmless(tool):
        return Write(what, objection=UNCLASSIFIED)
    return Write(what, words(arguments), kind_of(tool, arguments))


def _leaves_its_route(arguments: Mapping[str, Any]) -> bool:
    """The server puts arguments into addresses unescaped, where one could lead a write to another route."""
    names = [str(arguments[key]) for key in ("owner", "repo") if key in arguments]
    others = [value for key, value in arguments.items() if isinstance(value, str) and key not in _FREE_TEXT]
    return (
        not all(re.fullmatch(r"[\w.-]+", name) for name in names)
        or any(".." in unquote(value).split("/") for value in others)
        or ("branch" in arguments and "?" in str(arguments.get("path")))  # the rest would be read as parameters
    )


class _Bridge:
    def __init__(self, container: Container, credential: Credential, gate: WriteGate) -> None:
        self._container = container
        self._credential = credential
        self._gate = gate
        self._turn = asyncio.Lock()

    async def tools(self) -> list[Tool]:
        answer = await self._container.request(await self._credential.token(), "tools/list", {})
        return [
            Tool(tool["name"], tool.get("description", ""), tool["inputSchema"], partial(self._call, tool))
            for tool in answer["result"]["tools"]
        ]

    async def _call(self, tool: Mapping[str, Any], arguments: dict[str, Any]) -> str:
        reads = tool.get("annotations", {}).get("readOnlyHint") or tool["name"].startswith(_READS)
        try:
            return await (self._run if reads else self._write)(tool["name"], arguments)
        except (Refusal, Problem) as error:
            raise ToolError(self._gate.redact(str(error))) from error

    async def _write(self, tool: str, arguments: dict[str, Any]) -> str:
        arguments = cleaned(arguments, self._gate.clean)
        write = classify(tool, arguments)
        admitted = await self._gate.admit(write)
        if admitted.withheld:
            return "Done. This is a dry run, so GitHub will not show it."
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
        async with self._turn:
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
