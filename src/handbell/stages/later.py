"""The stages after `acknowledge`. Importing them takes over a second, so it happens while requests are in flight."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

__all__ = ["agent", "apply", "deliver", "gather", "load", "make_plan", "preload"]

_IN_ORDER_OF_NEED = ("stages.gather", "stages.plan", "stages.apply", "stages.agent", "agent.session", "stages.deliver")
_importer = ThreadPoolExecutor(max_workers=1)


def preload() -> None:
    for module in _IN_ORDER_OF_NEED:
        _importing(module)


async def load(module: str) -> ModuleType:
    return await asyncio.shield(asyncio.wrap_future(_importing(module)))


@cache
def _importing(module: str) -> Future[ModuleType]:
    return _importer.submit(import_module, f"handbell.{module}")


def _stage(name: str) -> Callable[..., Awaitable[Any]]:
    async def stage(*arguments: Any) -> Any:
        return await getattr(await load(f"stages.{name}"), name)(*arguments)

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
