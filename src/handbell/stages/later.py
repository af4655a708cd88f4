"""The stages after `acknowledge`. Importing them takes most of a second, so a thread does it while requests fly."""

import asyncio
import gc
import sys
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

__all__ = ["agent", "apply", "deliver", "gather", "loaded", "make_plan", "preload"]

_IN_ORDER_OF_NEED = (
    "stages.gather",
    "stages.plan",
    "stages.apply",
    "stages.agent",
    "agent.session",
    "stages.deliver",
    "forge.github.classify_graphql",
)
# A request takes the interpreter's lock dozens of times, and by default waits 5 ms for the importing thread each time.
_SWITCH_SECONDS = 0.0002
_importer = ThreadPoolExecutor(max_workers=1)


def preload() -> None:
    # Two threads that import one package can deadlock, and the HTTP client would import these at its first request.
    for module in ("anyio._backends._asyncio", "anyio._core._sockets"):
        import_module(module)
    sys.setswitchinterval(_SWITCH_SECONDS)
    for module in _IN_ORDER_OF_NEED:
        _importing(module)


async def loaded() -> None:
    """Waits for the last import, and then lets the garbage collector start, which `launch.py` has held back."""
    await _load(_IN_ORDER_OF_NEED[-1])
    gc.freeze()
    gc.enable()


async def _load(module: str) -> ModuleType:
    return await asyncio.shield(asyncio.wrap_future(_importing(module)))


@cache
def _importing(module: str) -> Future[ModuleType]:
    return _importer.submit(import_module, f"handbell.{module}")


def _stage(name: str) -> Callable[..., Awaitable[Any]]:
    async def stage(*arguments: Any) -> Any:
        return await getattr(await _load(f"stages.{name}"), name)(*arguments)

    return stage


if TYPE_CHECKING:
    from handbell.stages.agent import agent
    from handbell.stages.apply import apply
    from handbell.stages.deliver import deliver
    from handbell.stages.gather import gather
    from handbell.stages.plan import make_plan
else:
    gather, apply, agent, deliver = map(_stage, ("gather", "apply", "agent", "deliver"))

    def make_plan(*arguments):
        return _importing("stages.plan").result().make_plan(*arguments)
