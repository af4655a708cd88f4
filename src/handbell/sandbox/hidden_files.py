"""The files that are empty in the sandbox: what an earlier step kept from other users, and what a deny rule covers."""

import os
import stat
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from handbell.checkout.state import Checkout
from handbell.domain.job import Job
from handbell.domain.rules import Rule
from handbell.git.command import Git
from handbell.secrets.credential_files import list_folder

MAX_EXAMINED = 20_000  # the nearest first. The search is on the way to the model
# A rule that covers more in one folder is there to keep bulk from the model, and builds need those files.
MAX_IN_FOLDER = 20
_INSTALLED = ("node_modules", "site-packages")
_NOT_EXAMINED = (".git", *_INSTALLED, "node-compile-cache")  # all the files of Node's cache have mode 0600
_STATUS = ("--porcelain", "--no-renames", "--ignore-submodules=all", "--untracked-files=normal", "--ignored=matching")


async def untracked_in_workspace(job: Job, checkout: Checkout | None) -> tuple[list[Path], set[Path]]:
    """The topmost files and folders that git does not track, and those among or in them that it ignores."""
    if not checkout:
        return [*map(Path, list_folder(job.workspace))], set()
    root, lines = checkout.root, await checkout.git.paths("status", *_STATUS)
    around = (folder for folder in root.parents if folder.is_relative_to(job.workspace))
    beside = [Path(entry) for folder in around for entry in list_folder(folder) if not root.is_relative_to(entry)]
    untracked = [root / line[3:] for line in lines if line.startswith(("??", "!!"))]
    return [*beside, *untracked], {root / line[3:] for line in lines if line.startswith("!!")}


def find_private(paths: Iterable[Path], *, ignored: Collection[Path], needed: Collection[Path]) -> Iterator[Path]:
    """The files and folders, at or below `paths`, that fewer users may read than the job's umask allows.

    The inside of an `ignored` folder is not examined. What is `needed` stays whatever its mode.
    """
    os.umask(umask := os.umask(0o022))  # it can be read only by setting it
    usual, queue = (stat.S_IRGRP | stat.S_IROTH) & ~umask, list(paths)
    for path in islice(queue, MAX_EXAMINED):
        with suppress(OSError):
            if path in needed or stat.S_IFMT(mode := path.lstat().st_mode) not in (stat.S_IFREG, stat.S_IFDIR):
                continue
            if mode & usual != usual:
                yield path
            elif stat.S_ISDIR(mode) and path not in ignored and path.name not in _NOT_EXAMINED:
                queue += map(Path, list_folder(path))


async def denied_files(git: Git, directory: Path, rules: Iterable[Rule]) -> list[Path]:
    """A script could read what a rule keeps from Claude Code's tools. Untracked ones only: git shows any other."""
    scopes = [rule.scope for rule in rules if rule.tool == "Read" and rule.scope]
    patterns = [pattern for scope in scopes for pattern in _patterns(scope, git.root, directory)]
    if not patterns:
        return []
    found = await git.paths("ls-files", "--others", "--ignored", *(f"--exclude={pattern}" for pattern in patterns))
    names = [name for name in map(Path, found) if not any(part in _INSTALLED for part in name.parts)]
    counts = Counter(name.parts[0] for name in names)
    paths = (git.root / name for name in names if counts[name.parts[0]] <= MAX_IN_FOLDER)
    return [path for path in paths if path.is_file() and not path.is_symlink()]


def _patterns(scope: str, root: Path, directory: Path) -> Iterator[str]:
    """A rule's pattern is gitignore's, from the file system's root, the checkout's or the agent's folder."""
    if scope.startswith("//"):
        below = scope[1:].removeprefix(root.as_posix())
        yield from [below] if below != scope[1:] or below.startswith("/**/") else []
    elif not scope.startswith("~"):
        yield (pattern := scope.removeprefix("./"))
        if directory != root and directory.is_relative_to(root):
            yield f"/{directory.relative_to(root).as_posix()}/{pattern.removeprefix('/')}"
