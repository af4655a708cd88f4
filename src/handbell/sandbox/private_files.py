"""Finds the files that an earlier step kept from other users, such as a kubeconfig of mode 0600."""

import os
import stat
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path

from handbell.secrets.credential_files import list_folder

MAX_EXAMINED = 20_000  # the nearest first. The search is on the way to the model
_READ_BY_OTHERS = stat.S_IRGRP | stat.S_IROTH
# Installed code, and Node's cache, all of whose files have mode 0600.
_NOT_EXAMINED = (".git", "node_modules", "site-packages", "node-compile-cache")


def find_private(paths: Iterable[Path], *, ignored: Collection[Path], needed: Collection[Path]) -> Iterator[Path]:
    """The files and folders, at or below `paths`, that fewer users may read than the job's umask allows.

    The inside of an `ignored` folder is not examined. What is `needed` stays whatever its mode.
    """
    umask = os.umask(0o022)  # it can be read only by setting it
    os.umask(umask)
    usual = _READ_BY_OTHERS & ~umask
    queue = list(paths)
    for path in islice(queue, MAX_EXAMINED):
        if path in needed or not (mode := _mode(path)):
            continue
        if mode & usual != usual:
            yield path
        elif stat.S_ISDIR(mode) and path not in ignored and path.name not in _NOT_EXAMINED:
            queue += map(Path, list_folder(path))


def _mode(path: Path) -> int:
    """Zero for anything but a file or a folder."""
    try:
        mode = path.lstat().st_mode
    except OSError:
        return 0
    return mode if stat.S_ISREG(mode) or stat.S_ISDIR(mode) else 0
