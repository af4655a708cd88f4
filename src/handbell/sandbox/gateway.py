"""Serves the sockets that listen in the sandbox: its name server, the relay, and the forwarded ports."""

import re
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack

from handbell.domain.ledger import HostRefused, Ledger
from handbell.domain.origin import Origin
from handbell.domain.sandbox import Hosts
from handbell.relay.proxy import Access
from handbell.relay.server import Relay
from handbell.relay.tunnel import forward
from handbell.sandbox.namespaces import Namespaces
from handbell.sandbox.network import DNS, LOOPBACK, WEB_PORTS, Address, serve_names

MAX_REFUSALS = 20
# The agent chooses these names, and the comment shows them.
_NAME = re.compile(r"(?=.{1,253}$)[a-z0-9_-]+(\.[a-z0-9_-]+)+")
# Names that lead nowhere outside either, and where Claude Code reports and looks for plugins.
_NOT_REPORTED = re.compile(
    r".*\.(arpa|invalid|local|localdomain|localhost)|.*intake.*\.datadoghq\.com|.*\.ingest\..*sentry\.io|downloads\.claude\.ai"
)


class SandboxGateway:
    def __init__(self, relay: Relay, hosts: Hosts, ledger: Ledger) -> None:
        self._relay, self._hosts, self._ledger = relay, hosts, ledger
        served = [(origin.host, origin.port) for origin in relay.origins]
        listed = [_split(entry) for entry in (*hosts.open, *hosts.readable)]
        targets = {(host, each) for host, port in (*served, *listed) for each in ([port] if port else WEB_PORTS)}
        targets |= {(LOOPBACK, port) for port in hosts.ports}
        self._targets = {Address.of("*", port): {"*"} for port in WEB_PORTS}  # the hosts that each address stands for
        for host, port in targets:
            self._targets.setdefault(Address.of(host, port), set()).add(host)
        self._served = {Address.of(host, port) for host, port in served}
        self.addresses = [DNS, *self._targets]

    async def serve(
        self, namespaces: Namespaces, registries: Callable[[], Awaitable[Hosts]], cleanup: AsyncExitStack
    ) -> None:
        """`registries` is first called when a program looks up a name that is not known yet."""
        listeners = namespaces.take_listeners()

        async def exists(name: str) -> bool:
            if any(origin.host == name for origin in self._relay.origins):
                return True
            if self._hosts.access(name) == "refuse" and _is_worth_reporting(name):
                self._hosts |= await registries()
            return self._by_name(name, None) != "refuse"

        await cleanup.enter_async_context(serve_names(listeners[DNS], exists))
        for address in self._targets:
            if origin := self._only_destination(address):
                await cleanup.enter_async_context(forward(listeners[address], origin, self._relay.upstream))
            else:
                await self._relay.listen(listeners[address], self._access)

    def _only_destination(self, address: Address) -> Origin | None:
        """A port that leads to one open host needs no name from the client, and so can carry any protocol."""
        host, *others = self._targets[address]
        if others or "*" in host or address in self._served or self._access(host, address.port) != "tunnel":
            return None
        return Origin("https", "localhost" if host == LOOPBACK else host, address.port)

    def _access(self, host: str, port: int) -> Access:
        if host in ("localhost", LOOPBACK, "::1"):  # the machine's, and not the sandbox's own
            return "tunnel" if port in self._hosts.ports else "refuse"
        return self._by_name(host, port)

    def _by_name(self, host: str, port: int | None) -> Access:
        access, noted = self._hosts.access(host, port), self._ledger.all(HostRefused)
        is_new = HostRefused(host) not in noted and len(noted) < MAX_REFUSALS
        if access == "refuse" and is_new and _is_worth_reporting(host):
            self._ledger.add(HostRefused(host))
        return access


def _split(entry: str) -> tuple[str, int]:
    host, _, port = entry.partition(":")
    return host, int(port or 0)


def _is_worth_reporting(name: str) -> bool:
    return bool(_NAME.fullmatch(name)) and not _NOT_REPORTED.fullmatch(name)
