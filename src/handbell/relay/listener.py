"""Serves an ASGI application inside a program that has other things to do.

uvicorn's own server takes over the signals, polls, and waits for requests to end. Only its protocol is used here.
"""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.types import ASGIApp
from uvicorn.config import Config
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.server import ServerState

IDLE_SECONDS = 3600  # closing an idle connection races with the client's next request
STOP_SECONDS = 1


@asynccontextmanager
async def listen(app: ASGIApp, listening: socket.socket) -> AsyncIterator[None]:
    """Takes over a bound socket. On exit every connection is cut at once."""
    config = Config(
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
    config.load()
    state = ServerState()
    server = await asyncio.get_running_loop().create_server(lambda: H11Protocol(config, state, {}), sock=listening)
    try:
        yield
    finally:
        server.close()
        for connection in list(state.connections):
            connection.transport.abort()
        for task in state.tasks:
            task.cancel()
        if state.tasks:
            await asyncio.wait(state.tasks, timeout=STOP_SECONDS)
