"""Reads an answer as a value or an error. No I/O."""

import re
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import httpx2

from handbell.forge.github.errors import (
    Forbidden,
    GitHubError,
    Invalid,
    NotFound,
    RateLimited,
    Unauthorized,
    Unavailable,
)
from handbell.forge.github.permissions import remedy_for_refusal

DETAIL_LIMIT = 500
UNSTATED_WAIT = 60  # what GitHub asks for when a rate limit names no time
TRY_LATER = "This usually passes: run the job again."

_PASSING_STATUSES = {408, 500, *range(502, 600)}
_LIMIT_WORDS = re.compile(r"rate limit|abuse detection|submitted too quickly", re.IGNORECASE)
_PASSING_WORDS = re.compile(r"something went wrong|timed ?out|in time", re.IGNORECASE)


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
    """The server's words. `errors` may be a list of objects, a list of strings or one string."""
    body = json_object(response)
    errors = body.get("errors") or body.get("error") or []
    parts = [body.get("message"), *(errors if isinstance(errors, list) else [errors])]
    words = dict.fromkeys(_words(part) for part in parts if part)
    return "; ".join(words)[:DETAIL_LIMIT] or response.reason_phrase


def _words(error: object) -> str:
    if isinstance(error, Mapping):
        error = error.get("message") or f"{error.get('field', '')} {error.get('code', '')}"
    return " ".join(str(error).split()).rstrip(".")


def raise_if_passing(response: httpx2.Response, service: str) -> None:
    """Raises for the answers, from any service, that are worth another try."""
    status = response.status_code
    if status in _PASSING_STATUSES:
        raise _unavailable(response, service)
    if status == 429 or (status in (403, 422) and _is_limit(response)):
        raise _rate_limited(response, service)


def raise_if_refused(response: httpx2.Response) -> None:
    raise_if_passing(response, "GitHub")
    if response.is_error:
        raise _refusal(response, response.status_code)


def redirect_target(response: httpx2.Response) -> str:
    if not response.next_request:
        raise GitHubError(f"GitHub gave no link for {describe(response.request)}.", status=response.status_code)
    return str(response.next_request.url)


def rest_value(response: httpx2.Response) -> Any:
    if response.is_redirect:
        raise GitHubError(
            f"{describe(response.request)} was redirected away from GitHub's API, or in a circle.",
            "Check the runner's proxy.",
            status=response.status_code,
        )
    try:
        return response.json() if response.content else {}
    except ValueError:
        raise Unavailable(
            f"The answer to {describe(response.request)} (HTTP {response.status_code}) is not GitHub's JSON.",
            "Check the runner's proxy, or run the job again.",
            status=response.status_code,
        ) from None


def graphql_value(response: httpx2.Response) -> Any:
    """GraphQL fails with HTTP 200. A detail that is denied, such as a private fork, stays null in the data."""
    body = rest_value(response)
    data, errors = body.get("data"), body.get("errors") or []
    kinds = {error.get("type") for error in errors}
    words = detail_of(response) if errors else ""
    if "RATE_LIMITED" in kinds or _LIMIT_WORDS.search(words):
        raise _rate_limited(response, "GitHub")
    if kinds & {"INTERNAL", "SERVICE_UNAVAILABLE"} or _PASSING_WORDS.search(words) or not (data or errors):
        raise _unavailable(response, "GitHub")
    if all(_spares_subject(error, data) for error in errors):
        return data
    if kinds & {"FORBIDDEN", "INSUFFICIENT_SCOPES"}:
        raise _refusal(response, 403)
    raise _refusal(response, 404 if "NOT_FOUND" in kinds else 422)


def _spares_subject(error: Mapping[str, Any], data: Any) -> bool:
    """Whether what was asked about, such as `repository.pullRequest`, came in spite of the error."""
    match error.get("path"):
        case [root, subject, _, *_]:
            return bool(data and (data.get(root) or {}).get(subject))
    return False


def _is_limit(response: httpx2.Response) -> bool:
    headers = response.headers
    spent = headers.get("x-ratelimit-remaining") == "0" and response.status_code == 403
    return spent or "retry-after" in headers or bool(_LIMIT_WORDS.search(detail_of(response)))


def _rate_limited(response: httpx2.Response, service: str) -> RateLimited:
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


def _unavailable(response: httpx2.Response, service: str) -> Unavailable:
    status, detail = response.status_code, detail_of(response)
    cause = f"{service} failed on {describe(response.request)} (HTTP {status}: {detail})."
    return Unavailable(cause, TRY_LATER, status=status, detail=detail)


def _refusal(response: httpx2.Response, status: int) -> GitHubError:
    """`status` is what REST would have said, so that callers treat both APIs alike."""
    request, detail = response.request, detail_of(response)
    cause = f"GitHub refused {describe(request)} (HTTP {response.status_code}: {detail})."
    match status:
        case 401:
            remedy = "The token is wrong, expired or revoked. If the workflow sets `github_token`, replace it."
            return Unauthorized(cause, remedy, status=status, detail=detail)
        case 403:
            return Forbidden(cause, remedy_for_refusal(request, detail), status=status, detail=detail)
        case 404 | 410:
            return NotFound(cause, "It does not exist, or the token cannot see it.", status=status, detail=detail)
        case 400 | 409 | 422:
            return Invalid(cause, status=status, detail=detail)
    return GitHubError(cause, status=status, detail=detail)
