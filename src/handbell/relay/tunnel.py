"""Connections whose content the relay does not read."""

import asyncio
import base64
from contextlib import ExitStack
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

from handbell.domain.origin import Origin
from handbell.runner.http import ssl_context

CONNECT_SECONDS = 30

Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]

_CHUNK_BYTES = 1 << 18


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
