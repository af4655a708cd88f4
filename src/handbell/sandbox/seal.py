"""Keeps handbell from importing code that the agent could have changed. Libraries import lazily, so some come late."""

import asyncio
import os
import sys
import time
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

_CLOCK_SLACK = 0.02  # files are stamped by a coarser clock


class _UnchangedOnly:
    def __init__(self, since: float) -> None:
        self._since = since

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        # Unlike the time of modification, this one cannot be set back.
        if spec and spec.origin and Path(spec.origin).stat().st_ctime >= self._since:
            raise ImportError(f"{spec.origin} was changed while the agent ran", name=name)
        return spec


def seal_imports(*, after: asyncio.Future[Any] | None = None) -> None:
    """`after` is an import under way, which may still use cached bytecode. It ends long before the agent can act."""
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _UnchangedOnly(time.time() - _CLOCK_SLACK))
    if after:
        after.add_done_callback(lambda _: _stop_using_bytecode())
    else:
        _stop_using_bytecode()


def _stop_using_bytecode() -> None:
    sys.dont_write_bytecode = True
    sys.pycache_prefix = os.devnull
