"""One request that came to the relay, and the means to pass it on."""

import base64
import json
import secrets
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from contextlib import AsyncExitStack, suppress
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import httpx2
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from handbell.forge.github.client import Credential
from handbell.policy.writes import Refusal

JSON_LIMIT = 16 << 20
MEMORY_LIMIT = 4 << 20  # of a body that is kept for a second try; the rest goes to disk
TIMEOUT = httpx2.Timeout(600, connect=10)  # for each silence, not for the whole transfer

_CHUNK_BYTES = 1 << 16
# The connection's own headers, and those that would bind a client to the upstream host or its session.
_NOT_RETURNED = ("connection", "keep-alive", "transfer-encoding", "set-cookie", "www-authenticate", "alt-svc")


class Body:
    """A request's body, which streams through and can be read again from the start."""

    def __init__(self, source: AsyncIterator[bytes], copy: IO[bytes]) -> None:
        self._source = source
        self._copy = copy

    async def __aiter__(self) -> AsyncIterator[bytes]:
        self._copy.seek(0)
        while chunk := self._copy.read(_CHUNK_BYTES):
            yield chunk
        async for chunk in self._source:
            self._copy.write(chunk)
            yield chunk

    async def head(self, size: int) -> bytes:
        """The first `size` bytes, or all if there are fewer."""
        head = bytearray()
        async for chunk in self:
            head += chunk
            if len(head) >= size:
                break
        return bytes(head[:size])

    async def whole(self) -> IO[bytes]:
        self._copy.seek(0, 2)
        async for chunk in self._source:
            self._copy.write(chunk)
        self._copy.seek(0)
        return self._copy

    async def discard(self) -> None:
        async for _ in self._source:
            pass

    async def json(self) -> Any:
        """The parsed body, or None if it is empty."""
        text = await self.head(JSON_LIMIT + 1)
        if len(text) > JSON_LIMIT:
            raise Refusal(f"A JSON request may have {JSON_LIMIT >> 20} MiB at most. Use git for large files.", 413)
        try:
            return json.loads(text) if text.strip() else None
        except ValueError as error:
            raise Refusal(f"The request's body must be uncompressed JSON ({error}).", 400) from error


class Call:
    """Whatever it opens stays open until `resources` closes, once the answer has been sent."""

    def __init__(self, request: Request, http: httpx2.AsyncClient, resources: AsyncExitStack) -> None:
        self.method = request.method
        self.path: str = request.scope["raw_path"].decode("latin-1")  # as sent, with its escapes
        self.query: str = request.scope["query_string"].decode("latin-1")
        self.headers = request.headers
        self.body = Body(request.stream(), resources.enter_context(SpooledTemporaryFile(MEMORY_LIMIT)))  # noqa: SIM115
        self._http = http
        self._resources = resources

    def require(self, placeholder: str, remedy: str) -> None:
        scheme, _, value = self.headers.get("authorization", "").partition(" ")
        offered = [self.headers.get("x-api-key", "").encode(), value.strip().encode()]
        if scheme.lower() == "basic":
            with suppress(ValueError):
                offered += base64.b64decode(value).split(b":")
        if not any(secrets.compare_digest(each, placeholder.encode()) for each in offered):
            raise Refusal(f"Bad credentials: the relay accepts only this run's placeholder. {remedy}", 401)

    def only(self, names: Collection[str]) -> dict[str, str]:
        return {name: self.headers[name] for name in names if name in self.headers}

    def at(self, url: str) -> str:
        """An address upstream, with this request's query."""
        return f"{url}?{self.query}" if self.query else url

    async def send(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        content: bytes | Body | None = None,
        *,
        credential: Credential | None = None,
        authorization: Callable[[str], str] = "Bearer {}".format,
    ) -> httpx2.Response:
        """Sends a request upstream, and once more if its token has expired. The answer's body is yet to be read."""
        if isinstance(content, Body):
            headers = {**headers, **self.only(["content-length"])}

        async def attempt(token: str) -> httpx2.Response:
            proof = {"authorization": authorization(token)} if token else {}
            request = self._http.build_request(
                method, url, headers={**headers, **proof}, content=content, timeout=TIMEOUT
            )
            response = await self._http.send(request, stream=True, follow_redirects=False)
            self._resources.push_async_callback(response.aclose)
            return response

        token = await credential.token() if credential else ""
        response = await attempt(token)
        if response.status_code == 401 and credential and await credential.renew(token):
            response = await attempt(await credential.token())
        return response


def untouched(response: httpx2.Response) -> Response:
    """The answer as it arrives, still compressed if it was."""
    return StreamingResponse(response.aiter_raw(), response.status_code, _returned(response))


def rewritten(response: httpx2.Response, content: bytes | AsyncIterator[bytes]) -> Response:
    """The answer with another body, which is not compressed."""
    headers = _returned(response, "content-length", "content-encoding")
    if isinstance(content, bytes):
        return Response(content, response.status_code, headers)
    return StreamingResponse(content, response.status_code, headers)


def basic(token: str) -> str:
    """How git presents a GitHub token."""
    return "Basic " + base64.b64encode(f"x-access-token:{token}".encode()).decode()


def _returned(response: httpx2.Response, *dropped: str) -> dict[str, str]:
    headers = httpx2.Headers(response.headers, encoding="latin-1")
    return {name: value for name, value in headers.items() if name not in (*_NOT_RETURNED, *dropped)}
