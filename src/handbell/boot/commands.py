"""Runs the install's commands in a scratch folder, under one deadline."""

import subprocess
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from handbell.domain.errors import Problem

DEADLINE_SECONDS = 540
ATTEMPT_SECONDS = 300
RETRY_PAUSES = (1, 4)
INDEX_REMEDY = (
    "Check that the runner can reach its package index: pip's and uv's index, proxy and certificate settings apply."
)


@dataclass(frozen=True)
class Commands:
    scratch: Path
    environment: Mapping[str, str]
    deadline: float = field(default_factory=lambda: time.monotonic() + DEADLINE_SECONDS)

    def run(self, *command: str | Path) -> str:
        """Returns the command's output, or raises a Problem that holds the end of its error output."""
        name = Path(command[0]).stem
        try:
            done = subprocess.run(
                command,
                cwd=self.scratch,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                close_fds=False,  # so that a background install's lock is held until its last command has ended
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=min(ATTEMPT_SECONDS, self.deadline - time.monotonic()),
            )
        except subprocess.TimeoutExpired:
            raise Problem(f"`{name}` did not finish in time.", INDEX_REMEDY) from None
        except OSError as error:
            raise Problem(f"`{name}` could not be started: {error}.") from None
        if done.returncode:
            complaint = " ".join(done.stderr.split())[-1000:].removesuffix(".")
            raise Problem(f"`{name}` failed with exit code {done.returncode}: {complaint}.", INDEX_REMEDY)
        return done.stdout

    def retry(self, *command: str | Path) -> str:
        for pause in RETRY_PAUSES:
            try:
                return self.run(*command)
            except Problem as problem:
                if time.monotonic() + pause >= self.deadline:
                    raise
                print(f"Trying again in {pause} s. {problem.cause}", flush=True)
                time.sleep(pause)
        return self.run(*command)
