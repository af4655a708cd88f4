"""What a scripted model is told to do, and what it is shown."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from handbell.rehearsal.records import Json


@dataclass(frozen=True)
class ModelRequest:
    body: Json = field(repr=False)

    @property
    def prompt(self) -> str:
        return text_of(self.body["messages"][0]["content"])


def text_of(content: str | list[Json]) -> str:
    return content if isinstance(content, str) else "\n".join(block.get("text", "") for block in content)


@dataclass(frozen=True)
class Reply:
    """One response. `say(…) + call(…) + call(…)` is one too."""

    blocks: tuple[Json, ...]

    def __add__(self, other: "Reply") -> "Reply":
        return Reply(self.blocks + other.blocks)


Step = Reply | Callable[[ModelRequest], Reply]


def say(text: str) -> Reply:
    return Reply(({"type": "text", "text": text},))


def call(tool: str, /, **arguments: Any) -> Reply:
    return Reply(({"type": "tool_use", "name": tool, "input": arguments},))


def bash(command: str) -> Reply:
    return call("Bash", command=command)
