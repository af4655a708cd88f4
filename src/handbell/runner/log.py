"""The step's log. Everything in it is redacted, and no text in it can act as a workflow command."""

import re
import secrets
from contextlib import suppress
from typing import TextIO

from handbell.text.redact import Redactor

_COMMAND = re.compile(r"(?:^|[\r\n\x85\u2028\u2029])[^\S\r\n]*::|##\[")


class Log:
    def __init__(self, stream: TextIO) -> None:
        self.redact = Redactor()
        self.warnings: list[str] = []
        self._stream = stream

    def mask(self, secret: str) -> None:
        """Keeps a value out of all that handbell publishes, and out of later steps' logs."""
        if (secret := secret.strip()) and secret not in self.redact.secrets:
            self.redact.add(secret)
            self._command("add-mask", secret)

    def info(self, text: str) -> None:
        text = self.redact(text)
        if _COMMAND.search(text):
            token = secrets.token_hex(16)
            text = f"::stop-commands::{token}\n{text}\n::{token}::"
        self._write(text)

    def group(self, title: str, text: str) -> None:
        self._say("group", title)
        self.info(text)
        self._command("endgroup", "")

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
        self._command(command, self.redact(text).replace("##[", "## ["))

    def _command(self, name: str, data: str) -> None:
        escaped = data.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
        self._write(f"::{name}::{escaped}")

    def _write(self, line: str) -> None:
        # After a cancel in a container job nobody reads the stream, and delivery must still go on.
        with suppress(OSError):
            print(line, file=self._stream, flush=True)
