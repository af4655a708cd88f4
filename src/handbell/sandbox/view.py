"""Which parts of the disk the sandbox sees. What is not named here is not there."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

# The name of a method of the helper's `Disk`, and its arguments.
ViewEntry = tuple[str, str] | tuple[str, str, str | bytes]

SYSTEM = tuple(Path("/", name) for name in "bin sbin lib lib32 lib64 libx32 usr etc opt var snap nix gnu".split())  # noqa: SIM905
_KERNEL_FOLDERS = tuple(map(Path, ("/proc", "/sys", "/dev")))
_MAX_LINKS = 40


@dataclass(frozen=True, kw_only=True)
class View:
    """Where one path is named twice, the later field counts. Otherwise the nearest named folder does."""

    empty: Sequence[Path] = ()  # there, and without what it holds on the machine
    visible: Sequence[Path] = ()  # what is written there is thrown away
    hidden: Sequence[Path] = ()  # files and folders that are empty, if a folder around them is there
    files: Mapping[Path, str] = field(default_factory=dict)  # with this text in place of their own
    persistent: Sequence[Path] = ()
    read_only: Sequence[Path] = ()  # handbell's own: these show later changes, and their sockets answer

    def entries(self) -> list[ViewEntry]:
        """For the helper: by real paths, with the links that lead there, and parents first."""
        named = {
            "empty": list(self.empty),
            "overlay": [*filter(_is_readable, (*SYSTEM, *self.visible))],
            "hidden": list(self.hidden),
            "file": list(self.files),
            "shared": [*filter(_is_readable, self.persistent)],
            "read_only": [*filter(_is_readable, self.read_only)],
        }
        kinds = {_real(path): kind for kind, paths in named.items() for path in paths}
        texts = {_real(path): text for path, text in self.files.items()}
        kept: dict[Path, str] = {}
        for path in sorted(kinds):
            around = next((kept[parent] for parent in path.parents if parent in kept), "")
            if _is_needed(path, kinds[path], around):
                kept[path] = kinds[path] if kinds[path] != "hidden" else "empty" if path.is_dir() else "file"
        entries: list[ViewEntry] = [
            (kind, str(path), os.fsencode(texts.get(path, ""))) if kind == "file" else (kind, str(path))
            for path, kind in kept.items()
        ]
        links = {link for paths in named.values() for path in paths for link in _links(path)}
        return entries + [("link", str(link), str(link.readlink())) for link in sorted(links)]


def _is_needed(path: Path, kind: str, around: str) -> bool:
    if path == path.parent or any(map(path.is_relative_to, _KERNEL_FOLDERS)):
        return False
    if kind == "hidden":
        return around in ("overlay", "shared") and os.access(path, os.R_OK)
    if around == "shared":
        return kind in ("read_only", "file")
    if kind == around == "overlay":
        # A user's overlay cannot change what lies below a folder of root's, so the user's folders get their own.
        return path.is_dir() and path.stat().st_uid == os.getuid() != path.parent.stat().st_uid
    return True


def _is_readable(path: Path) -> bool:
    return path.is_absolute() and os.access(path, os.R_OK)


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _links(path: Path, budget: int = _MAX_LINKS) -> Iterator[Path]:
    """Each symbolic link on the way to a path."""
    for step in (path, *path.parents):
        if budget and os.path.islink(step):  # noqa: PTH114  Path's raises where it may not look
            link = _real(step.parent) / step.name
            yield link
            yield from _links(link.parent / link.readlink(), budget - 1)
            budget -= 1
