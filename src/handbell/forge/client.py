"""The client through which all of handbell's own requests to a forge's API go."""

import json
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self, TypeVar

import httpx2

from handbell.domain.job import Job
from handbell.domain.thread import Account
from handbell.domain.write import Author, Write, kind_of
from handbell.forge.answers import detail_of, refusal, rest_value, send, server_time, with_retries
from handbell.forge.errors import Forbidden, ForgeError, NotFound, Unavailable, Unreachable
from handbell.forge.protocol import Credential
from handbell.forge.write_gate import WriteGate
from handbell.policy.writes import Refusal

T = TypeVar("T")

ITEM_LIMIT = 3000
REDIRECT_LIMIT = 3


class Client(ABC):
    """A path that starts with `/` is from the API's root, any other from the repository. The caller quotes it."""

    HEADERS: ClassVar[Mapping[str, str]] = {"Accept": "application/json"}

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
        self.counted = 0  # the requests that count towards a rate limit: all but those answered "not modified"
        self.gate = gate  # a client without one reads, or makes and revokes tokens
        self._credential = credential
        self._author = author
        self._with_retries = partial(with_retries, job.platform.name)
        self._clock = time.time() - time.monotonic()

    @abstractmethod
    async def viewer(self) -> Account:
        """The credential's own account."""

    @abstractmethod
    async def pages(self, path: str, *, key: str | None = None, limit: int = ITEM_LIMIT, **params: Any) -> list[Any]:
        """The first `limit` items of a list, which is each page itself or its field `key`."""

    @abstractmethod
    def _remedy_for_403(self, request: httpx2.Request, detail: str) -> str: ...

    def of_repository(self, repository: str) -> Self:
        job = replace(self.job, repository=repository)
        return type(self)(self.http, job, self._credential, gate=self.gate, author=self._author)

    def for_tools(self) -> Self:
        client = copy(self)  # which shares what is known of this run's comments and of the forge's limits
        client._author = "tool"
        return client

    def time_at(self, monotonic: float) -> int:
        """The forge's time at a value of `time.monotonic()`. It is never ahead, and about a second behind at most."""
        return int(monotonic + self._clock)

    async def get(self, path: str, *, accept: str = "", **params: Any) -> Any:
        return await self._read(self._url(path, params), rest_value, accept)

    async def find(self, path: str, **params: Any) -> Any:
        """Like `get`, but returns None for what does not exist."""
        try:
            return await self.get(path, **params)
        except NotFound:
            return None

    async def get_if_changed(self, path: str, etag: str, **params: Any) -> tuple[str, Any] | None:
        """One try. Returns the new ETag and the value, or None if `etag` is still that of the answer."""
        response = await self._request("GET", self._url(path, params), extra={"If-None-Match": etag})
        return None if response.status_code == 304 else (response.headers.get("etag", ""), rest_value(response))

    async def write(
        self,
        method: str,
        path: str,
        body: Mapping[str, Any] | None = None,
        *,
        find_existing: Callable[[], Awaitable[Any]] | None = None,
        repeatable: bool = False,
        retry: bool = True,
        shown: str = "",
    ) -> Any:
        """Sends a write so that it takes effect once.

        When the answer is lost, `find_existing` looks for the write's result, and the write is sent again only if that
        returns None. A POST without `find_existing` is not sent again, unless it is `repeatable`: harmless to do twice.
        If the gate withholds it, the summary shows `shown`, or else the request's `body` field.
        """
        may_have_arrived = False

        async def attempt() -> Any:
            nonlocal may_have_arrived
            if may_have_arrived and find_existing and (result := await find_existing()) is not None:
                return result
            try:
                return rest_value(await self._request(method, self._url(path), body))
            except Unavailable as error:
                may_have_arrived |= not isinstance(error, Unreachable)
                raise

        what, fields = f"{method} {path}", body or {}
        write = Write(what, shown or fields.get("body") or "", kind_of(what, fields))
        if not retry:
            return await self._through_gate(write, attempt)
        may_repeat = repeatable or method != "POST" or find_existing is not None
        return await self._through_gate(write, lambda: self._with_retries(attempt, repeatable=may_repeat))

    async def _through_gate(self, write: Write, send: Callable[[], Awaitable[Any]]) -> Any:
        if not self.gate:
            return await send()
        try:
            return await self.gate.send(replace(write, author=self._author), send)
        except Refusal as refusal:
            raise Forbidden(str(refusal)) from refusal

    def _refusal(self, response: httpx2.Response) -> ForgeError:
        remedy = self._remedy_for_403(response.request, detail_of(response))
        return refusal(response, response.status_code, self.job.platform.name, remedy)

    def _url(self, path: str, params: Mapping[str, Any] | None = None) -> httpx2.URL:
        if not path.startswith("/"):
            path = f"/repos/{self.job.repository}/{path}".removesuffix("/")
        given = {name: value for name, value in (params or {}).items() if value is not None}
        return httpx2.URL(self.job.api_url + path).copy_merge_params(given)

    async def _read(self, url: httpx2.URL, parse: Callable[[httpx2.Response], T], accept: str = "") -> T:
        async def attempt() -> T:
            return parse(await self._request("GET", url, extra={"Accept": accept}))

        return await self._with_retries(attempt)

    async def _request(
        self, method: str, url: httpx2.URL, body: Mapping[str, Any] | None = None, extra: Mapping[str, str] = {}
    ) -> httpx2.Response:
        """One try. It follows redirects, as to a renamed repository, for as long as they stay within the API."""
        headers = {**self.HEADERS, "Content-Type": "application/json"}
        headers |= {name: value for name, value in extra.items() if value}
        content = None if body is None else json.dumps(body, ensure_ascii=False).encode(errors="replace")
        for _ in range(REDIRECT_LIMIT + 1):
            response = await self._send(self.http.build_request(method, url, content=content, headers=headers))
            if not response.next_request or not str(response.next_request.url).startswith(f"{self.job.api_url}/"):
                break
            url = response.next_request.url
        if response.is_error:
            raise self._refusal(response)
        return response

    async def _send(self, request: httpx2.Request) -> httpx2.Response:
        token = await self._credential.token()
        response = await self._send_as(token, request)
        if response.status_code == 401 and await self._credential.renew(token):
            response = await self._send_as(await self._credential.token(), request)
        return response

    async def _send_as(self, token: str, request: httpx2.Request) -> httpx2.Response:
        request.headers["Authorization"] = f"Bearer {token}"
        self.counted += 1
        response = await send(self.http, request, self.job.platform.name)
        self.counted -= response.status_code == 304
        self._clock = server_time(response) - time.monotonic()
        return response
