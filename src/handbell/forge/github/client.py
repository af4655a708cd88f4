"""GitHub's REST and GraphQL APIs, with GraphQL's errors and the permission that a 403 asks for."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import httpx2

from handbell.domain.thread import GHOST, Account
from handbell.domain.write import Write
from handbell.forge.answers import (
    LIMIT_WORDS,
    detail_of,
    rate_limited,
    redirect_target,
    refusal,
    rest_value,
    unavailable,
)
from handbell.forge.client import ITEM_LIMIT, Client
from handbell.forge.errors import ForgeError

PAGE_SIZE = 100

_DOCUMENTS = {
    path.stem: path.read_text(encoding="utf-8") for path in Path(__file__).with_name("queries").glob("*.graphql")
}
_BOT = "[bot]"
_TRANSIENT_WORDS = re.compile(r"something went wrong|timed ?out|in time", re.IGNORECASE)
# Refusals that no permission would prevent, by GitHub's words for them.
_SETTINGS = {
    "not permitted to create or approve": (
        'Turn on "Allow GitHub Actions to create and approve pull requests" under Settings > Actions > General, '
        "or use an app's token."
    ),
    "is locked": "Unlock the conversation.",
    "was archived": "Unarchive the repository.",
    "saml enforcement": "Authorize the token for the organization's single sign-on.",
    "ip allow list": "Use a runner whose address is on the organization's IP allow list.",
}

# By the start of the path below the repository. The first match counts.
_PERMISSIONS = {
    r"issues": "`issues: {level}` (on a pull request, `pull-requests: {level}`)",
    r"pulls": "`pull-requests: {level}`",
    r"actions": "`actions: {level}`",
    r"check-|commits/.+/check-": "`checks: {level}`",
    r"commits/.+/status": "`statuses: {level}`",
    r"": "`contents: {level}`",
}
_BELOW_REPOSITORY = re.compile(r"/(?:repos/[^/]+/[^/]+|repositories/\d+)/(.*)")


class GitHub(Client):
    STRICT: ClassVar[bool] = False
    HEADERS: ClassVar[Mapping[str, str]] = {
        "Accept": "application/vnd.github+json",
        "X-GitHub-Api-Version": "2022-11-28",
    }

    async def viewer(self) -> Account:
        # REST's `/user` refuses installation tokens; GraphQL answers for all.
        return from_graphql((await self.graphql("viewer"))["viewer"])

    async def pages(self, path: str, *, key: str | None = None, limit: int = ITEM_LIMIT, **params: Any) -> list[Any]:
        url = self._url(path, {"per_page": min(limit, PAGE_SIZE), **params})
        items: list[Any] = []
        while True:
            body, links = await self._read(url, lambda response: (rest_value(response), response.links))
            page = body[key] if key else body
            items += page
            if not page or "next" not in links or len(items) >= limit:
                return items[:limit]
            # Only the query is taken from the link, so it cannot lead the token to another host.
            url = url.copy_with(query=httpx2.URL(links["next"]["url"]).query)

    async def download_link(self, path: str) -> str:
        """Where GitHub sends those who ask for a file. The link is signed, and must not be given the token."""
        return await self._read(self._url(path), redirect_target)

    async def graphql(self, document_name: str, /, **variables: Any) -> Any:
        """Runs `queries/NAME.graphql` and returns its data."""
        document = _DOCUMENTS[document_name]

        async def attempt() -> Any:
            body = {"query": document, "variables": variables}
            response = await self._request("POST", httpx2.URL(self.job.graphql_url), body)
            return graphql_value(response, strict=self.STRICT)

        if not any(line.startswith("mutation") for line in document.splitlines()):
            return await self._with_retries(attempt)
        write = Write(f"GraphQL {document_name}", variables.get("body", ""))
        return await self._through_gate(write, lambda: self._with_retries(attempt, repeatable=False))

    def _remedy_for_403(self, request: httpx2.Request, detail: str) -> str:
        return remedy_for_refusal(request, detail)


class StrictGitHub(GitHub):
    STRICT = True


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


def remedy_for_refusal(request: httpx2.Request, detail: str) -> str:
    for words, remedy in _SETTINGS.items():
        if words in detail.lower():
            return remedy
    return (
        f"The token needs {_needed(request)}: grant that under the workflow's `permissions`, or to the app or "
        "personal token in use. Pull requests from forks and from Dependabot get a read-only token whatever the "
        "workflow says."
    )


def _needed(request: httpx2.Request) -> str:
    if request.url.path.endswith("/graphql"):
        if re.search(rb'"query": ?"mutation', request.content):
            return "`pull-requests: write` and `contents: write`"
        return "`contents: read`, `issues: read` and `pull-requests: read`"
    below = _BELOW_REPOSITORY.search(request.url.path)
    names = next(names for start, names in _PERMISSIONS.items() if re.match(start, below[1] if below else ""))
    return names.format(level="read" if request.method == "GET" else "write")
