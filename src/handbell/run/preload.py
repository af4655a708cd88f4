"""Imports the two heavy libraries in a thread, while the run waits for the network."""

import asyncio
from importlib import import_module
from types import ModuleType

from handbell.boot.pending_sdk import pending_sdk
from handbell.domain.job import Job

_SDK = "claude_agent_sdk"
# Two threads that import one package can deadlock, and the HTTP client would import these at its first request.
_SHARED = ("anyio._backends._asyncio", "anyio._core._sockets")


def preload_sdk(job: Job) -> None:
    """Not after an install: the libraries then have no bytecode, and compiling them would hold up the first comment."""
    for module in _SHARED:
        import_module(module)
    if not pending_sdk(job.environment):
        asyncio.get_running_loop().run_in_executor(None, import_module, _SDK)


async def sdk_loaded() -> None:
    await asyncio.to_thread(import_module, _SDK)


def preload_graphql() -> asyncio.Future[ModuleType]:
    return asyncio.get_running_loop().run_in_executor(None, import_module, "graphql")
