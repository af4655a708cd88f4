"""The session's messages, redacted, and written as they come to a file that is valid JSON at every moment."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from handbell.claude.messages import TurnCounter
from handbell.runner.log import Log
from handbell.secrets.matcher import redact_data

FILE_NAME = "claude-execution-output.json"
SIZE_LIMIT = 128 * 2**20

Message = dict[str, Any]
_END = b"\n]\n"


class Transcript:
    def __init__(self, path: Path, log: Log) -> None:
        self.path = path
        self.messages: list[Message] = []
        self.answer = ""  # the text of the agent's latest message that had any
        self.last_result: Message | None = None
        self._log = log
        self._file: BinaryIO | None = None
        self._size = 0
        self._is_behind = False  # the file lacks a message
        self._counter = TurnCounter()
        self._answer_turn = 0
        self._held: list[Message] = []

    @property
    def turns(self) -> int:
        return self._counter.turns

    def add(self, message: Message) -> None:
        if message.get("type") == "assistant" and not message.get("parent_tool_use_id") and not message.get("error"):
            self._follow(message["message"])
        if message.get("type") == "result":
            self.last_result = message
            self._held.append(message)
        else:
            self._write(message)

    def close(self, verdict: Message | None) -> None:
        """Results come last and `verdict` last of all, since workflows read the run's end from the last element."""
        for result in sorted(self._held, key=lambda result: result is verdict):
            self._write(result)
        self._held.clear()
        if self._file:
            self._file.close()

    def complete(self) -> None:
        """Writes what a full disk refused. Without messages, an earlier step's file must not pass for this run's."""
        with suppress(OSError):
            if self._is_behind or not self.messages:
                self.path.unlink(missing_ok=True)
            if self._is_behind:
                with self.path.open("x", encoding="utf-8") as file:
                    json.dump(self.messages, file, indent=2)

    def _follow(self, body: Message) -> None:
        self._counter.add(body.get("id", ""))
        for block in body.get("content", ()):
            if block.get("type") == "text" and block["text"].strip():
                before = f"{self.answer}\n\n" if self.answer and self._answer_turn == self.turns else ""
                self.answer, self._answer_turn = before + block["text"], self.turns

    def _write(self, message: Message) -> None:
        if self._size > SIZE_LIMIT and message.get("type") != "result":
            self._log.warning(f"The transcript is past {SIZE_LIMIT >> 20} MiB. Of the rest, only results are kept.")
            return
        message = redact_data(message, self._log.redact)
        entry = (b",\n" if self.messages else b"[\n") + json.dumps(message, indent=2).encode()
        self.messages.append(message)
        try:
            if self._file is None:
                self.path.unlink(missing_ok=True)
                self._file = self.path.open("xb", buffering=0)
            self._file.seek(self._size)
            self._is_behind |= self._file.write(entry + _END) != len(entry + _END)
        except OSError:
            self._is_behind = True
        self._size += len(entry)
