"""Serves HTTP connections inside a program that has other things to do.

uvicorn's own server takes over the signals, polls, and waits for requests to end. Only its protocol is used here.
"""

import asyncio
import socket
import ssl

from starlette.types import ASGIApp
from uvicorn.config import Config
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.server import ServerState

IDLE_SECONDS = 3600  # closing an idle connection races with the client's next request
STOP_SECONDS = 1


class HttpServer:
    def __init__(self, app: ASGIApp) -> None:
        self._config = Config(
            app,
            interface="asgi3",
            http=H11Protocol,
            ws="none",
            lifespan="off",
            proxy_headers=False,
            log_config=None,
            log_level="critical",
            access_log=False,
            timeout_keep_alive=IDLE_SECONDS,
        )
        self._state = ServerState()

    async def adopt(self, connected: socket.socket, context: ssl.SSLContext | None, **state: object) -> None:
        """Takes over a connection, and returns after any handshake. Its requests find `state` in their scope."""
        await asyncio.get_running_loop().connect_accepted_socket(
            lambda: H11Protocol(self._config, self._state, state), connected, ssl=context
        )

    async def stop(self) -> None:
        """Cuts every connection at once."""
        for connection in list(self._state.connections):
            connection.transport.abort()
        for task in self._state.tasks:
            task.cancel()
        if self._state.tasks:
            await asyncio.wait(self._state.tasks, timeout=STOP_SECONDS)
