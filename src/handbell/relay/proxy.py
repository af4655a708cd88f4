"""Takes connections, learns where each is meant to go, and either serves it, tunnels it or refuses it."""

import asyncio
import base64
import socket
import ssl
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from http import HTTPStatus
from typing import Literal
from urllib.parse import unquote, urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

from starlette.types import ASGIApp
from uvicorn.config import Config
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.server import ServerState

from handbell.domain.origin import Origin
from handbell.runner.http import ssl_context

CONNECT_SECONDS = 30

Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]

_CHUNK_BYTES = 1 << 18
Access = Literal["tunnel", "read", "refuse"]

IDLE_SECONDS = 3600  # closing an idle connection races with the client's next request
STOP_SECONDS = 1
_CONNECT = b"CONNECT "
_TLS_HANDSHAKE = b"\x16"
_HELLO_LIMIT = 1 << 16


@dataclass(repr=False)
class Upstream:
    """The job's own way out: directly, or through the proxy that its variables name."""

    variables: dict[str, str]

    def setting(self, name: str) -> str:
        return (self.variables.get(name) or self.variables.get(name.upper(), "")).strip()

    async def connect(self, origin: Origin) -> Stream:
        """Raises OSError or ValueError with the reason."""
        proxy = self.setting("https_proxy") or self.setting("all_proxy")
        is_exempt = origin.is_loopback or proxy_bypass_environment(origin.authority, {"no": self.setting("no_proxy")})
        async with asyncio.timeout(CONNECT_SECONDS):
            if not proxy or is_exempt:
                return await asyncio.open_connection(origin.host, origin.port, happy_eyeballs_delay=0.25)
            return await self._through(proxy if "://" in proxy else f"http://{proxy}", origin)

    async def _through(self, url: str, origin: Origin) -> Stream:
        proxy, parts = Origin.of(url), urlsplit(url)
        lines = [f"CONNECT {origin.authority} HTTP/1.1", f"Host: {origin.authority}"]
        if parts.username:
            login = unquote(f"{parts.username}:{parts.password or ''}")
            lines.append(f"Proxy-Authorization: Basic {base64.b64encode(login.encode()).decode()}")
        context = ssl_context(self.variables.get("NODE_EXTRA_CA_CERTS", "")) if proxy.scheme == "https" else None
        reader, writer = await asyncio.open_connection(proxy.host, proxy.port, ssl=context)
        with ExitStack() as on_failure:
            on_failure.callback(writer.close)
            writer.write("\r\n".join([*lines, "", ""]).encode())
            status = (await read_head(reader)).partition("\r\n")[0].partition(" ")[2]
            if not status.startswith("2"):
                raise ConnectionError(f"the runner's proxy answered {status}")
            on_failure.pop_all()
        return reader, writer


async def read_head(reader: asyncio.StreamReader) -> str:
    """The rest of a request's or an answer's head."""
    try:
        return (await reader.readuntil(b"\r\n\r\n")).decode("latin-1")
    except (asyncio.IncompleteReadError, asyncio.LimitOverrunError):
        raise ConnectionError("the connection ended early, or does not speak HTTP") from None


async def splice(client: Stream, server: Stream, read: bytes) -> None:
    """Sends what was `read`, and copies both ways until both end or either fails. Closes the server's side."""
    server[1].write(read)
    try:
        async with asyncio.TaskGroup() as directions:
            directions.create_task(_copy(client[0], server[1]))
            directions.create_task(_copy(server[0], client[1]))
    except* OSError:
        pass
    finally:
        server[1].close()


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while chunk := await reader.read(_CHUNK_BYTES):
        writer.write(chunk)
        await writer.drain()
    if writer.can_write_eof():
        writer.write_eof()
    else:
        writer.close()


@dataclass(frozen=True, eq=False)
class Listener:
    """What holds for the connections to one socket."""

    policy: Callable[[str, int], Access] | None = None  # by host and port. Without one, every host may be reached
    destination: Origin | None = None  # to which each is joined, whatever its protocol
    in_sandbox: bool = False
    for_gh: bool = False

    def access(self, origin: Origin) -> Access:
        return self.policy(origin.host, origin.port) if self.policy else "tunnel"


def not_allowed(origin: Origin) -> str:
    return f"The sandbox does not allow {origin.host}. The workflow can name it in `allowed_hosts`."


