"""Serves an application on loopback from a background thread."""

import socket
import threading

import uvicorn
from starlette.types import ASGIApp


def _loopback() -> socket.socket:
    listener = socket.create_server(("127.0.0.1", 0))
    # Connections inherit this. Without it, a body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class LocalServer:
    """Listens from the moment it is made, so nobody has to wait for it to start."""

    def __init__(self, app: ASGIApp, listener: socket.socket | None = None) -> None:
        self._listener = listener or _loopback()
        config = uvicorn.Config(
            app, interface="asgi3", lifespan="off", ws="none", log_config=None, log_level="critical", access_log=False
        )
        self._server = uvicorn.Server(config)
        threading.Thread(target=self._server.run, args=([self._listener],), daemon=True).start()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self._listener.getsockname()[1]}"

    def stop(self) -> None:
        self._server.should_exit = self._server.force_exit = True
