"""Paths that the agent could have turned into links."""

import shutil
from pathlib import Path


def lies_in(path: Path, folder: Path) -> bool:
    """Whether the way to a path stays inside a folder, with no link, file or `..` on it."""
    parent = path.parent
    is_direct = path.name != ".." and parent.resolve() == parent and not any(map(Path.is_file, path.parents))
    return is_direct and parent.is_relative_to(folder)


def is_plain(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def replace_plain(path: Path, content: bytes) -> None:
    """Makes a new file, so that no link leads the content away."""
    mode = path.stat().st_mode & 0o666 if is_plain(path) else 0o600
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
    with path.open("xb") as file:
        path.chmod(mode)
        file.write(content)
