"""Claude Code's messages, as far as handbell reads them, and the execution file that holds them."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, TypeAdapter, ValidationError, model_validator

from handbell.domain.errors import Problem

MAX_EXECUTION_FILE_BYTES = 512 * 1024 * 1024

_NO_MODEL = "<synthetic>"  # marks Claude Code's own text, such as a provider's error, in the form of a response
_REMEDY = "Give the file that the step's `execution_file` output names: one JSON array of Claude Code's messages."


def read_execution_file(path: Path) -> list[dict[str, Any]]:
    try:
        if path.stat().st_size > MAX_EXECUTION_FILE_BYTES:
            raise Problem(f"{path} is larger than {MAX_EXECUTION_FILE_BYTES >> 20} MiB, the limit.", _REMEDY)
        messages = json.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise Problem(f"{path} cannot be read: {error.strerror}.", _REMEDY) from error
    except UnicodeDecodeError as error:
        raise Problem(f"{path} is not UTF-8 text.", "Save it as UTF-8, as the action writes it.") from error
    except (ValueError, RecursionError) as error:
        raise Problem(f"{path} is not valid JSON: {error}.", _REMEDY) from error
    if not isinstance(messages, list) or not all(isinstance(item, dict) and "type" in item for item in messages):
        raise Problem(f"{path} is JSON, but not an execution file.", _REMEDY)
    return messages


class _Part(BaseModel, defer_build=True):  # built when a transcript is first read
    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, data: Any) -> Any:
        return {key: value for key, value in data.items() if value is not None} if isinstance(data, dict) else data


def _as_blocks(content: Any) -> Any:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _count(*names: str) -> Any:
    return Field(0, validation_alias=AliasChoices(*names), ge=0, lt=2**53)


class Tokens(_Part):
    fresh: int = _count("input_tokens", "inputTokens")
    cache_read: int = _count("cache_read_input_tokens", "cacheReadInputTokens")
    cache_written: int = _count("cache_creation_input_tokens", "cacheCreationInputTokens")
    output: int = _count("output_tokens", "outputTokens")

    @property
    def input(self) -> int:
        return self.fresh + self.cache_read + self.cache_written

    @classmethod
    def total(cls, parts: Iterable["Tokens"]) -> "Tokens":
        counts = [dict(part) for part in parts]
        return cls.model_construct(None, **{name: sum(count[name] for count in counts) for name in cls.model_fields})


class ContentBlock(_Part):
    """Text, a tool call, a tool's result, or something else that has none of their fields."""

    type: str = ""
    text: str = ""
    id: str = ""
    name: str = ""
    input: Any = None
    tool_use_id: str = ""
    is_error: bool = False
    content: Any = None

    @property
    def output(self) -> str:
        blocks = _as_blocks(self.content)
        parts = [part for part in blocks if isinstance(part, dict)] if isinstance(blocks, list) else []
        return "\n".join(str(part.get("text", f"({part.get('type')})")) for part in parts)


class MessageBody(_Part):
    id: str = ""
    model: str = ""
    content: Annotated[list[ContentBlock], BeforeValidator(_as_blocks)] = []
    usage: Tokens = Tokens()


class ChatMessage(_Part):
    type: Literal["assistant", "user"]
    message: MessageBody
    parent_tool_use_id: str = ""  # set for a subagent's

    @property
    def is_from_model(self) -> bool:
        return self.message.model != _NO_MODEL


class McpServer(_Part):
    name: str
    status: str = ""


class SystemMessage(_Part):
    type: Literal["system"]
    subtype: str = ""
    session_id: str = ""
    model: str = ""
    cwd: str = ""
    tools: list[str] = []
    mcp_servers: list[McpServer] = []
    tool_use_id: str = ""


class DeniedCall(_Part):
    tool_name: str = ""
    tool_use_id: str = ""
    tool_input: dict[str, Any] = {}


class ResultMessage(_Part):
    """Cost and tokens count from the session's start; turns and time only from the previous result."""

    type: Literal["result"]
    subtype: str = ""
    is_error: bool = False
    result: str = ""
    session_id: str = ""
    num_turns: int = 0
    duration_ms: float = Field(0, allow_inf_nan=False)
    total_cost_usd: float | None = Field(None, allow_inf_nan=False)
    usage: Tokens = Tokens()
    tokens_by_model: dict[str, Tokens] = Field({}, alias="modelUsage")
    permission_denials: list[DeniedCall] = []


KnownMessage = ChatMessage | SystemMessage | ResultMessage
_MESSAGE: TypeAdapter[KnownMessage] = TypeAdapter(
    Annotated[KnownMessage, Field(discriminator="type")], config={"defer_build": True}
)


def known_messages(messages: Iterable[Mapping[str, Any]]) -> Iterator[KnownMessage]:
    """Skips the other kinds, of which Claude Code gains more with every release."""
    for message in messages:
        with suppress(ValidationError):
            yield _MESSAGE.validate_python(message)


class TurnCounter:
    """A turn is a response of the main agent. It arrives as one message for each of its blocks, all with its id."""

    def __init__(self) -> None:
        self.turns = 0
        self._last_id = ""

    def add(self, message_id: str) -> None:
        self.turns += not message_id or message_id != self._last_id
        self._last_id = message_id


def assistant_messages(messages: Iterable[KnownMessage]) -> Iterator[tuple[int, ChatMessage]]:
    """Each with the main agent's turn, from 0."""
    counter = TurnCounter()
    for chat in messages:
        if isinstance(chat, ChatMessage) and chat.type == "assistant":
            if not chat.parent_tool_use_id and chat.is_from_model:
                counter.add(chat.message.id)
            yield max(counter.turns - 1, 0), chat


def tool_results(messages: Iterable[KnownMessage]) -> dict[str, ContentBlock]:
    """By the id of their call."""
    blocks = (block for chat in messages if isinstance(chat, ChatMessage) for block in chat.message.content)
    return {block.tool_use_id: block for block in blocks if block.type == "tool_result"}
