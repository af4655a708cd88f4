import asyncio

import pytest

from handbell.domain.origin import Origin
from handbell.relay.proxy import Upstream, read_head


@pytest.fixture
async def proxy():
    """A runner's proxy that wants the login `ada:p@ss`, and greets in place of the host."""

    async def serve(reader, writer):
        lines = (await read_head(reader)).splitlines()
        knows = "Proxy-Authorization: Basic YWRhOnBAc3M=" in lines
        writer.write(f"HTTP/1.1 200 OK\r\n\r\n{lines[0]}".encode() if knows else b"HTTP/1.1 407 Log in\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"


async def test_a_tunnel_logs_in_to_the_runners_proxy(proxy):
    upstream = Upstream({"HTTPS_PROXY": f" http://ada:p%40ss@{proxy}/ ", "no_proxy": "other.example"})
    reader, writer = await upstream.connect(Origin.of("https://Host.example:8443"))
    assert await reader.read() == b"CONNECT host.example:8443 HTTP/1.1"
    writer.close()


async def test_the_proxys_refusal_is_named(proxy):
    with pytest.raises(ConnectionError, match="407 Log in"):
        await Upstream({"https_proxy": proxy}).connect(Origin.of("https://host.example"))
