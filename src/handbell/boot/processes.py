"""Ends processes that have left their parent and their group, for a run and for `recover` alike."""

import os
import signal
from contextlib import suppress
from pathlib import Path


def kill_marked(variable: str) -> bool:
    """Kills what inherited a unique `NAME=value`, and returns whether there was any. Only Linux shows that."""
    found = False
    for environment in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):  # it has ended, or is another user's
            if os.fsencode(variable) in environment.read_bytes().split(b"\0"):
                os.kill(int(environment.parent.name), signal.SIGKILL)
                found = True
    return found
