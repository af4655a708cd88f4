"""A runner's proxy that is the whole internet: it plays some HTTPS hosts and refuses all others."""

import asyncio
import socket
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from handbell.domain.origin import Origin
from handbell.relay.proxy import Access, Listener, Proxy, Upstream
from handbell.relay.trust import Authority


class LocalInternet:
    """With its `variables`, programs use their usual addresses and no request leaves the machine."""

    def __init__(self, folder: Path, sites: Mapping[str, ASGIApp]) -> None:
        self.refused: list[str] = []
        self._sites = sites
        self._authority = Authority(sites)
        self._socket = socket.create_server(("127.0.0.1", 0))
        self._loop = asyncio.new_event_loop()
        self._stopped = asyncio.Event()
        self._thread = threading.Thread(target=self._loop.run_until_complete, args=(self._serve(),), daemon=True)
        self.certificate = folder / "internet.pem"
        self.certificate.write_bytes(self._authority.pem)
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self.variables = {"HTTPS_PROXY": self.url, "NODE_EXTRA_CA_CERTS": str(self.certificate)}

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._stopped.set)
        self._thread.join()
        self._loop.close()

    async def _serve(self) -> None:
        served = {Origin("https", host, 443) for host in self._sites}
        proxy = Proxy(self._app, served.__contains__, self._authority.context, Upstream({}))
        await proxy.listen(self._socket, Listener(self._refuse))
        await self._stopped.wait()
        await proxy.stop()

    def _refuse(self, host: str, port: int) -> Access:
        self.refused.append(host)
        return "refuse"

    async def _app(self, scope: Scope, receive: Receive, send: Send) -> None:
        origin = scope["state"]["origin"]
        site = self._sites[origin.host] if origin else PlainTextResponse("Only HTTPS is served.", 403)
        await site(scope, receive, send)
