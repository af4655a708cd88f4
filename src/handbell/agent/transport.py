"""The SDK's line to a Claude Code that handbell started itself.

The SDK's own transport cannot take a variable out of the environment, confine the child, or show the raw messages.
"""

import asyncio
import json
from asyncio.subprocess import Process
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Any

from claude_agent_sdk import ClaudeSDKClient, Transport

from handbell.agent.transcript import Message
from handbell.domain.errors import Problem

ANSWER_SECONDS = 60
EXIT_SECONDS = 3
OLDEST_CLAUDE = "2.1.59"
_UNKNOWN_REQUEST = "Unsupported control request subtype"
_STDERR_LINES = 20
_PROTOCOL_TYPES = ("control_", "command_lifecycle")


class ProcessTransport(Transport):
    def __init__(self, process: Process, on_message: Callable[[Message], None]) -> None:
        assert process.stdin and process.stdout and process.stderr
        self._process, self._stdin, self._stdout = process, process.stdin, process.stdout
        self._on_message = on_message
        self._stderr: deque[str] = deque(maxlen=_STDERR_LINES)
        self._listening = asyncio.create_task(self._listen(process.stderr))

    async def connect(self) -> None:
        """The process is running already."""

    def is_ready(self) -> bool:
        return not self._stdin.is_closing()

    async def write(self, data: str) -> None:
        self._stdin.write(data.encode())
        await self._stdin.drain()

    async def read_messages(self) -> AsyncIterator[dict[str, Any]]:
        has_spoken = False
        async for line in self._stdout:
            try:
                message = json.loads(line)
                if rb"\ud" in line:  # JavaScript can cut a character in half, and a half cannot be encoded
                    message = json.loads(json.dumps(message, ensure_ascii=False).encode(errors="replace"))
            except ValueError:
                continue  # a wrapper script's chatter, or a line that a crash cut off
            if isinstance(message, dict):
                if not str(message.get("type")).startswith(_PROTOCOL_TYPES) and not message.get("sdk_host_only"):
                    self._on_message(message)
                has_spoken = True
                yield message
        if not has_spoken:  # without an error, the SDK would wait a minute for its first answer
            raise EOFError("It wrote nothing.")

    async def end_input(self) -> None:
        self._stdin.close()

    async def close(self) -> None:
        self._stdin.close()

    async def finish(self) -> tuple[int | None, str]:
        """Lets Claude Code save its session and exit. Returns its exit code, if it did, and the end of its errors."""
        self._stdin.close()
        with suppress(TimeoutError):
            async with asyncio.timeout(EXIT_SECONDS):
                await asyncio.shield(self._listening)
                await self._process.wait()
        return self._process.returncode, "".join(self._stderr).strip()

    async def _listen(self, stderr: asyncio.StreamReader) -> None:
        async for line in stderr:
            self._stderr.append(line[:500].decode(errors="replace"))


async def ask_claude(client: ClaudeSDKClient, subtype: str) -> dict[str, Any]:
    """A control request that the SDK has no public method for. The answer is empty where an old CLI has none.

    One that does not even refuse it lacks `claudeMdExcludes`, and would load a pull request's own instructions.
    """
    assert client._query
    try:
        return dict(await client._query._send_control_request({"subtype": subtype}, ANSWER_SECONDS))
    except Exception as error:
        if isinstance(error.__cause__, TimeoutError):
            raise Problem(
                f"Claude Code did not answer `{subtype}` in {ANSWER_SECONDS} seconds. It may be too old.",
                f"If `path_to_claude_code_executable` is set, remove it, or name version {OLDEST_CLAUDE} or later.",
            ) from None
        if _UNKNOWN_REQUEST in str(error):
            return {}
        if isinstance(error, ConnectionError | EOFError):  # it has died, and its exit code and errors say more
            raise
        raise Problem(
            f"Claude Code could not answer `{subtype}` ({error}), so the rules in force are not known.",
            "Run it again. If `path_to_claude_code_executable` is set, remove it.",
        ) from None
