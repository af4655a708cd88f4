"""One request that came to the relay, and the means to pass it on."""

import base64
import json
import re
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from contextlib import AsyncExitStack, suppress
from tempfile import SpooledTemporaryFile
from typing import IO, Any
from urllib.parse import unquote

import httpx2
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from handbell.domain.origin import Origin
from handbell.domain.write import Author
from handbell.forge.protocol import Credential
from handbell.policy.writes import Refusal
from handbell.relay.proxy import Listener

Scheme = Callable[[str], str]  # from a token, the header that presents it

REDIRECT_LIMIT = 5
JSON_LIMIT = 16 << 20
MEMORY_LIMIT = 4 << 20  # of a body that is kept for a second try; the rest goes to disk
TIMEOUT = httpx2.Timeout(600, connect=10)  # for each silence, not for the whole transfer

_CHUNK_BYTES = 1 << 16
_HOP_BY_HOP = re.compile(r"connection|keep-alive|transfer-encoding|te|upgrade|expect|host|proxy-.+|alt-svc")
# What would bind a client to a session of the run's token, or make git ask for a password.
_NOT_RETURNED = ("set-cookie", "www-authenticate")
# What could make a server take a request for another, or for somebody else's.
_NOT_WITH_TOKEN = re.compile(
    r"authorization|cookie|sudo|content-length|x-(api-key|nuget-apikey|(http-)?method.*|(forwarded|original|rewrite)-.+)"
)
_ABSOLUTE = re.compile(r"(\w+://[^/]*)(.*)")


def bearer(token: str) -> str:
    return f"Bearer {token}"


def basic(token: str) -> str:
    """How git presents a token."""
    return "Basic " + base64.b64encode(f"x-access-token:{token}".encode()).decode()


class Body:
    """A request's body, which streams through and can be read again from the start."""

    def __init__(self, source: AsyncIterator[bytes], copy: IO[bytes]) -> None:
        self._source, self._copy = source, copy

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
        """Raises ValueError if the request does not say where it is to go."""
        scope = request.scope
        target: str = scope["raw_path"].decode("latin-1")  # as sent, with its escapes
        address, path = found.groups() if (found := _ABSOLUTE.fullmatch(target)) else ("", target)
        if path and not path.startswith("/"):
            raise ValueError("not a path")
        self.method = request.method
        self.path = path or "/"
        self.query: str = scope["query_string"].decode("latin-1")
        self.headers = request.headers
        self.body = Body(request.stream(), resources.enter_context(SpooledTemporaryFile(MEMORY_LIMIT)))  # noqa: SIM115
        self.listener: Listener = scope["state"]["listener"]
        self.author: Author = "agent"  # of what it writes
        self.credential: Credential | None = None  # that its placeholder stands for
        self._http, self._resources = http, resources
        # Inside TLS, no header leads elsewhere than the connection does.
        self.move_to(scope["state"]["origin"] or Origin.of(address or f"http://{self.headers.get('host', '')}"))

    def move_to(self, origin: Origin) -> None:
        self.origin, self.url = origin, origin.url + self.path

    @property
    def is_read(self) -> bool:
        return self.method in ("GET", "HEAD")

    def offered(self) -> set[str]:
        """All that the client may have meant as its credential."""
        offered = {self.headers.get(name, "") for name in ("x-api-key", "x-nuget-apikey")}
        for header in self.headers.getlist("authorization"):
            offered.add(value := header.strip().rpartition(" ")[2])
            with suppress(ValueError):
                offered.update(base64.b64decode(value).decode().split(":"))
        return offered

    def only(self, names: Collection[str]) -> dict[str, str]:
        return {name: self.headers[name] for name in names if name in self.headers}

    def at(self, url: str) -> str:
        """An address upstream, with this request's query."""
        return f"{url}?{self.query}" if self.query else url

    async def pass_on(self, content: bytes | None = None, *, readable: bool = False) -> httpx2.Response:
        """Sends the request with its credential. A `readable` answer is in an encoding that the relay can undo."""
        headers = {name: value for name, value in self._end_to_end().items() if not _NOT_WITH_TOKEN.fullmatch(name)}
        if readable:
            headers.pop("accept-encoding", None)
        is_bearer = self.headers.get("authorization", "").lower().startswith(("bearer ", "token "))
        body = self._own_body() if content is None and not self.is_read else content
        return await self.send(self.at(self.url), headers, body, authorization=bearer if is_bearer else basic)

    async def forward(self) -> Response:
        """What a proxy does that adds nothing. A read from the sandbox carries no body out."""
        headers, body = self._end_to_end(), None if self.listener.policy and self.is_read else self._own_body()
        headers.pop("content-length", None)
        response = await self.send(self.at(self.url), headers, body, authorization=None)
        answer = StreamingResponse(response.aiter_raw(), response.status_code)
        returned = ((name.lower(), value) for name, value in response.headers.raw)
        answer.raw_headers = [pair for pair in returned if not _HOP_BY_HOP.fullmatch(pair[0].decode())]
        return answer

    async def follow_redirects(self, answer: Response, is_wanted: Callable[[str], bool]) -> Response:
        """Fetches a file from its storage, with no credential, for a client in the sandbox that may not go there."""
        for _ in range(REDIRECT_LIMIT if self.listener.policy and self.is_read else 0):
            location = answer.headers.get("location", "")
            if answer.status_code // 100 != 3 or "://" not in location or not is_wanted(location):
                break
            answer = untouched(await self.send(location, {}, authorization=None))
        return answer

    def _end_to_end(self) -> dict[str, str]:
        return self.only([name for name in self.headers if not _HOP_BY_HOP.fullmatch(name)])

    def _own_body(self) -> Body | None:
        return self.body if self.only(["content-length", "transfer-encoding"]) else None

    async def send(
        self, url: str, headers: Mapping[str, str], content: bytes | Body | None = None, *, authorization: Scheme | None
    ) -> httpx2.Response:
        """Sends the request upstream, and once more if its token has expired. The answer's body is yet to be read.

        It has the call's credential only if `authorization` says how to spell that.
        """
        credential = self.credential if authorization else None
        if isinstance(content, Body):
            headers = {**headers, **self.only(["content-length"])}

        async def attempt(token: str) -> httpx2.Response:
            proof = {"authorization": authorization(token)} if token and authorization else {}
            sent = httpx2.Headers({"accept-encoding": "identity", **headers, **proof}, encoding="latin-1")
            request = self._http.build_request(self.method, url, headers=sent, content=content, timeout=TIMEOUT)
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


def _returned(response: httpx2.Response, *dropped: str) -> dict[str, str]:
    headers = httpx2.Headers(response.headers, encoding="latin-1")
    kept = (name for name in headers if name not in (*_NOT_RETURNED, *dropped))
    return {name: headers[name] for name in kept if not _HOP_BY_HOP.fullmatch(name)}


def plain_path(raw: str) -> str:
    """The path as the forge will read it. One that a server on the way could read differently is refused."""
    path = unquote(raw)
    if {".", ".."} & set(re.split(r"[/\\;]", unquote(path))) or re.search(r"[\x00-\x1f\x7f]", path) or "#" in raw:
        raise Refusal("The path must be plain, without dot segments or control characters.", 400)
    return path
