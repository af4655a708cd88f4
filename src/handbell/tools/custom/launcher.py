"""Starts a custom tool's child process: in the workspace, with a fresh copy of `.handbell/`, within limits.

What is private to a call goes by standard input, since any process of the same user can read a command line.
"""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from handbell.domain.tool import ToolError
from handbell.runner.processes import NODE_PROXY, Processes

RESULT_LIMIT = 60_000  # characters; Claude Code itself refuses a result of more than 25,000 tokens
STREAM_LIMIT = 10_000_000  # bytes; a child that writes more is killed
EXCERPT = 4_000  # characters of the output in an error
_TOO_LARGE = f"The tool's output is too large: the limit is {RESULT_LIMIT:,} characters. Ask it for less. It begins:\n"


@dataclass(frozen=True)
class Launcher:
    files: Mapping[str, bytes]  # `.handbell/` at the trusted revision
    processes: Processes
    folder: Path
    cwd: Path
    redact: Callable[[str], str] = str  # before any output is cut, since half of a secret is not recognised

    async def run(self, argv: Sequence[str | Path], stdin: bytes, timeout: float) -> str:
        """Returns what the child printed. Every way to fail is a ToolError."""
        try:
            with self.export() as export:
                env = {"HANDBELL_DIR": str(export), **NODE_PROXY}
                done = await self.processes.run(
                    argv, cwd=self.cwd, env=env, stdin=stdin, timeout=timeout, limit=STREAM_LIMIT
                )
        except TimeoutError:
            raise ToolError(f"The tool timed out after {timeout:g} s and was stopped. Ask it for less.") from None
        except OSError as error:
            raise ToolError(f"The tool could not be started: {error}.") from None
        stdout, stderr = (self.redact(stream.decode(errors="replace")) for stream in (done.stdout, done.stderr))
        if done.truncated:
            raise ToolError(_TOO_LARGE + (stdout or stderr)[:EXCERPT])
        if done.code:
            ends = (stream.strip()[-EXCERPT:] for stream in (stdout, stderr) if stream.strip())
            raise ToolError("\n".join((f"The tool failed with exit code {done.code}.", *ends)))
        return stdout

    @contextmanager
    def export(self) -> Iterator[Path]:
        """Written from memory each time, so that what the agent did to an earlier copy has no effect."""
        with tempfile.TemporaryDirectory(prefix="tool-", dir=self.folder, ignore_cleanup_errors=True) as name:
            for relative, content in self.files.items():
                path = Path(name, relative)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
                path.chmod(0o700)  # any of them may be a script
            yield Path(name)


def within_limit(result: str) -> str:
    if len(result) > RESULT_LIMIT:
        raise ToolError(_TOO_LARGE + result[:EXCERPT])
    return result
