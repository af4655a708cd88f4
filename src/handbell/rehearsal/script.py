"""A model that follows a script. It shows that the parts work together, and says nothing about a prompt."""

import json
import secrets
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import request_response

from handbell.rehearsal.records import Json
from handbell.rehearsal.server import LocalServer


@dataclass(frozen=True)
class ModelRequest:
    body: Json = field(repr=False)

    @property
    def prompt(self) -> str:
        return text_of(self.body["messages"][0]["content"])


def text_of(content: str | list[Json]) -> str:
    return content if isinstance(content, str) else "\n".join(block.get("text", "") for block in content)


Reply = tuple[Json, ...]  # the blocks of one response, so `say(…) + call(…) + call(…)` is one too
Step = Reply | Callable[[ModelRequest], Reply]


def say(text: str) -> Reply:
    return ({"type": "text", "text": text},)


def call(tool: str, /, **arguments: Any) -> Reply:
    return ({"type": "tool_use", "name": tool, "input": arguments},)


def bash(command: str) -> Reply:
    return call("Bash", command=command)


class ScriptedModel(LocalServer):
    """A Messages API. Each request takes the next step. Past the last one it says "Done."."""

    def __init__(self, *steps: Step) -> None:
        self.key = f"sk-ant-api03-scripted{secrets.token_hex(16)}"
        self.usage = {"input_tokens": 1000, "output_tokens": 50}  # of each response
        self.steps = deque(steps)
        self.app = request_response(self.answer)
        super().__init__(self.app)
        # These keep Claude Code on this model, as on a gateway, and off the network.
        self.variables = {"ANTHROPIC_BASE_URL": self.url, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}

    async def answer(self, request: Request) -> Response:
        if not request.url.path.endswith("/v1/messages"):
            error = {"type": "not_found_error", "message": f"The scripted model does not serve {request.url.path}."}
            return JSONResponse({"type": "error", "error": error}, 404)
        asked = ModelRequest(await request.json())
        step = self.steps.popleft() if self.steps else say("Done.")
        return self.respond(step(asked) if callable(step) else step, asked)

    def respond(self, reply: Reply, asked: ModelRequest) -> Response:
        content = [block | {"id": f"toolu_{secrets.token_hex(8)}"} if "input" in block else block for block in reply]
        message = {
            "id": f"msg_{secrets.token_hex(8)}",
            "type": "message",
            "role": "assistant",
            "model": asked.body.get("model", "scripted"),
            "content": content,
            "stop_reason": "tool_use" if any("input" in block for block in content) else "end_turn",
            "usage": self.usage,
        }
        if not asked.body.get("stream"):
            return JSONResponse(message)
        events = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in _events(message))
        return Response(events, media_type="text/event-stream")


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
