"""The sandbox's network, which has no route out: only sockets that listen inside and are served from outside."""

import asyncio
import socket
import struct
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from typing import Any

GATEWAY = "198.18.0.1"  # every allowed name has this address, from a range that is reserved for tests
LOOPBACK = "127.0.0.1"
_HEADER = struct.Struct("!2sHHHHH")
_ANSWER, _NO_SUCH_NAME, _ADDRESS_RECORD = 0x8580, 3, b"\0\1\0\1"
_SAME_NAME, _SECONDS_TO_KEEP = b"\xc0\x0c", 300


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    protocol: int = socket.IPPROTO_TCP


DNS = Address(GATEWAY, 53, socket.IPPROTO_UDP)
WEB = (Address(GATEWAY, 443), Address(GATEWAY, 80))


def resolver_files() -> dict[str, str]:
    """The machine's own would lead to addresses that do not exist inside."""
    return {
        "/etc/resolv.conf": f"nameserver {GATEWAY}\nsearch .\n",
        "/etc/hosts": f"{LOOPBACK} localhost\n::1 localhost ip6-localhost\n127.0.1.1 {socket.gethostname()}\n",
    }


def answer_query(query: bytes, exists: Callable[[str], bool]) -> bytes:
    """The answer to a DNS query, or nothing if it is malformed. No query is ever passed on."""
    labels, position = [], _HEADER.size
    while position < len(query) and (length := query[position]):
        labels.append(query[position + 1 : position + 1 + length].decode("ascii", "replace"))
        position += 1 + length
    question = query[_HEADER.size : position + 5]
    if len(query) < position + 5:
        return b""
    found = exists(".".join(labels).lower())
    has_record = found and question.endswith(_ADDRESS_RECORD)
    header = _HEADER.pack(query[:2], _ANSWER | (0 if found else _NO_SUCH_NAME), 1, has_record, 0, 0)
    record = _SAME_NAME + _ADDRESS_RECORD + struct.pack("!IH4s", _SECONDS_TO_KEEP, 4, socket.inet_aton(GATEWAY))
    return header + question + (record if has_record else b"")


@asynccontextmanager
async def serve_names(listener: socket.socket, exists: Callable[[str], bool]) -> AsyncIterator[None]:
    class Resolver(asyncio.DatagramProtocol):
        def datagram_received(self, data: bytes, addr: Any) -> None:
            if answer := answer_query(data, exists):
                transport.sendto(answer, addr)

    transport, _ = await asyncio.get_running_loop().create_datagram_endpoint(Resolver, sock=listener)
    with closing(transport):
        yield
