"""Retries: what is tried again, and for how long."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import TypeVar

import httpx2

from handbell.forge.answers import TRY_LATER, describe, is_rate_limit, rate_limited, unavailable
from handbell.forge.errors import ForgeError, RateLimited, Unavailable, Unreachable

T = TypeVar("T")

ATTEMPTS = 10  # with waits that double from FIRST_WAIT to LONGEST_WAIT, 36 seconds in all
FIRST_WAIT = 0.2
LONGEST_WAIT = 8
RATE_LIMIT_SECONDS = 60  # seconds that one call waits for rate limits, in all
CALL_SECONDS = 150

_TRANSIENT_STATUSES = {408, 500, *range(502, 600)}
_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError)


async def send(http: httpx2.AsyncClient, request: httpx2.Request, service: str) -> httpx2.Response:
    """One try. Raises for transient errors, and returns any other answer."""
    response = await transmit(http, request, service)
    raise_if_transient(response, service)
    return response


async def transmit(http: httpx2.AsyncClient, request: httpx2.Request, service: str) -> httpx2.Response:
    """Like `send`, for a caller that must see every answer."""
    try:
        return await http.send(request)
    except httpx2.RequestError as error:
        raise _without_answer(error, request, service) from error


def raise_if_transient(response: httpx2.Response, service: str) -> None:
    """Raises for the answers, from any service, that are worth another try."""
    status = response.status_code
    if status in _TRANSIENT_STATUSES:
        raise unavailable(response, service)
    if status == 429 or (status in (403, 422) and is_rate_limit(response)):
        raise rate_limited(response, service)


def _without_answer(error: httpx2.RequestError, request: httpx2.Request, service: str) -> ForgeError:
    reason = str(error) or type(error).__name__
    if not isinstance(error, _NEVER_SENT):
        return Unavailable(f"{service} did not answer {describe(request)} ({reason}).", TRY_LATER)
    cause = f"{service} could not be reached at {request.url.host} ({reason})."
    if "CERTIFICATE_VERIFY_FAILED" in reason:
        return ForgeError(cause, "Name the file of its certificate authority in `NODE_EXTRA_CA_CERTS`.")
    return Unreachable(cause, "Check the runner's network and proxy, or run the job again.")


def pauses() -> Iterator[float]:
    """The seconds to wait between attempts. They vary a little, so that callers do not all come back at once."""
    pause = FIRST_WAIT
    while True:
        yield pause + random.uniform(0, FIRST_WAIT)
        pause = min(2 * pause, LONGEST_WAIT)


async def with_retries(service: str, attempt: Callable[[], Awaitable[T]], *, repeatable: bool = True) -> T:
    """An attempt that is not `repeatable` is tried again only when it is known to have had no effect."""
    fault: ForgeError = Unavailable(f"{service} did not answer in time.", TRY_LATER)
    wait_left: float = RATE_LIMIT_SECONDS
    with suppress(TimeoutError):
        async with asyncio.timeout(CALL_SECONDS):
            for pause in islice(pauses(), ATTEMPTS - 1):
                try:
                    return await attempt()
                except RateLimited as error:
                    fault, pause, wait_left = error, error.wait, wait_left - error.wait
                    if wait_left < 0:
                        raise
                except Unavailable as error:
                    fault = error
                    if not (repeatable or isinstance(error, Unreachable)):
                        raise
                await asyncio.sleep(pause)
            return await attempt()
    raise fault