class Proxy:
    """`app` gets the requests for each origin that it `serves`, and all that come as plain HTTP.

    Their scope's state has the `listener`, and the `origin` if the connection is bound to one. Of uvicorn only the
    protocol is used, since its server takes over the signals, polls, and waits for requests to end.
    """

    def __init__(
        self,
        app: ASGIApp,
        serves: Callable[[Origin], bool],
        context_for: Callable[[str], ssl.SSLContext | None],
        upstream: Upstream,
        on_distrust: Callable[[str], object] = lambda host: None,
    ) -> None:
        self._serves, self._context_for, self._upstream, self._on_distrust = serves, context_for, upstream, on_distrust
        config = partial(Config, app, interface="asgi3", ws="none", lifespan="off", timeout_keep_alive=IDLE_SECONDS)
        self._config = config(http=H11Protocol, proxy_headers=False, log_config=None, log_level="critical")
        self._state = ServerState()
        self.servers: dict[Listener, asyncio.Server] = {}

    async def listen(self, bound: socket.socket, listener: Listener) -> None:
        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            self._state.tasks.add(task := asyncio.create_task(self._connection((reader, writer), listener)))
            task.add_done_callback(self._state.tasks.discard)
            task.add_done_callback(lambda _: writer.close())

        self.servers[listener] = await asyncio.start_server(accept, sock=bound)

    async def stop(self) -> None:
        """Cuts every connection at once."""
        for server in self.servers.values():
            server.close()
        for connection in list(self._state.connections):
            connection.transport.abort()
        for task in self._state.tasks:
            task.cancel()
        if self._state.tasks:
            await asyncio.wait(self._state.tasks, timeout=STOP_SECONDS)

    async def _connection(self, client: Stream, listener: Listener) -> None:
        reader, writer = client
        with suppress(OSError, ValueError, asyncio.IncompleteReadError):
            own = writer.get_extra_info("socket")
            if not listener.for_gh:  # or a body waits 40 ms behind its headers
                own.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if listener.destination:
                await splice(client, await self._upstream.connect(listener.destination), b"")
            elif (opening := await reader.readexactly(len(_CONNECT))) == _CONNECT:
                origin = Origin.of(f"https://{(await read_head(reader)).partition(' ')[0]}")
                await self._route(client, listener, b"", origin, partial(_answer, writer))
            elif opening.startswith(_TLS_HANDSHAKE):  # in the sandbox, where every allowed name leads here
                name, hello = await _read_hello(reader, opening)
                address, port = own.getsockname()[:2]
                origin = Origin.of(f"https://{name or address}:{port}")  # a client sends no name for an IP address
                await self._route(client, listener, hello, origin, lambda *_: None)
            else:
                await self._serve(client, listener, opening, None)

    async def _route(
        self, client: Stream, listener: Listener, read: bytes, origin: Origin, answer: Callable[[int, str], None]
    ) -> None:
        plain = replace(origin, scheme="http")
        if self._serves(plain) or origin.port == 80:  # Node asks for a tunnel to a plain address too
            origin = plain
        access = "serve" if self._serves(origin) else listener.access(origin)
        if access == "tunnel":
            try:
                server = await self._upstream.connect(origin)
            except (OSError, ValueError) as error:
                return answer(502, f"No connection to {origin.host}: {str(error) or 'it timed out'}.")
            answer(200, "")
            return await splice(client, server, read)
        if access == "refuse" or (origin.scheme == "https" and not self._context_for(origin.host)):
            return answer(403, not_allowed(origin))
        answer(200, "")
        return await self._serve(client, listener, read, origin)

    async def _serve(self, client: Stream, listener: Listener, read: bytes, origin: Origin | None) -> None:
        """The HTTP server gets a connection of its own, because it cannot be given what has been `read` already."""
        near, far = socket.socketpair()
        context = self._context_for(origin.host) if origin and origin.scheme == "https" else None
        protocol = partial(H11Protocol, self._config, self._state, {"origin": origin, "listener": listener})

        async def adopt() -> None:
            try:
                await asyncio.get_running_loop().connect_accepted_socket(protocol, far, ssl=context)
            except OSError as error:
                if origin and isinstance(error, ssl.SSLError) and "ALERT" in str(error.reason):
                    self._on_distrust(origin.host)

        await asyncio.gather(splice(client, await asyncio.open_connection(sock=near), read), adopt())


def _answer(writer: asyncio.StreamWriter, status: int, reason: str) -> None:
    """Answers a CONNECT."""
    body = f"handbell: {reason}\n".encode() if reason else b""
    length = f"Content-Length: {len(body)}\r\n" if reason else ""
    writer.write(f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\n{length}\r\n".encode() + body)


async def _read_hello(reader: asyncio.StreamReader, opening: bytes) -> tuple[str, bytes]:
    """The name that a TLS client asks for, if any, and all that was read to learn it. OpenSSL does the parsing."""
    names: list[str | None] = []
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.sni_callback = lambda _, name, __: names.append(name)
    incoming = ssl.MemoryBIO()
    handshake = context.wrap_bio(incoming, ssl.MemoryBIO(), server_side=True)
    hello, chunk = b"", opening
    while chunk and len(hello) < _HELLO_LIMIT:
        hello += chunk
        incoming.write(chunk)
        try:
            handshake.do_handshake()
        except ssl.SSLWantReadError:
            chunk = b"" if names else await reader.read(_HELLO_LIMIT)
        except ssl.SSLError:  # it has no certificate to go on with
            break
    return next(filter(None, names), ""), hello
