"""Keeps handbell from importing code that the agent could have changed. Libraries import lazily, so some come late."""

import os
import sys
import time
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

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


def seal_imports() -> None:
    sys.dont_write_bytecode = True
    sys.pycache_prefix = os.devnull  # no cached bytecode is read from here on
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _UnchangedOnly(time.time() - _CLOCK_SLACK))
