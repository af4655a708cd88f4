"""Reads an answer as a value or an error. No I/O."""

import re
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import httpx2

from handbell.forge.errors import Forbidden, ForgeError, Invalid, NotFound, RateLimited, Unauthorized, Unavailable

DETAIL_LIMIT = 500
UNSTATED_WAIT = 60  # what GitHub asks for when a rate limit names no time
TRY_LATER = "This usually passes: run the job again."

LIMIT_WORDS = re.compile(r"rate limit|abuse detection|submitted too quickly", re.IGNORECASE)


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
