"""The scripted model, with what only tests need: a record of requests, failures, and the routes around the model."""

import asyncio
import json
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from uuid import uuid4

from starlette.responses import JSONResponse, Response

from handbell.rehearsal.script import ModelRequest, Reply, ScriptedModel, call, say, text_of


@dataclass(frozen=True)
class ToolResult:
    text: str
    is_error: bool


@dataclass(frozen=True)
class RecordedRequest(ModelRequest):
    path: str
    headers: Mapping[str, str] = field(repr=False)

    @property
    def tools(self) -> list[str]:
        """Without the placeholder by which Claude Code keeps tool search open."""
        return [tool["name"] for tool in self.body.get("tools", []) if tool["name"] != "DeferredToolPlaceholder"]

    @property
    def system(self) -> str:
        return text_of(self.body.get("system", ""))

    @property
    def everything(self) -> str:
        return json.dumps(self.body, ensure_ascii=False)

    @property
    def results(self) -> list[ToolResult]:
        """Of all tool calls so far, oldest first."""
        contents = [message["content"] for message in self.body["messages"] if isinstance(message["content"], list)]
        blocks = [block for content in contents for block in content if block["type"] == "tool_result"]
        return [ToolResult(text_of(block.get("content", "")), block.get("is_error", False)) for block in blocks]


@dataclass(frozen=True)
class Fail:
    """An API error. Claude Code's own retries, if allowed, take the following steps."""

    status: int = 500
    message: str = "Scripted failure"
    kind: str = "api_error"
    retry: bool = False


@dataclass(frozen=True)
class Hang:
    """No response, until the client gives up."""


def update_comment(body: str) -> Reply:
    return call("mcp__github_comment__update_claude_comment", body=body)


class FakeModel(ScriptedModel):
    """A step may also be `Fail` or `Hang`. A function may return any step, or nothing, and the next step answers."""

    def __init__(self, *steps):
        self.requests: list[RecordedRequest] = []
        self.grants = []  # what federation offered in exchange for the key
        self.managed_settings = {}  # what the organisation's administrator has set
        self.hanging = threading.Event()
        super().__init__(*steps)

    def script(self, *steps):
        self.steps.extend(steps)

    @property
    def results(self):
        """What the tool calls of the latest conversation returned."""
        return self.requests[-1].results

    async def answer(self, request):
        path = request.url.path
        if path.endswith("/v1/oauth/token"):
            self.grants.append(await request.json())
            return JSONResponse({"access_token": self.key, "token_type": "Bearer", "expires_in": 600})
        if path == "/api/claude_code/settings" and self.managed_settings and self._has_key(request):
            return JSONResponse({"uuid": str(uuid4()), "checksum": "sha256:0", "settings": self.managed_settings})
        if path == "/api/claude_code/policy_limits" and self._has_key(request):
            return JSONResponse({"restrictions": {}})
        if path == "/api/web/domain_info":
            return JSONResponse({"domain": request.query_params.get("domain"), "can_fetch": True})
        return await (self._answer_message(request) if path.endswith("/v1/messages") else super().answer(request))

    async def _answer_message(self, request):
        asked = RecordedRequest(await request.json(), request.url.path, request.headers)
        self.requests.append(asked)
        if not self._has_key(request):
            return _error(Fail(401, "invalid x-api-key", "authentication_error"))
        step = await self._next_step(asked)
        if isinstance(step, Hang):
            self.hanging.set()
            await request.receive()  # all that is left to receive is the disconnection
            return Response(status_code=504)
        return _error(step) if isinstance(step, Fail) else self.respond(step, asked)

    def _has_key(self, request):
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        return self.key in (request.headers.get("x-api-key"), bearer)

    async def _next_step(self, asked):
        step = None
        while not isinstance(step, tuple | Fail | Hang):
            if step:
                step = await asyncio.to_thread(step, asked)
            else:
                step = self.steps.popleft() if self.steps else say("Done.")
        return step


def _error(failure):
    body = {"type": "error", "error": {"type": failure.kind, "message": failure.message}}
    return JSONResponse(body, failure.status, {"x-should-retry": json.dumps(failure.retry), "retry-after-ms": "1"})
