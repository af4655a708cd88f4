"""Keeps what the agent put in git's settings from outlasting the sandbox, since git runs what they name.

git also writes through a link in its folder, and to wherever a `.git` file points, so new ones of those are removed.
Commits, refs, the index and the stash are never touched. `recover` uses this too, so it needs nothing but the standard
library of Python 3.10.
"""

import json
import os
import re
import shutil
import stat
import time
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from os.path import realpath
from pathlib import Path
from typing import Any

from handbell.boot.paths import lies_in

FILE_NAME = "git-settings.json"
HIDDEN_MARK = "# handbell: credential hidden"  # in the journal's copy of a file that had one for the runner's server
SETTINGS = ("config", "config.worktree", "commondir", "hooks", "info", "objects/info/alternates")
# The first search is on the way to the model. A repository that it misses counts as new, if the agent changes it.
QUICK_SEARCH_FOLDERS = 2000
_LARGE = ("node_modules", "objects", "refs", "logs")
_CLOCK_SLACK = 0.02  # files are stamped by a coarser clock
_MAX_CONFIG_BYTES = 1 << 20
_SECTION = re.compile(r'\[(\w+)(?: "[^"\\\x00-\x1f]*")?\]')
_ENTRY = re.compile(r"(\w+) = [\w@:/.*+~%-]*", re.ASCII)
# All that a new repository keeps: enough to read it, and nothing that names a program or a path to write to.
_KEPT = {
    "core": ("repositoryformatversion", "filemode", "bare", "logallrefupdates"),
    "extensions": ("objectformat", "refstorage"),
    "remote": ("url", "fetch"),
    "branch": ("remote", "merge"),
}

Files = dict[str, list[Any]]  # a name below a git folder → its mode and content


def record_settings(folder: Path, roots: Iterable[Path]) -> None:
    """Notes in `folder`, which the agent must not be able to change, how the git folders below `roots` are set."""
    real_roots, known = [*map(realpath, roots)], {}
    git_dirs, pointers, links = _search(real_roots, quickly=True)
    targets = [target for pointer in pointers if (target := _target(pointer, since=0))]
    in_use = {*real_roots, *map(realpath, targets)}
    for git_dir in git_dirs:
        # Any other, such as a test's fixture, has settings that nobody meant to be used in the checkout.
        if str(git_dir) in in_use or ".git" in git_dir.parts:
            with suppress(OSError):  # another user's
                known[str(git_dir)] = _read_settings(git_dir)
    allowed = {path: realpath(path) for path in (*targets, *(str(link) for link in links if _is_in(link, known)))}
    noted = {"since": time.time() - _CLOCK_SLACK, "roots": real_roots, "known": known, "links": allowed}
    (folder / FILE_NAME).write_text(json.dumps(noted), encoding="utf-8")


def restore_settings(folder: Path) -> None:
    """Call it once the agent's processes have ended. Tries every git folder, and then raises if one failed."""
    if not (folder / FILE_NAME).exists():
        return
    noted = json.loads((folder / FILE_NAME).read_text(encoding="utf-8"))
    # One root can lie in another, and so have become a link to anywhere.
    roots, known = [root for root in noted["roots"] if realpath(root) == root], noted["known"]
    git_dirs, pointers, links = _search(roots)
    targets = {pointer: _target(pointer, noted["since"]) for pointer in pointers}
    in_use = {*known, *targets.values()}
    touched = [str(each) for each in git_dirs if str(each) in in_use or _has_changed(each, noted["since"])]
    # Without a HEAD, it may be a folder of the project's that only happens to hold `objects` and `refs`.
    accepted = {each for each in touched if each in in_use or os.path.lexists(Path(each, "HEAD"))}
    suspects = {link: str(link) for link in links if _is_gits(link, accepted)}
    suspects |= {each: to for each, to in targets.items() if to and not (_is_in(to, roots) and realpath(to) == to)}
    planted = [each for each, path in suspects.items() if noted["links"].get(path) != realpath(path)]
    steps = [partial(_remove, path.parent, [path.name]) for path in planted]
    steps += (
        partial(_put_back, Path(each), known[each]) if each in known else partial(_strip, Path(each))
        for each in touched
    )
    failures = []
    for step in steps:
        try:
            step()
        except OSError as error:
            failures.append(f"{error.filename}: {error.strerror}")
    if failures:
        raise OSError("; ".join(failures))


def restore_config(folder: Path, git_dir: Path) -> None:
    """Puts back that one file of one git folder."""
    files = json.loads((folder / FILE_NAME).read_text(encoding="utf-8"))["known"].get(str(git_dir), {})
    if "config" in files and realpath(git_dir) == str(git_dir):
        _put_back(git_dir, {"config": files["config"]}, ["config"])


def _search(roots: Iterable[str], *, quickly: bool = False) -> tuple[list[Path], list[Path], list[Path]]:
    """The git folders, the files and links that lead to one, and all that is neither a file nor a folder.

    A git folder is told by its content, since it can have any name.
    """
    queue, git_dirs, pointers, links = deque(roots), [], [], []
    seen: set[str] = set()
    while queue and not (quickly and len(seen) > QUICK_SEARCH_FOLDERS):
        if (folder := queue.popleft()) in seen:
            continue
        seen.add(folder)
        with suppress(OSError):  # another user's, to which the agent could not write either
            _open_up(folder, os.R_OK | os.X_OK)
            with os.scandir(folder) as entries:
                children = {entry.name: entry for entry in entries}
            if {"objects", "refs"} <= children.keys() or {"HEAD", "commondir"} <= children.keys():
                git_dirs.append(Path(folder))
            pointers += [Path(folder, name) for name in (".git", "commondir") if name in children]
            for name, child in children.items():
                if child.is_dir(follow_symlinks=False) and not (quickly and name in _LARGE):
                    (queue.appendleft if f"{os.sep}.git" in child.path else queue.append)(child.path)
                elif not (child.is_file(follow_symlinks=False) or child.is_dir(follow_symlinks=False)):
                    links.append(Path(child.path))
    return git_dirs, pointers, links


