"""A job's log as GitHub shows it: workflow commands obeyed, secrets masked."""

import re
from collections.abc import Callable
from dataclasses import dataclass

_COMMAND = re.compile(r"\s*::([\w-]+)(?: [^:]*)?::(.*)")


@dataclass(frozen=True)
class Line:
    command: str  # error, warning, notice, group, endgroup…; empty for plain text
    text: str


class LogReader:
    def __init__(self, on_line: Callable[[Line], object]) -> None:
        self.masks: list[str] = []
        self._on_line = on_line
        self._resume = ""  # the line that ends `stop-commands`, while that is in force

    def feed(self, raw: str) -> None:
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
            self._on_line(Line(command, text))


def _unescape(data: str) -> str:
    return data.replace("%0D", "\r").replace("%0A", "\n").replace("%25", "%")
