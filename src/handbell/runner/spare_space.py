"""Disk space that is held back while the agent works, so that delivery has room even if a command fills the disk."""

import os
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

SPARE_BYTES = 16 << 20
_FULL_BELOW = 1 << 20


def is_disk_full(folders: Iterable[Path]) -> bool:
    return any(shutil.disk_usage(folder).free < _FULL_BELOW for folder in folders if folder.exists())


def hold_spare_space(folders: Iterable[Path]) -> ExitStack:
    """Closing the result frees the space, and so does the end of the process: the files have no name."""
    files = ExitStack()
    if hasattr(os, "posix_fallocate"):
        for folder in {folder.stat().st_dev: folder for folder in folders}.values():
            with suppress(OSError):  # the disk is too full already, or its file system cannot reserve space
                file = files.enter_context(tempfile.TemporaryFile(dir=folder))  # noqa: SIM115
                os.posix_fallocate(file.fileno(), 0, SPARE_BYTES)
    return files
