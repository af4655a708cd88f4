"""Runs a bash script as the agent's commands run, keeps the end of its output, and leaves none of its processes."""

import asyncio
import re
import secrets
import shutil
from asyncio.subprocess import PIPE, STDOUT
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from handbell.boot.processes import kill_marked
from handbell.domain.errors import Problem
from handbell.runner.processes import END_SECONDS, Processes, kill_group
from handbell.text.sanitise import strip_invisible, unix_lines

KEPT_BYTES = 1 << 17
_MARK = "HANDBELL_SCRIPT"
_POLL_SECONDS = 0.05
_TERMINAL_CODE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\(B)")


@dataclass
class Script:
    text: str
    processes: Processes
    cwd: Path
    env: Mapping[str, str] = field(default_factory=dict)
    _tail: bytearray = field(default_factory=bytearray)

    async def run(self) -> int:
        if not (bash := shutil.which("bash", path=self.processes.env.get("PATH"))):
            raise Problem("A check needs bash, which is not on `PATH`.", "Install it in an earlier step.")
        argv, mark = [bash, "--noprofile", "--norc", "-eo", "pipefail", "-c", self.text], secrets.token_hex(8)
        env = {**self.env, _MARK: mark}
        process = await self.processes.start(argv, cwd=self.cwd, env=env, stdout=PIPE, stderr=STDOUT)
        assert process.stdout
        reading = asyncio.create_task(self._read(process.stdout))
        try:
            # `wait` would also wait for the pipe, which a server that the script started keeps open.
            while process.returncode is None:  # noqa: ASYNC110
                await asyncio.sleep(_POLL_SECONDS)
            return process.returncode
        finally:
            kill_group(process.pid)
            kill_marked(f"{_MARK}={mark}")
            with suppress(TimeoutError):
                await asyncio.wait_for(reading, END_SECONDS)

    def output(self, redact: Callable[[str], str]) -> str:
        text = redact(self._tail.decode(errors="replace"))
        text = redact(strip_invisible(unix_lines(_TERMINAL_CODE.sub("", text))))  # a code may have split a secret
        # Where the start was cut off, there may be half a secret.
        return last_part(text, len(text) // 2) if len(self._tail) == KEPT_BYTES else text.rstrip()

    async def _read(self, stream: asyncio.StreamReader) -> None:
        while chunk := await stream.read(KEPT_BYTES):
            self._tail += chunk
            del self._tail[:-KEPT_BYTES]


def last_part(text: str, characters: int) -> str:
    """In whole lines, if one fits."""
    text = text.rstrip()
    if len(text) <= characters:
        return text
    end = text[-characters:]
    return "…\n" + (end.partition("\n")[2] or end)
