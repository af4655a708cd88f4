"""Reads and writes where the agent can reach, so any file may have become a link, a folder or a pipe."""

import hashlib
import os
import shutil
import stat
import tempfile
from pathlib import Path

_DIGESTED_BYTES = 4 << 20
_NO_WAIT = getattr(os, "O_NONBLOCK", 0)  # for a pipe's writer. Windows has neither


def lies_in(path: Path, folder: Path) -> bool:
    """Whether the way to a path stays inside a folder, with no link, file or `..` on it."""
    parent = path.parent
    is_direct = path.name != ".." and parent.resolve() == parent and not any(map(Path.is_file, path.parents))
    return is_direct and parent.is_relative_to(folder)


def is_plain(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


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


def replace_file(path: Path, content: bytes, mode: int | None = None) -> None:
    """Puts a new file in the place of whatever is there, so that no link, soft or hard, leads the content away."""
    if mode is None:
        mode = path.stat().st_mode & 0o666 if is_plain(path) else 0o600
    if not os.access(path.parent, os.W_OK | os.X_OK):
        path.parent.chmod(path.parent.stat().st_mode | stat.S_IRWXU)
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
        file.write(content)
    fresh = Path(file.name)
    try:
        fresh.chmod(mode)
        if path.is_dir() and not path.is_symlink():
            # Moved aside first: what is in it may refuse to be removed.
            aside = path.rename(f"{fresh}.folder")
            shutil.rmtree(aside, ignore_errors=True)
        fresh.replace(path)
    finally:
        fresh.unlink(missing_ok=True)
