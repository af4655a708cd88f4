"""The sandbox's network, which has no route out: only sockets that listen inside and are served from outside."""

import asyncio
import re
import socket
import struct
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack
from functools import cache
from pathlib import Path
from typing import Any

from handbell.domain.ledger import HostRefused, Ledger
from handbell.domain.origin import Origin
from handbell.domain.policy import Hosts
from handbell.relay.proxy import Access, Listener
from handbell.relay.server import Relay
from handbell.sandbox.namespaces import Namespaces

GATEWAY = "198.18.0.1"  # every allowed name has this address, from a range that is reserved for tests
LOOPBACK = "127.0.0.1"
WEB_PORTS = (443, 80)
MAX_REFUSALS = 20
_LOCAL = ("localhost", LOOPBACK, "::1")
_IP_ADDRESS = re.compile(r"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)(\.|$)){4}")
# The agent chooses the names that it looks up, and the comment shows them. Left out are names that lead nowhere
# outside either, and those where Claude Code reports and looks for plugins.
_WORTH_REPORTING = re.compile(
    r"(?!(.*\.(arpa|invalid|local|localdomain|localhost)|.*intake.*\.datadoghq\.com|.*\.ingest\..*sentry\.io"
    r"|downloads\.claude\.ai)$)(?=.{1,253}$)[a-z0-9_-]+(\.[a-z0-9_-]+)+"
)
_HEADER = struct.Struct("!2sHHHHH")
_ANSWER, _NO_SUCH_NAME, _ADDRESS_RECORD = 0x8580, 3, b"\0\1\0\1"
_SAME_NAME, _SECONDS_TO_KEEP = b"\xc0\x0c", 300


class Gateway:
    """Serves the sockets that listen in the sandbox: its name server, the relay, and the forwarded ports."""

    def __init__(
        self, namespaces: Namespaces, relay: Relay, ledger: Ledger, registries: Callable[[], Coroutine[Any, Any, Hosts]]
    ) -> None:
        self._namespaces, self._relay, self._ledger, self._hosts = namespaces, relay, ledger, Hosts()
        # Searched for once, when a program first looks up an unknown name, so a run that installs nothing never waits.
        self._registries = cache(lambda: asyncio.create_task(registries()))

    async def serve(self, hosts: Hosts, cleanup: AsyncExitStack) -> None:
        await self._allow(hosts)
        await serve_names(self._namespaces, self._exists, cleanup)

    async def _exists(self, name: str) -> bool:
        if any(origin.host == name for origin in self._relay.origins):
            return True
        if self._hosts.access(name) == "refuse" and _WORTH_REPORTING.fullmatch(name):
            await self._allow(await self._registries())
        return self._access(name, None) != "refuse"

    async def _allow(self, more: Hosts) -> None:
        hosts = self._hosts | more
        served = [(origin.host, origin.port) for origin in (*self._relay.origins, Origin.of(self._relay.url))]
        listed = (entry.partition(":") for entry in ("*", *hosts.open, *hosts.readable))
        targets = [(host, int(each)) for host, _, port in listed for each in ([port] if port else WEB_PORTS)]
        names: dict[tuple[str, int], set[str]] = {}  # the hosts that each address stands for
        for host, port in (*served, *targets, *(("localhost", port) for port in hosts.ports)):
            address = host if _IP_ADDRESS.fullmatch(host) else LOOPBACK if host in _LOCAL else GATEWAY
            names.setdefault((address, port), set()).add(host)
        sockets = {address: await self._namespaces.listen(*address) for address in names}
        self._hosts |= more
        for (address, port), bound in sockets.items():
            # A port that leads to one open host needs no name from the client, and so can carry any protocol.
            host, *others = names[address, port]
            is_shared = others or "*" in host or (host, port) in served or self._access(host, port) != "tunnel"
            if bound:  # or else it is served already
                destination = None if is_shared else Origin("https", host, port)
                await self._relay.proxy.listen(bound, Listener(self._access, destination, in_sandbox=True))

    def _access(self, host: str, port: int | None) -> Access:
        if host in _LOCAL:  # the machine's, and not the sandbox's own
            return "tunnel" if port in self._hosts.ports else "refuse"
        access, noted = self._hosts.access(host, port), self._ledger.all(HostRefused)
        is_new = HostRefused(host) not in noted and len(noted) < MAX_REFUSALS
        if access == "refuse" and is_new and _WORTH_REPORTING.fullmatch(host):
            self._ledger.add(HostRefused(host))
        return access


def resolver_files() -> dict[Path, str]:
    """The machine's own would lead to addresses that do not exist inside."""
    return {
        # The first unknown name waits until the package managers have been asked.
        Path("/etc/resolv.conf"): f"nameserver {GATEWAY}\nsearch .\noptions timeout:30\n",
        Path("/etc/hosts"): f"{LOOPBACK} localhost\n::1 localhost ip6-localhost\n127.0.1.1 {socket.gethostname()}\n",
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


async def serve_names(
    namespaces: Namespaces, exists: Callable[[str], Awaitable[bool]], cleanup: AsyncExitStack
) -> None:
    replies: set[asyncio.Task[None]] = set()

    async def reply(query: bytes, client: Any) -> None:
        if answer := await answer_query(query, exists):
            transport.sendto(answer, client)

    class Resolver(asyncio.DatagramProtocol):
        def datagram_received(self, data: bytes, addr: Any) -> None:
            replies.add(task := asyncio.create_task(reply(data, addr)))
            task.add_done_callback(replies.discard)

    listener = await namespaces.listen(GATEWAY, 53, socket.SOCK_DGRAM)
    transport, _ = await asyncio.get_running_loop().create_datagram_endpoint(Resolver, sock=listener)
    cleanup.callback(transport.close)
    cleanup.callback(lambda: [task.cancel() for task in replies])
