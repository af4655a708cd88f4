"""The step's log. Everything in it is redacted, and no text in it can act as a workflow command."""

import re
import secrets
from collections.abc import Callable
from contextlib import suppress
from typing import TextIO

_COMMAND = re.compile(r"(?:^|[\r\n\x85\u2028\u2029])[^\S\r\n]*::|##\[")


class Log:
    def __init__(self, stream: TextIO, redact: Callable[[str], str]) -> None:
        self.redact = redact
        self.warnings: list[str] = []
        self._stream = stream

    def info(self, text: str) -> None:
        text = self.redact(text)
        if _COMMAND.search(text):
            token = secrets.token_hex(16)
            text = f"::stop-commands::{token}\n{text}\n::{token}::"
        _write(self._stream, text)

    def group(self, title: str, text: str) -> None:
        self._say("group", title)
        self.info(text)
        _command(self._stream, "endgroup", "")

    def notice(self, text: str) -> None:
        self._say("notice", text)

    def warning(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)
            self._say("warning", text)

    def error(self, text: str) -> None:
        self._say("error", text)

    def _say(self, command: str, text: str) -> None:
        # Commands cannot be suspended around a command, so the older `##[…]` form is broken up instead.
        _command(self._stream, command, self.redact(text).replace("##[", "## ["))


def mask(stream: TextIO, secret: str) -> None:
    """Has the runner keep a value out of this and later steps' logs."""
    _command(stream, "add-mask", secret)


def _command(stream: TextIO, name: str, data: str) -> None:
    escaped = data.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
    _write(stream, f"::{name}::{escaped}")


def _write(stream: TextIO, line: str) -> None:
    # After a cancel in a container job nobody reads the stream, and delivery must still go on.
    with suppress(OSError):
        print(line, file=stream, flush=True)
