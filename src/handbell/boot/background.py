"""A process that one step starts, and that the next step waits for or stops.

Its state is a folder. It and its children hold a lock on a file there, so its end is seen however it comes.
Windows has no such lock, so there the step that starts it also waits for it.
"""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

if sys.platform != "win32":
    import fcntl


class BackgroundProcess:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def start(self, command: Sequence[str | Path], environment: Mapping[str, str]) -> None:
        # Not the step's own output, which the runner would wait for.
        with (self.folder / "log").open("wb") as log, (self.folder / "lock").open("wb") as lock:
            if sys.platform == "win32":
                subprocess.run(command, env=environment, stdout=log, stderr=log)
            else:
                fcntl.flock(lock, fcntl.LOCK_EX)
                process = subprocess.Popen(
                    command,
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=[lock.fileno()],
                    start_new_session=True,
                )
                (self.folder / "pid").write_text(str(process.pid))

    def wait(self) -> str:
        """Returns what it printed."""
        self._await_lock(kill=False)
        return (self.folder / "log").read_text(encoding="utf-8", errors="replace")

    def close(self) -> str:
        """Kills it if it is still running, removes its folder, and returns what it printed."""
        try:
            self._await_lock(kill=True)
            return self.wait()
        except OSError:  # the folder is gone
            return ""
        finally:
            shutil.rmtree(self.folder, ignore_errors=True)

    def _await_lock(self, *, kill: bool) -> None:
        if sys.platform != "win32":
            with (self.folder / "lock").open("r+b") as lock:
                try:
                    fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    if kill:  # while the lock is held, the number cannot have passed to another process
                        with suppress(ProcessLookupError, PermissionError):
                            os.killpg(int((self.folder / "pid").read_text()), signal.SIGKILL)
                    fcntl.flock(lock, fcntl.LOCK_SH)
