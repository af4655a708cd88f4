import signal

import pytest

from handbell.rehearsal import runner

MINUTES = 2
CLOCK = f"""
import asyncio, signal, time
real = time.monotonic
def skip(*_):
    time.monotonic = lambda: real() + {MINUTES * 60}
    asyncio.get_running_loop().call_soon_threadsafe(int)  # wakes the loop, which then reads the clock
signal.signal(signal.SIGUSR1, skip)
"""


class Deadline:
    minutes = MINUTES

    def reach(self, running):
        running.process.send_signal(signal.SIGUSR1)


@pytest.fixture
def deadline(monkeypatch):
    """A time limit that comes when the test says so, and not sooner on a slow machine: the run's clock skips ahead."""
    if not hasattr(signal, "SIGUSR1"):
        pytest.skip("needs SIGUSR1")
    entry_point = runner._entry_point

    def with_clock(module):
        *python, program, path = entry_point(module)
        return [*python, CLOCK + program, path]

    monkeypatch.setattr(runner, "_entry_point", with_clock)
    return Deadline()
