"""The one way to GitHub's REST and GraphQL APIs."""

import json
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import httpx2

from handbell.domain.job import Job
from handbell.domain.write import Author, Write, kind_of
from handbell.forge.answers import redirect_target, rest_value, server_time
from handbell.forge.errors import Forbidden, Unavailable, Unreachable
from handbell.forge.github.answers import graphql_value, raise_if_refused
from handbell.forge.protocol import Credential
from handbell.forge.retries import Retries, send
from handbell.forge.write_gate import WriteGate
from handbell.policy.writes import Refusal

__all__ = ["Credential", "GitHub"]

T = TypeVar("T")

API_VERSION = "2022-11-28"
JSON = "application/vnd.github+json"
PAGE_SIZE = 100
ITEM_LIMIT = 3000
REDIRECT_LIMIT = 3

_DOCUMENTS = {
    path.stem: path.read_text(encoding="utf-8") for path in Path(__file__).with_name("queries").glob("*.graphql")
}


class GitHub:
    """A path that starts with `/` is from the API's root, any other from the repository. The caller quotes it."""

    def __init__(
        self,
        http: httpx2.AsyncClient,
        job: Job,
        credential: Credential,
        *,
        gate: WriteGate | None = None,
        author: Author = "handbell",
    ) -> None:
        self.http = http
        self.job = job
        self.owner, self.name = job.repository.split("/")
        self.posted: set[int] = set()  # comments known to be this run's
        self.gate = gate  # a client without one reads, or makes and revokes tokens
        self.is_dry_run = bool(gate and gate.dry_run)
        self._credential = credential
        self._author = author
        self._retries = Retries("GitHub")
        self._clock = time.time() - time.monotonic()

    def of_repository(self, repository: str) -> "GitHub":
        return GitHub(self.http, replace(self.job, repository=repository), self._credential, gate=self.gate)

    def time_at(self, monotonic: float) -> int:
        """What GitHub's clock showed at a moment of `time.monotonic()`: never more, and about a second less at most."""
        return int(monotonic + self._clock)

    async def get(self, path: str, *, accept: str = JSON, **params: Any) -> Any:
        return await self._read(self._url(path, params), rest_value, accept)

    async def pages(self, path: str, *, key: str | None = None, limit: int = ITEM_LIMIT, **params: Any) -> list[Any]:
        """The first `limit` items of a list, which is each page itself or its field `key`."""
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

    async def write(
        self,
        method: str,
        path: str,
        body: Mapping[str, Any] | None = None,
        *,
        find_existing: Callable[[], Awaitable[Any]] | None = None,
        repeatable: bool = False,
        shown: str = "",
    ) -> Any:
        """Sends a write so that it takes effect once.

        When the answer is lost, `find_existing` looks for the write's result, and the write is sent again only if that
        returns None. A POST without `find_existing` is not sent again, unless it is `repeatable`: harmless to do twice.
        A dry run shows `shown`, or else the request's `body` field.
        """
        in_doubt = False

        async def attempt() -> Any:
            nonlocal in_doubt
            if in_doubt and find_existing and (result := await find_existing()) is not None:
                return result
            try:
                return rest_value(await self._request(method, self._url(path), body))
            except Unavailable as error:
                in_doubt |= not isinstance(error, Unreachable)
                raise

        what, fields = f"{method} {path}", body or {}
        write = Write(what, shown or fields.get("body") or "", kind_of(what, fields))
        may_repeat = repeatable or method != "POST" or find_existing is not None
        return await self._through_gate(write, lambda: self._retries.run(attempt, repeatable=may_repeat))

    async def graphql(self, document_name: str, /, **variables: Any) -> Any:
        """Runs `queries/NAME.graphql` and returns its data."""
        document = _DOCUMENTS[document_name]

        async def attempt() -> Any:
            body = {"query": document, "variables": variables}
            return graphql_value(await self._request("POST", httpx2.URL(self.job.graphql_url), body))

        if not any(line.startswith("mutation") for line in document.splitlines()):
            return await self._retries.run(attempt)
        write = Write(f"GraphQL {document_name}", variables.get("body", ""))
        return await self._through_gate(write, lambda: self._retries.run(attempt, repeatable=False))

    async def _through_gate(self, write: Write, send: Callable[[], Awaitable[Any]]) -> Any:
        if not self.gate:
            return await send()
        try:
            return await self.gate.send(replace(write, author=self._author), send)
        except Refusal as refusal:
            raise Forbidden(str(refusal)) from refusal

    def _url(self, path: str, params: Mapping[str, Any] | None = None) -> httpx2.URL:
        if not path.startswith("/"):
            path = f"/repos/{self.job.repository}/{path}".removesuffix("/")
        given = {name: value for name, value in (params or {}).items() if value is not None}
        return httpx2.URL(self.job.api_url + path).copy_merge_params(given)

    async def _read(self, url: httpx2.URL, parse: Callable[[httpx2.Response], T], accept: str = JSON) -> T:
        async def attempt() -> T:
            return parse(await self._request("GET", url, accept=accept))

        return await self._retries.run(attempt)

    async def _request(
        self, method: str, url: httpx2.URL, body: Mapping[str, Any] | None = None, accept: str = JSON
    ) -> httpx2.Response:
        """One try. It follows redirects, as to a renamed repository, for as long as they stay within the API."""
        headers = {"Accept": accept, "Content-Type": "application/json", "X-GitHub-Api-Version": API_VERSION}
        content = None if body is None else json.dumps(body, ensure_ascii=False).encode(errors="replace")
        for _ in range(REDIRECT_LIMIT + 1):
            response = await self._send(self.http.build_request(method, url, content=content, headers=headers))
            if not response.next_request or not str(response.next_request.url).startswith(f"{self.job.api_url}/"):
                break
            url = response.next_request.url
        raise_if_refused(response)
        return response

    async def _send(self, request: httpx2.Request) -> httpx2.Response:
        token = await self._credential.token()
        response = await self._send_as(token, request)
        if response.status_code == 401 and await self._credential.renew(token):
            response = await self._send_as(await self._credential.token(), request)
        return response

    async def _send_as(self, token: str, request: httpx2.Request) -> httpx2.Response:
        request.headers["Authorization"] = f"Bearer {token}"
        response = await send(self.http, request, "GitHub")
        self._clock = server_time(response) - time.monotonic()
        return response
