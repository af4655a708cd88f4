"""A job's log as GitHub shows it: workflow commands obeyed, secrets masked."""

import re
from collections.abc import Callable
from dataclasses import dataclass

_COMMAND = re.compile(r"\s*::([\w-]+)(?: [^:]*)?::(.*)")


@dataclass(frozen=True)
class Line:
    command: str  # error, warning, notice, group, endgroup…; empty for plain text
    text: str

    def __str__(self) -> str:
        return f"::{self.command}::{self.text}" if self.command else self.text


class JobLog:
    def __init__(self, watch: Callable[[Line], object] | None = None) -> None:
        self.raw: list[str] = []  # as the steps wrote it
        self.lines: list[Line] = []
        self.masks: list[str] = []
        self._watch = watch
        self._resume = ""

    def __str__(self) -> str:
        return "\n".join(map(str, self.lines))

    def said(self, command: str) -> list[str]:
        return [line.text for line in self.lines if line.command == command]

    def feed(self, raw: str) -> None:
        self.raw.append(raw)
        match = None if self._resume else _COMMAND.fullmatch(raw)
        command, text = (match[1], _unescape(match[2])) if match else ("", raw)
        if self._resume and raw == self._resume:
            self._resume = ""
        elif command == "stop-commands":
            self._resume = f"::{text}::"
        elif command == "add-mask":
            self.masks += filter(None, map(str.strip, text.splitlines()))
        else:
            for secret in self.masks:
                text = text.replace(secret, "***")
            self.lines.append(Line(command, text))
            if self._watch:
                self._watch(self.lines[-1])


def _unescape(data: str) -> str:
    return data.replace("%0D", "\r").replace("%0A", "\n").replace("%25", "%")
