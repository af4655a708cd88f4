"""Imports the two heavy libraries in a thread, while the run waits for the network."""

import asyncio
from importlib import import_module
from types import ModuleType

from handbell.boot.pending_sdk import wait_for_sdk
from handbell.domain.job import Job

# Two threads that import one package can deadlock, and the HTTP client would import these at its first request.
_SHARED = ("anyio._backends._asyncio", "anyio._core._sockets")


def preload(job: Job) -> asyncio.Future[None]:
    """Resolves when the SDK is there. GraphQL's parser follows when the agent starts, as no call needs it sooner."""
    for module in _SHARED:
        import_module(module)
    return asyncio.get_running_loop().run_in_executor(None, _import_sdk, job)


def preload_graphql() -> asyncio.Future[ModuleType]:
    return asyncio.get_running_loop().run_in_executor(None, import_module, "graphql")


def _import_sdk(job: Job) -> None:
    import_module("mcp")  # most of the SDK's import, and on a cold runner it is there before the SDK
    wait_for_sdk(job.environment)
    import_module("claude_agent_sdk")
