"""Time limits that shrink when the job is cancelled: the runner kills the step ten seconds later."""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any


class OutOfTime(Exception):
    def __init__(self, minutes: float | None) -> None:
        self.minutes = minutes


class Deadlines:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._started = self._loop.time()
        self._cancelled_at = math.inf
        self._open: dict[asyncio.Timeout, float] = {}

    @property
    def elapsed(self) -> float:
        return self._loop.time() - self._started

    @property
    def is_cancelled(self) -> bool:
        return self._cancelled_at < math.inf

    def left_of(self, minutes: float | None) -> float | None:
        """The seconds until the run is `minutes` old."""
        return None if minutes is None else minutes * 60 - self.elapsed

    @asynccontextmanager
    async def within(self, minutes: float | None) -> AsyncIterator[None]:
        """Raises OutOfTime once the run is `minutes` old."""
        try:
            async with asyncio.timeout(self.left_of(minutes)) as timeout:
                yield
        except TimeoutError:
            if not timeout.expired():
                raise
            raise OutOfTime(minutes) from None

    def cancel(self) -> None:
        if not self.is_cancelled:
            self._cancelled_at = self._loop.time()
            for timeout, grace in self._open.items():
                self._shorten(timeout, grace)

    @asynccontextmanager
    async def limit(self, seconds: float | None, *, after_cancel: float) -> AsyncIterator[None]:
        """Raises TimeoutError after `seconds`, or `after_cancel` seconds after a cancel, whichever comes first."""
        async with asyncio.timeout(seconds) as timeout:
            self._open[timeout] = after_cancel
            self._shorten(timeout, after_cancel)
            try:
                yield
            finally:
                del self._open[timeout]

    async def wait(self, work: asyncio.Future[Any], *, after_cancel: float) -> bool:
        """Waits for `work`, but after a cancel only so long. Returns whether it is done; if not, it goes on."""
        with suppress(TimeoutError):
            async with self.limit(None, after_cancel=after_cancel):
                await asyncio.wait([work])
        return work.done()

    def _shorten(self, timeout: asyncio.Timeout, grace: float) -> None:
        if not timeout.expired() and self._cancelled_at + grace < (timeout.when() or math.inf):
            timeout.reschedule(self._cancelled_at + grace)
