"""One process of a job, run as GitHub's runner runs a step, and its log as GitHub shows it."""

import re
import subprocess
import threading
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from handbell.domain.job import COMMAND_FILES
from handbell.runner.log import COMMAND_FILE_VARIABLES

_LINGER_SECONDS = 5  # how long a leftover process may hold the step's output open
_ASSIGNMENT = re.compile(r"^([^=\n]+?)(?:<<(.+)\n((?s:.*?))\n?^\2$|=(.*))", re.MULTILINE)
_ESCAPE = re.compile("%(0D|0A|25)")
_COMMAND = re.compile(r"\s*::([\w-]+)(?: [^:]*)?::(.*)")


class StepProcess:
    def __init__(
        self, argv: Sequence[str], cwd: Path, variables: Mapping[str, str], on_line: Callable[[str], object]
    ) -> None:
        folder = Path(variables["RUNNER_TEMP"], COMMAND_FILES)
        folder.mkdir(exist_ok=True)
        self._files = {name: folder / f"{name.lower()}_{uuid.uuid4()}" for name in COMMAND_FILE_VARIABLES}
        for file in self._files.values():
            file.touch()
        self.process = subprocess.Popen(
            argv,
            cwd=cwd,
            env={**variables, **{name: str(file) for name, file in self._files.items()}},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,  # a terminal's Ctrl-C must arrive as a cancel does: once, and at this process alone
        )
        self._reader = threading.Thread(target=self._read_lines, args=(on_line,), daemon=True)
        self._reader.start()

    def wait(self, timeout: float | None) -> int:
        try:
            self.process.wait(timeout)
        except subprocess.TimeoutExpired:
            self.process.kill()
            raise
        self._reader.join(_LINGER_SECONDS)
        return self.process.returncode

    def text(self, file: str) -> str:
        return self._files[file].read_bytes().decode()

    def assignments(self, file: str) -> dict[str, str]:
        return {name: value or block for name, _, block, value in _ASSIGNMENT.findall(self.text(file))}

    def _read_lines(self, on_line: Callable[[str], object]) -> None:
        assert self.process.stdout
        with self.process.stdout as lines:
            for line in lines:
                on_line(line.removesuffix("\n"))


@dataclass(frozen=True)
class Line:
    command: str  # error, warning, notice, group, endgroup…; empty for plain text
    text: str


class LogReader:
    """Obeys the workflow commands, and masks secrets."""

    def __init__(self, on_line: Callable[[Line], object]) -> None:
        self.masks: list[str] = []
        self._on_line = on_line
        self._resume = ""  # the line that ends `stop-commands`, while that is in force

    def feed(self, raw: str) -> None:
        match = None if self._resume else _COMMAND.fullmatch(raw)
        command, text = (match[1], _ESCAPE.sub(lambda found: unquote(found[0]), match[2])) if match else ("", raw)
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
