"""Takes connections, learns where each is meant to go, and either serves it, tunnels it or refuses it."""

import asyncio
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from http import HTTPStatus
from typing import Literal

from starlette.types import ASGIApp

from handbell.domain.origin import Origin
from handbell.relay.listener import HttpServer
from handbell.relay.tunnel import Stream, Upstream, read_head, splice

Access = Literal["tunnel", "read", "refuse"]
HostPolicy = Callable[[str, int], Access]  # by host and port

_CONNECT = b"CONNECT "
_TLS_HANDSHAKE = b"\x16"
_HELLO_LIMIT = 1 << 16


def access_to(origin: Origin, policy: HostPolicy | None) -> Access:
    return policy(origin.host, origin.port) if policy else "tunnel"


def not_allowed(origin: Origin) -> str:
    return f"The sandbox does not allow {origin.host}. The workflow can name it in `allowed_hosts`."


class Proxy:
    """`app` gets the requests for each origin that it `serves`, and all that come as plain HTTP.

    Their scope's state has the listener's `policy`, and the `origin` if the connection is bound to one.
    """

    def __init__(
        self,
        app: ASGIApp,
        serves: Callable[[Origin], bool],
        context_for: Callable[[str], ssl.SSLContext | None],
        upstream: Upstream,
        on_distrust: Callable[[str], object] = lambda host: None,
    ) -> None:
        self._http = HttpServer(app)
        self._serves = serves
        self._context_for = context_for
        self._upstream = upstream
        self._on_distrust = on_distrust
        self._listeners: list[asyncio.Server] = []
        self._connections: set[asyncio.Task[None]] = set()

    async def listen(self, bound: socket.socket, policy: HostPolicy | None = None) -> None:
        """Takes over a socket. Without a policy, every host may be reached from it."""
        self._listeners.append(await asyncio.start_server(partial(self._accept, policy), sock=bound))

    async def stop(self) -> None:
        for listener in self._listeners:
            listener.close()
        for connection in self._connections:
            connection.cancel()
        await asyncio.gather(self._http.stop(), *self._connections, return_exceptions=True)

    def _accept(self, policy: HostPolicy | None, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(self._connection((reader, writer), policy))
        self._connections.add(task)
        task.add_done_callback(self._connections.discard)
        task.add_done_callback(lambda _: writer.close())

    async def _connection(self, client: Stream, policy: HostPolicy | None) -> None:
        reader, writer = client
        with suppress(OSError, ValueError, asyncio.IncompleteReadError):
            own = writer.get_extra_info("socket")
            if own.family in (socket.AF_INET, socket.AF_INET6):  # or a body waits 40 ms behind its headers
                own.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            opening = await reader.readexactly(len(_CONNECT))
            if opening == _CONNECT:
                origin = Origin.of(f"https://{(await read_head(reader)).partition(' ')[0]}")
                await self._route(client, origin, policy, b"", partial(_answer, writer))
            elif opening.startswith(_TLS_HANDSHAKE):  # in the sandbox, where every allowed name leads here
                name, hello = await _read_hello(reader, opening)
                address, port = own.getsockname()[:2]
                origin = Origin.of(f"https://{name or address}:{port}")  # a client sends no name for an IP address
                await self._route(client, origin, policy, hello, lambda *_: None)
            else:
                await self._serve(client, opening, None, None, policy)

    async def _route(
        self,
        client: Stream,
        origin: Origin,
        policy: HostPolicy | None,
        received: bytes,
        answer: Callable[[HTTPStatus, str], None],
    ) -> None:
        plain = replace(origin, scheme="http")
        if self._serves(plain) or origin.port == 80:  # Node asks for a tunnel to a plain address too
            origin = plain
        access = "serve" if self._serves(origin) else access_to(origin, policy)
        if access == "tunnel":
            try:
                server = await self._upstream.connect(origin)
            except (OSError, ValueError) as error:
                answer(HTTPStatus.BAD_GATEWAY, f"No connection to {origin.host}: {str(error) or 'it timed out'}.")
                return
            answer(HTTPStatus.OK, "")
            server[1].write(received)
            await splice(client, server)
            return
        context = self._context_for(origin.host) if access != "refuse" and origin.scheme == "https" else None
        if access == "refuse" or (origin.scheme == "https" and not context):
            answer(HTTPStatus.FORBIDDEN, not_allowed(origin))
        else:
            answer(HTTPStatus.OK, "")
            await self._serve(client, received, origin, context, policy)

    async def _serve(
        self,
        client: Stream,
        received: bytes,
        origin: Origin | None,
        context: ssl.SSLContext | None,
        policy: HostPolicy | None,
    ) -> None:
        """The HTTP server gets a connection of its own, because it cannot be given what has been read already."""
        near, far = socket.socketpair()
        server = await asyncio.open_connection(sock=near)
        server[1].write(received)

        async def adopt() -> None:
            try:
                await self._http.adopt(far, context, origin=origin, policy=policy)
            except OSError as error:
                if origin and isinstance(error, ssl.SSLError) and "ALERT" in str(error.reason):
                    self._on_distrust(origin.host)

        await asyncio.gather(splice(client, server), adopt())


def _answer(writer: asyncio.StreamWriter, status: HTTPStatus, reason: str) -> None:
    """Answers a CONNECT."""
    body = f"handbell: {reason}\n".encode() if reason else b""
    length = f"Content-Length: {len(body)}\r\n" if reason else ""
    writer.write(f"HTTP/1.1 {status.value} {status.phrase}\r\n{length}\r\n".encode() + body)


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
