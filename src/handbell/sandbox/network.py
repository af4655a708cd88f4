"""The sandbox's network, which has no route out: only sockets that listen inside and are served from outside."""

import asyncio
import re
import socket
import struct
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from typing import Any, Self

GATEWAY = "198.18.0.1"  # every allowed name has this address, from a range that is reserved for tests
LOOPBACK = "127.0.0.1"
WEB_PORTS = (443, 80)
_IP_ADDRESS = re.compile(r"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)(\.|$)){4}")
_HEADER = struct.Struct("!2sHHHHH")
_ANSWER, _NO_SUCH_NAME, _ADDRESS_RECORD = 0x8580, 3, b"\0\1\0\1"
_SAME_NAME, _SECONDS_TO_KEEP = b"\xc0\x0c", 300


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    protocol: int = socket.IPPROTO_TCP

    @classmethod
    def of(cls, host: str, port: int) -> Self:
        """Where a program inside connects to when it wants this host."""
        is_ip_address = _IP_ADDRESS.fullmatch(host)
        return cls(host if is_ip_address else LOOPBACK if host in ("localhost", "::1") else GATEWAY, port)


DNS = Address(GATEWAY, 53, socket.IPPROTO_UDP)


def resolver_files() -> dict[str, str]:
    """The machine's own would lead to addresses that do not exist inside."""
    return {
        # The first unknown name waits until the package managers have been asked.
        "/etc/resolv.conf": f"nameserver {GATEWAY}\nsearch .\noptions timeout:30\n",
        "/etc/hosts": f"{LOOPBACK} localhost\n::1 localhost ip6-localhost\n127.0.1.1 {socket.gethostname()}\n",
    }


async def answer_query(query: bytes, exists: Callable[[str], Awaitable[bool]]) -> bytes:
    """The answer to a DNS query, or nothing if it is malformed. No query is ever passed on."""
    labels, position = [], _HEADER.size
    while position < len(query) and (length := query[position]):
        labels.append(query[position + 1 : position + 1 + length].decode("ascii", "replace"))
        position += 1 + length
    question = query[_HEADER.size : position + 5]
    if len(query) < position + 5:
        return b""
    found = await exists(".".join(labels).lower())
    has_record = found and question.endswith(_ADDRESS_RECORD)
    header = _HEADER.pack(query[:2], _ANSWER | (0 if found else _NO_SUCH_NAME), 1, has_record, 0, 0)
    record = _SAME_NAME + _ADDRESS_RECORD + struct.pack("!IH4s", _SECONDS_TO_KEEP, 4, socket.inet_aton(GATEWAY))
    return header + question + (record if has_record else b"")


@asynccontextmanager
async def serve_names(listener: socket.socket, exists: Callable[[str], Awaitable[bool]]) -> AsyncIterator[None]:
    replies: set[asyncio.Task[None]] = set()

    async def reply(query: bytes, client: Any) -> None:
        if answer := await answer_query(query, exists):
            transport.sendto(answer, client)

    class Resolver(asyncio.DatagramProtocol):
        def datagram_received(self, data: bytes, addr: Any) -> None:
            replies.add(task := asyncio.create_task(reply(data, addr)))
            task.add_done_callback(replies.discard)

    transport, _ = await asyncio.get_running_loop().create_datagram_endpoint(Resolver, sock=listener)
    with closing(transport):
        try:
            yield
        finally:
            for task in replies:
                task.cancel()
