"""A Messages API that follows a script. It proves the plumbing, and says nothing about a prompt."""

import asyncio
import json
import secrets
import threading
from collections import deque
from collections.abc import Iterator
from typing import Self
from uuid import uuid4

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from handbell.rehearsal.records import Json
from handbell.rehearsal.script import Asked, Fail, Hang, Reply, Step, ToolResult, say
from handbell.rehearsal.server import LocalServer


class ScriptedModel:
    """Each request takes the next step. Past the last one it says "Done."."""

    def __init__(self, *steps: Step) -> None:
        self.key = f"sk-ant-api03-scripted{secrets.token_hex(16)}"
        self.usage = {"input_tokens": 1000, "output_tokens": 50}  # of each response
        self.requests: list[Asked] = []
        self.grants: list[Json] = []  # what federation offered in exchange for the key
        self.managed_settings: Json = {}  # what the organisation's administrator has set
        self.hanging = threading.Event()
        self.steps = deque(steps)
        self._server = LocalServer(self.app)
        self.url = self._server.url

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._server.stop()

    @property
    def variables(self) -> dict[str, str]:
        """What keeps Claude Code on this model as on a gateway, and off the network, without a `LocalInternet`."""
        return {"ANTHROPIC_BASE_URL": self.url, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}

    def script(self, *steps: Step) -> None:
        self.steps.extend(steps)

    @property
    def results(self) -> list[ToolResult]:
        """What the tool calls of the latest conversation returned."""
        return self.requests[-1].results

    async def app(self, scope: Scope, receive: Receive, send: Send) -> None:
        response = await self._answer(Request(scope, receive))
        await response(scope, receive, send)

    async def _answer(self, request: Request) -> Response:
        if request.url.path.endswith("/v1/oauth/token"):
            self.grants.append(await request.json())
            return JSONResponse({"access_token": self.key, "token_type": "Bearer", "expires_in": 600})
        if request.url.path == "/api/claude_code/settings" and self.managed_settings and self._knows(request):
            return JSONResponse({"uuid": str(uuid4()), "checksum": "sha256:0", "settings": self.managed_settings})
        if request.url.path == "/api/claude_code/policy_limits" and self._knows(request):
            return JSONResponse({"restrictions": {}})
        if request.url.path == "/api/web/domain_info":
            return JSONResponse({"domain": request.query_params.get("domain"), "can_fetch": True})
        if not request.url.path.endswith("/v1/messages"):
            return _error(Fail(404, f"The scripted model does not serve {request.url.path}.", "not_found_error"))
        asked = Asked(request.url.path, request.headers, await request.json())
        self.requests.append(asked)
        if not self._knows(request):
            return _error(Fail(401, "invalid x-api-key", "authentication_error"))
        step = await self._next_step(asked)
        if isinstance(step, Hang):
            self.hanging.set()
            await request.receive()  # all that is left to receive is the disconnection
            return Response(status_code=504)
        if isinstance(step, Fail):
            return _error(step)
        message = self._message(step, asked)
        if not asked.body.get("stream"):
            return JSONResponse(message)
        events = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in _events(message))
        return Response(events, media_type="text/event-stream")

    def _knows(self, request: Request) -> bool:
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        return self.key in (request.headers.get("x-api-key"), bearer)

    async def _next_step(self, asked: Asked) -> Reply | Fail | Hang:
        step: Step | None = None
        while not isinstance(step, Reply | Fail | Hang):
            if step:
                step = await asyncio.to_thread(step, asked)
            else:
                step = self.steps.popleft() if self.steps else say("Done.")
        return step

    def _message(self, reply: Reply, asked: Asked) -> Json:
        content = [
            block | {"id": f"toolu_{secrets.token_hex(8)}"} if "input" in block else block for block in reply.blocks
        ]
        return {
            "id": f"msg_{secrets.token_hex(8)}",
            "type": "message",
            "role": "assistant",
            "model": asked.body.get("model", "scripted"),
            "content": content,
            "stop_reason": "tool_use" if any("input" in block for block in content) else "end_turn",
            "usage": self.usage,
        }


def _error(failure: Fail) -> Response:
    body = {"type": "error", "error": {"type": failure.kind, "message": failure.message}}
    return JSONResponse(body, failure.status, {"x-should-retry": json.dumps(failure.retry), "retry-after-ms": "1"})


def _events(message: Json) -> Iterator[Json]:
    yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            empty, delta = block | {"text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            empty = block | {"input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": {"stop_reason": message["stop_reason"]}, "usage": message["usage"]}
    yield {"type": "message_stop"}
