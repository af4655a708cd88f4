"""Imports the two heavy libraries in a thread, while the run waits for the network."""

import asyncio
from importlib import import_module

_HEAVY = ("claude_agent_sdk", "graphql")
# Two threads that import one package can deadlock, and the HTTP client would import these at its first request.
_SHARED = ("anyio._backends._asyncio", "anyio._core._sockets")


def preload() -> asyncio.Future[object]:
    for module in _SHARED:
        import_module(module)
    return asyncio.get_running_loop().run_in_executor(None, lambda: [import_module(module) for module in _HEAVY])
