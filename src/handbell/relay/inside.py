"""Serves the sockets that listen in the sandbox, whose only neighbour is the relay."""

import re
from contextlib import AsyncExitStack

from handbell.domain.ledger import HostRefused, Ledger
from handbell.domain.origin import Origin
from handbell.domain.sandbox import Hosts
from handbell.relay.proxy import Access
from handbell.relay.server import Relay
from handbell.relay.tunnel import forward
from handbell.sandbox.namespaces import Namespaces
from handbell.sandbox.network import DNS, LOOPBACK, WEB, Address, serve_names

MAX_REFUSALS = 20
# The agent chooses these names, and the comment shows them.
_NAME = re.compile(r"(?=.{1,253}$)[a-z0-9_-]+(\.[a-z0-9_-]+)+")
# Names that lead nowhere outside either, and where Claude Code reports and looks for plugins.
_NOT_REPORTED = re.compile(
    r".*\.(arpa|invalid|local|localdomain|localhost)|.*intake.*\.datadoghq\.com|.*\.ingest\..*sentry\.io|downloads\.claude\.ai"
)


class Inside:
    def __init__(self, relay: Relay, hosts: Hosts, ledger: Ledger) -> None:
        self._relay, self._hosts, self._ledger = relay, hosts, ledger
        server = Origin.of(relay.job.server_url)
        own_ports = {relay.port, server.port} if server.is_loopback and server.host in relay.hosts else {relay.port}
        self._relayed = [*WEB, *(Address(LOOPBACK, port) for port in own_ports)]
        self._forwarded = [Address(LOOPBACK, port) for port in hosts.ports if port not in own_ports]
        self.addresses = [DNS, *self._relayed, *self._forwarded]

    async def serve(self, namespaces: Namespaces, cleanup: AsyncExitStack) -> None:
        listeners = namespaces.take_listeners()
        self._relay.trust_for(self._hosts.readable)
        await cleanup.enter_async_context(serve_names(listeners[DNS], self._exists))
        for address in self._relayed:
            await self._relay.listen(listeners[address], self._access)
        for address in self._forwarded:
            await cleanup.enter_async_context(forward(listeners[address]))

    def _exists(self, name: str) -> bool:
        return name in self._relay.hosts or self._by_name(name) != "refuse"

    def _access(self, host: str, port: int) -> Access:
        if Origin("http", host, port).is_loopback:  # by the proxy, this is the machine's loopback
            return "tunnel" if Address(LOOPBACK, port) in self._forwarded else "refuse"
        return self._by_name(host)

    def _by_name(self, host: str) -> Access:
        access, noted = self._hosts.access(host), self._ledger.all(HostRefused)
        is_new = HostRefused(host) not in noted and len(noted) < MAX_REFUSALS
        if access == "refuse" and is_new and _NAME.fullmatch(host) and not _NOT_REPORTED.fullmatch(host):
            self._ledger.add(HostRefused(host))
        return access
