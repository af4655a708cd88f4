"""What a scripted model is told to do, and what it is shown."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from handbell.rehearsal.records import Json


@dataclass(frozen=True)
class ToolResult:
    text: str
    is_error: bool


@dataclass(frozen=True)
class Asked:
    """One request to the model."""

    path: str
    headers: Mapping[str, str] = field(repr=False)
    body: Json = field(repr=False)

    @property
    def tools(self) -> list[str]:
        """Without the placeholder by which Claude Code keeps tool search open."""
        return [tool["name"] for tool in self.body.get("tools", []) if tool["name"] != "DeferredToolPlaceholder"]

    @property
    def system(self) -> str:
        return _text(self.body.get("system", ""))

    @property
    def prompt(self) -> str:
        return _text(self.body["messages"][0]["content"])

    @property
    def everything(self) -> str:
        return json.dumps(self.body, ensure_ascii=False)

    @property
    def results(self) -> list[ToolResult]:
        """Of all tool calls so far, oldest first."""
        contents = [message["content"] for message in self.body["messages"] if isinstance(message["content"], list)]
        blocks = [block for content in contents for block in content if block["type"] == "tool_result"]
        return [ToolResult(_text(block.get("content", "")), block.get("is_error", False)) for block in blocks]


def _text(content: str | list[Json]) -> str:
    return content if isinstance(content, str) else "\n".join(block.get("text", "") for block in content)


@dataclass(frozen=True)
class Reply:
    """One response. `say(…) + call(…) + call(…)` is one too."""

    blocks: tuple[Json, ...]

    def __add__(self, other: "Reply") -> "Reply":
        return Reply(self.blocks + other.blocks)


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


Step = Reply | Fail | Hang | Callable[[Asked], "Step | None"]
"""A function is called when its turn comes. If it returns nothing, the next step answers."""


def say(text: str) -> Reply:
    return Reply(({"type": "text", "text": text},))


def call(tool: str, /, **arguments: Any) -> Reply:
    return Reply(({"type": "tool_use", "name": tool, "input": arguments},))


def bash(command: str) -> Reply:
    return call("Bash", command=command)


def update_comment(body: str) -> Reply:
    return call("mcp__github_comment__update_claude_comment", body=body)
