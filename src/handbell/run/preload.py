"""Loads slow modules and templates in a thread, while the run waits for the network or for Claude Code."""

import asyncio
from importlib import import_module

from handbell.text.templating import compile_templates

# Two threads that import one package can deadlock, and the HTTP client would import these at its first request.
_SHARED = ("anyio._backends._asyncio", "anyio._core._sockets")


async def load_stages() -> None:
    """Imports the stages after `admit`, then `mcp`, which takes most of the SDK's import and is installed first."""
    for module in _SHARED:
        import_module(module)
    await asyncio.sleep(0)  # `admit` checks the inputs first, for which it may import libraries too
    for module in ("jinja2", "handbell.run.line"):
        await asyncio.to_thread(import_module, module)
    asyncio.get_running_loop().run_in_executor(None, import_module, "mcp")


async def load_sdk() -> None:
    await asyncio.to_thread(import_module, "mcp")
    import_module("claude_agent_sdk")


def load_for_delivery() -> asyncio.Future[None]:
    """Loads the modules and templates that are needed only after the agent has started."""

    def load() -> None:
        import_module("graphql")
        compile_templates("delivery", "report", "work")

    return asyncio.get_running_loop().run_in_executor(None, load)
