"""Reads in places that the agent can reach, where any file may have become a link, a folder or a pipe."""

import hashlib
import os
import stat
from pathlib import Path

_DIGESTED_BYTES = 4 << 20
_NO_WAIT = getattr(os, "O_NONBLOCK", 0)  # for a pipe's writer. Windows has neither


def read_plain(path: Path, limit: int) -> bytes:
    """The first `limit` bytes of a regular file. Anything else, a link included, reads as empty."""
    try:
        if not stat.S_ISREG((seen := path.lstat()).st_mode):
            return b""
        # A process of the agent's can put something else there at any moment.
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | _NO_WAIT)) as file:
            return (file.read(limit) or b"") if os.path.samestat(seen, os.fstat(file.fileno())) else b""
    except OSError:
        return b""


def digest(path: Path) -> str:
    return hashlib.sha256(read_plain(path, _DIGESTED_BYTES)).hexdigest()
