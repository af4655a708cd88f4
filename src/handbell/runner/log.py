"""What the step tells the runner: its outputs, its summary, and a redacted log in which no text acts as a command."""

import re
import secrets
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from handbell.boot.paths import replace_file
from handbell.domain.job import COMMAND_FILES

_COMMAND = re.compile(r"(?:^|[\r\n\x85\u2028\u2029])[^\S\r\n]*::|##\[")
COMMAND_FILE_VARIABLES = ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY", "GITHUB_ENV", "GITHUB_PATH", "GITHUB_STATE")
SUMMARY_BYTES = 1_000_000  # the runner drops a summary of more than 1 MiB whole
_CUT_NOTE = b"\n\n*The summary is cut here: a step may have at most 1 MiB.*\n"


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


class CommandFiles:
    """Made before the agent starts, while the files are as the runner left them, and written when the step ends."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        named = {name: Path(environment[name]) for name in COMMAND_FILE_VARIABLES if environment.get(name)}
        # A workflow may point one at a device, to silence it, and `write` would replace the device.
        self._own = {name: path.resolve() for name, path in named.items() if path.is_file() or not path.exists()}
        # The step that uses this action has such files too. They lie beside ours, still empty, and are read later.
        folders = {path.parent for path in self._own.values() if path.parent.name == COMMAND_FILES}
        self._empty = [path for folder in folders for path in folder.iterdir() if _is_empty(path)]

    def write(self, outputs: Mapping[str, str], summary: str) -> None:
        contents = {"GITHUB_OUTPUT": _outputs(outputs), "GITHUB_STEP_SUMMARY": _capped(summary)}
        files = {path: b"" for path in self._empty if not _is_empty(path)}
        files |= {path: contents.get(name, b"") for name, path in self._own.items()}
        for path, content in files.items():
            if path.parent.is_symlink() or path.parent.is_file():
                path.parent.unlink()
            path.parent.mkdir(parents=True, exist_ok=True)
            replace_file(path, content, 0o644)


def _is_empty(path: Path) -> bool:
    try:
        return not path.is_symlink() and path.is_file() and path.stat().st_size == 0
    except PermissionError:
        return False


def _outputs(outputs: Mapping[str, str]) -> bytes:
    end = secrets.token_hex(16)
    return "".join(f"{name}<<{end}\n{value}\n{end}\n" for name, value in outputs.items()).encode(errors="replace")


def _capped(summary: str) -> bytes:
    content = summary.encode(errors="replace")
    if len(content) <= SUMMARY_BYTES:
        return content
    return content[: SUMMARY_BYTES - len(_CUT_NOTE)].decode(errors="ignore").encode() + _CUT_NOTE
