"""The tool cache, which jobs may share. A part is built aside and renamed into place, so none sees half of one."""

import shutil
import time
from contextlib import suppress
from pathlib import Path

ABANDONED_AFTER_SECONDS = 24 * 60 * 60
DISK_REMEDY = "The runner's tool cache must be writable and have 1 GB free."
UNFINISHED = "unfinished-"


def publish(built: Path, destination: Path) -> None:
    """Of two jobs at once the first wins."""
    try:
        built.rename(destination)
    except OSError:
        if not destination.exists():
            raise


def remove_abandoned(cache: Path) -> None:
    """A killed install cannot clean up after itself."""
    for folder in cache.glob(f"{UNFINISHED}*"):
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > ABANDONED_AFTER_SECONDS:
                shutil.rmtree(folder)
