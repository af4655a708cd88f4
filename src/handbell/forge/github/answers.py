"""Reads an answer of GitHub's GraphQL API. No I/O."""

import re
from collections.abc import Mapping
from typing import Any

import httpx2

from handbell.domain.thread import GHOST, Account
from handbell.forge.answers import LIMIT_WORDS, detail_of, rate_limited, refusal, rest_value, unavailable
from handbell.forge.errors import ForgeError
from handbell.forge.github.permissions import remedy_for_refusal

_BOT = "[bot]"
_TRANSIENT_WORDS = re.compile(r"something went wrong|timed ?out|in time", re.IGNORECASE)


def graphql_value(response: httpx2.Response, *, strict: bool = False) -> Any:
    """GraphQL fails with HTTP 200. A detail that is denied, such as a private fork, stays null in the data."""
    body = rest_value(response)
    data, errors = body.get("data"), body.get("errors") or []
    kinds = {error.get("type") for error in errors}
    words = detail_of(response) if errors else ""
    if "RATE_LIMITED" in kinds or LIMIT_WORDS.search(words):
        raise rate_limited(response, "GitHub")
    if kinds & {"INTERNAL", "SERVICE_UNAVAILABLE"} or _TRANSIENT_WORDS.search(words) or not (data or errors):
        raise unavailable(response, "GitHub")
    if all(not strict and _has_subject_despite(error, data) for error in errors):
        return data
    if kinds & {"FORBIDDEN", "INSUFFICIENT_SCOPES"}:
        raise _refusal(response, 403)
    raise _refusal(response, 404 if "NOT_FOUND" in kinds else 422)


def from_graphql(actor: Mapping[str, Any] | None) -> Account:
    """An app is a `Bot` without the suffix as an author, and a `User` with it as the viewer."""
    if not actor:
        return GHOST
    login = actor["login"]
    if actor["__typename"] == "Bot":
        login = login.removesuffix(_BOT) + _BOT
    return Account(login, actor.get("databaseId"), is_bot=login.endswith(_BOT))


def _has_subject_despite(error: Mapping[str, Any], data: Any) -> bool:
    """Whether what was asked about, such as `repository.pullRequest`, came in spite of the error."""
    match error.get("path"):
        case [root, subject, _, *_]:
            return bool(data and (data.get(root) or {}).get(subject))
    return False


def _refusal(response: httpx2.Response, status: int) -> ForgeError:
    return refusal(response, status, "GitHub", remedy_for_refusal(response.request, detail_of(response)))
