"""Serves an application on loopback from a background thread."""

import socket
import threading
from typing import Self

import uvicorn
from starlette.types import ASGIApp


class LocalServer:
    """Listens from the moment it is made, so nobody has to wait for it to start."""

    def __init__(self, app: ASGIApp, listener: socket.socket | None = None) -> None:
        if not listener:
            listener = socket.create_server(("127.0.0.1", 0))
            # Connections inherit this. Without it, a body waits 40 ms for its headers to be acknowledged.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        config = uvicorn.Config(
            app, interface="asgi3", lifespan="off", ws="none", log_config=None, log_level="critical", access_log=False
        )
        self._server = uvicorn.Server(config)
        threading.Thread(target=self._server.run, args=([listener],), daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        self._server.should_exit = self._server.force_exit = True