def _is_in(path: Path | str, folders: Collection[str]) -> bool:
    return any(str(folder) in folders for folder in (Path(path), *Path(path).parents))


def _is_gits(path: Path, git_dirs: Collection[str]) -> bool:
    """Not what waits in one of handbell's own folders there: that is the work tree's, and git does not write to it."""
    inside = (path.relative_to(folder).parts for folder in path.parents if str(folder) in git_dirs)
    return any(len(parts) == 1 or not parts[0].startswith("handbell-") for parts in inside)


def _target(pointer: Path, since: float) -> str:
    """The path that a pointer names, unless the pointer is as it was. Only a path without detours is made plain."""
    with suppress(OSError, ValueError):
        if max(pointer.lstat().st_ctime, pointer.parent.stat().st_ctime) < since and pointer.stat().st_ctime < since:
            return ""
        if pointer.is_symlink():
            name = os.readlink(pointer)  # noqa: PTH115  as written
        elif pointer.is_file():
            with pointer.open("rb") as file:
                text = file.read(_MAX_CONFIG_BYTES).removeprefix(b"gitdir: ").rstrip(b"\r\n").partition(b"\0")[0]
            name = os.fsdecode(text)
        else:
            return ""
        path = os.fspath(pointer.parent / name)
        return os.path.normpath(path) if Path(name) == Path(os.path.normpath(name)) else path
    return ""


def _put_back(git_dir: Path, files: Files, names: Iterable[str] = SETTINGS) -> None:
    with suppress(OSError):
        if _has_only(git_dir, files, names):
            return
    _open_up(str(git_dir), os.W_OK)
    _remove(git_dir, names)
    for name, (mode, text) in files.items():
        path, content = git_dir / name, text.encode("latin-1")
        if stat.S_ISLNK(mode):
            path.symlink_to(os.fsdecode(content))
        elif stat.S_ISDIR(mode):
            path.mkdir()
        elif lies_in(path, git_dir):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            path.chmod(stat.S_IMODE(mode))


def _has_only(git_dir: Path, files: Files, names: Iterable[str]) -> bool:
    """Reads no file that is larger than it was."""
    found = dict(_settings(git_dir, names))
    return found.keys() == files.keys() and all(
        (stat.S_ISDIR(status.st_mode) or status.st_size == len(files[name][1]))
        and _describe(git_dir / name, status) == files[name]
        for name, status in found.items()
    )


def _strip(git_dir: Path) -> None:
    """`commondir` stays, for a new worktree: the folder that it names is itself put back or stripped."""
    config, text = git_dir / "config", ""
    if config.is_file() and not config.is_symlink():
        with suppress(OSError), config.open(encoding="utf-8", errors="replace") as file:
            text = file.read(_MAX_CONFIG_BYTES)
    _remove(git_dir, ("config", "config.worktree", "hooks", "objects/info/alternates"))
    if text:
        config.write_text("".join(_harmless_lines(text)), encoding="utf-8")


def _harmless_lines(text: str) -> Iterator[str]:
    keys: tuple[str, ...] = ()
    for line in map(str.strip, text.split("\n")):
        if line.startswith("["):
            section = _SECTION.fullmatch(line)
            keys = _KEPT.get(section[1].lower(), ()) if section else ()
            if keys:
                yield f"{line}\n"
        elif (entry := _ENTRY.fullmatch(line)) and entry[1].lower() in keys:
            yield f"\t{line}\n"


def _has_changed(git_dir: Path, since: float) -> bool:
    """By the one time that cannot be set back. This spares the repositories among a project's files."""
    try:
        return any(status.st_ctime >= since for status in (git_dir.lstat(), *dict(_settings(git_dir)).values()))
    except OSError:
        return True


def _read_settings(git_dir: Path) -> Files:
    return {name: _describe(git_dir / name, status) for name, status in _settings(git_dir)}


def _settings(git_dir: Path, names: Iterable[str] = SETTINGS) -> Iterator[tuple[str, os.stat_result]]:
    """Parents first."""
    names = [name for name in names if os.path.lexists(git_dir / name)]
    for name in names:
        yield name, (status := (git_dir / name).lstat())
        if stat.S_ISDIR(status.st_mode):
            names += (f"{name}/{child.name}" for child in (git_dir / name).iterdir())


def _describe(path: Path, status: os.stat_result) -> list[object]:
    content = b""
    if stat.S_ISLNK(status.st_mode):
        content = os.readlink(bytes(path))  # noqa: PTH115  as written
    elif stat.S_ISREG(status.st_mode):
        content = path.read_bytes()
    return [status.st_mode, content.decode("latin-1")]


def _remove(git_dir: Path, names: Iterable[str]) -> None:
    for path in (git_dir / name for name in names):
        if not (lies_in(path, git_dir) and os.path.lexists(path)):
            continue
        _open_up(str(path.parent), os.W_OK)
        if path.is_dir() and not path.is_symlink():
            # Moved aside first: what is in it may refuse to be removed.
            aside = path.rename(git_dir / f"removed-{os.urandom(8).hex()}")
            with suppress(RecursionError):
                shutil.rmtree(aside, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)


def _open_up(folder: str, access: int) -> None:
    if not os.access(folder, access):
        Path(folder).chmod(Path(folder).stat().st_mode | stat.S_IRWXU)
