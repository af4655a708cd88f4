"""Reads a service's answer as a value or an error, and decides what is tried again and for how long."""

import asyncio
import random
import re
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from itertools import islice
from typing import Any, TypeVar

import httpx2

from handbell.forge.errors import (
    Forbidden,
    ForgeError,
    Invalid,
    NotFound,
    RateLimited,
    Unauthorized,
    Unavailable,
    Unreachable,
)

DETAIL_LIMIT = 500
UNSTATED_WAIT = 60  # what GitHub asks for when a rate limit names no time
TRY_LATER = "This usually passes: run the job again."

LIMIT_WORDS = re.compile(r"rate limit|abuse detection|submitted too quickly", re.IGNORECASE)
T = TypeVar("T")

ATTEMPTS = 10  # with waits that double from FIRST_WAIT to LONGEST_WAIT, 36 seconds in all
FIRST_WAIT = 0.2
LONGEST_WAIT = 8
RATE_LIMIT_SECONDS = 60  # seconds that one call waits for rate limits, in all
CALL_SECONDS = 150

_TRANSIENT_STATUSES = {408, 500, *range(502, 600)}
_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError)


def describe(request: httpx2.Request) -> str:
    return f"`{request.method} {request.url.path}`"


def server_time(response: httpx2.Response) -> float:
    """When the answer was given, by the server's clock: the runner's may be wrong."""
    try:
        return parsedate_to_datetime(response.headers.get("date", "")).timestamp()
    except ValueError:
        return time.time()


def json_object(response: httpx2.Response) -> dict[str, Any]:
    """The body's fields, or none: a proxy's error page is not JSON."""
    try:
        body = response.json()
    except ValueError:
        return {}
    return body if isinstance(body, dict) else {}


def detail_of(response: httpx2.Response) -> str:
    """The server's error message. `errors` may be a list of objects, a list of strings or one string."""
    body = json_object(response)
    errors = body.get("errors") or body.get("error") or []
    parts = [body.get("message"), *(errors if isinstance(errors, list) else [errors])]
    messages = dict.fromkeys(_message(part) for part in parts if part)
    return "; ".join(messages)[:DETAIL_LIMIT] or response.reason_phrase


def _message(error: object) -> str:
    if isinstance(error, Mapping):
        error = error.get("message") or f"{error.get('field', '')} {error.get('code', '')}"
    return " ".join(str(error).split()).rstrip(".")


def redirect_target(response: httpx2.Response) -> str:
    if not response.next_request:
        raise ForgeError(f"No link came for {describe(response.request)}.", status=response.status_code)
    return str(response.next_request.url)


def rest_value(response: httpx2.Response) -> Any:
    if response.is_redirect:
        raise ForgeError(
            f"{describe(response.request)} was redirected away from the API, or in a circle.",
            "Check the runner's proxy.",
            status=response.status_code,
        )
    try:
        return response.json() if response.content else {}
    except ValueError:
        raise Unavailable(
            f"The answer to {describe(response.request)} (HTTP {response.status_code}) is not the API's JSON.",
            "Check the runner's proxy, or run the job again.",
            status=response.status_code,
        ) from None


def is_rate_limit(response: httpx2.Response) -> bool:
    headers = response.headers
    spent = headers.get("x-ratelimit-remaining") == "0" and response.status_code == 403
    return spent or "retry-after" in headers or bool(LIMIT_WORDS.search(detail_of(response)))


def rate_limited(response: httpx2.Response, service: str) -> RateLimited:
    headers, now = response.headers, server_time(response)
    after, reset = headers.get("retry-after", ""), headers.get("x-ratelimit-reset", "")
    wait: float = UNSTATED_WAIT
    if after.isdecimal():
        wait = int(after)
    elif reset.isdecimal() and headers.get("x-ratelimit-remaining") == "0":
        wait = int(reset) - now
    error = RateLimited(
        f"{service} refused {describe(response.request)} because a rate limit is used up.",
        f"The limit resets at {datetime.fromtimestamp(now + wait, UTC):%H:%M:%S} UTC: run the job again after that.",
        status=response.status_code,
        detail=detail_of(response),
    )
    error.wait = max(wait, 1)
    return error


def unavailable(response: httpx2.Response, service: str) -> Unavailable:
    status, detail = response.status_code, detail_of(response)
    cause = f"{service} failed on {describe(response.request)} (HTTP {status}: {detail})."
    return Unavailable(cause, TRY_LATER, status=status, detail=detail)


def refusal(response: httpx2.Response, status: int, service: str, remedy_for_403: str) -> ForgeError:
    """`status` is what REST would have said, so that callers treat REST and GraphQL alike."""
    detail = detail_of(response)
    cause = f"{service} refused {describe(response.request)} (HTTP {response.status_code}: {detail})."
    match status:
        case 401:
            remedy = "The token is wrong, expired or revoked. If the workflow sets `github_token`, replace it."
            return Unauthorized(cause, remedy, status=status, detail=detail)
        case 403:
            return Forbidden(cause, remedy_for_403, status=status, detail=detail)
        case 404 | 410:
            return NotFound(cause, "It does not exist, or the token cannot see it.", status=status, detail=detail)
        case 400 | 409 | 422:
            return Invalid(cause, status=status, detail=detail)
    return ForgeError(cause, status=status, detail=detail)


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
