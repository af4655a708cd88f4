"""Writes the step's outputs and summary. The runner reads these files when the step ends, so they are written last."""

import secrets
from collections.abc import Mapping
from pathlib import Path

from handbell.boot.paths import replace_file
from handbell.domain.job import COMMAND_FILES

VARIABLES = ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY", "GITHUB_ENV", "GITHUB_PATH", "GITHUB_STATE")
SUMMARY_BYTES = 1_000_000  # the runner drops a summary of more than 1 MiB whole
_CUT_NOTE = b"\n\n*The summary is cut here: a step may have at most 1 MiB.*\n"


class CommandFiles:
    """Made before the agent starts, while the files are as the runner left them."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        named = {name: Path(environment[name]) for name in VARIABLES if environment.get(name)}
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
