"""The run's certificates, before the clients that are hardest to please."""

import asyncio
import os
import ssl
from contextlib import closing

import pytest

from handbell.relay.trust import Authority


async def answer(reader, writer):
    with closing(writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
async def test_git_and_strict_verification_accept_a_name_and_an_address(host, tmp_path):
    """Debian's and Ubuntu's git use GnuTLS, and Python is strict from 3.13."""
    authority = Authority([host])
    (tmp_path / "authority.pem").write_bytes(authority.pem)
    strict = ssl.create_default_context(cadata=authority.pem.decode())
    strict.verify_flags |= ssl.VERIFY_X509_STRICT
    env = {**os.environ, "GIT_SSL_CAINFO": str(tmp_path / "authority.pem"), "no_proxy": "*"}

    with closing(await asyncio.start_server(answer, "127.0.0.1", 0, ssl=authority.context(host))) as server:
        port = server.sockets[0].getsockname()[1]
        reader, writer = await asyncio.open_connection("127.0.0.1", port, ssl=strict, server_hostname=host)
        with closing(writer):
            writer.write(b"GET / HTTP/1.1\r\n\r\n")
            assert await reader.readline() == b"HTTP/1.1 200 OK\r\n"
        on_windows = ("-c", "http.schannelUseSSLCAInfo=true", "-c", "http.schannelCheckRevoke=false")
        git = await asyncio.create_subprocess_exec("git", *on_windows, "ls-remote", f"https://{host}:{port}/", env=env)
        assert await git.wait() == 0
