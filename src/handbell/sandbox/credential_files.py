"""Where the runner and earlier steps leave credentials. No program is run to find them."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from handbell.domain.job import Job
from handbell.runner import command_files
from handbell.runner.files import read_plain
from handbell.sandbox.git_config import entries

MAX_FILE_BYTES = 4 << 20
# The search for other checkouts is on the way to the model, so it gives up on a huge tree.
MAX_DEPTH = 4
MAX_FOLDERS = 3000
_UUID = "-".join("?" * length for length in (8, 4, 4, 4, 12))


def read_text(path: Path) -> str:
    """Such that encoding it in the same way gives back the same bytes."""
    return read_plain(path, MAX_FILE_BYTES).decode(errors="surrogateescape")


def checkout_configs(job: Job, git_dir: Path | None) -> dict[Path, str]:
    """The configuration of every checkout, worktree and submodule, with the files that it includes."""
    git_dirs = {common_dir(each) for each in (git_dir, *_git_dirs(job.workspace)) if each}
    configs = [path for each in git_dirs for path in _configs_in(each)]
    return _with_includes([*configs, *job.temp.glob("git-credentials-*.config")], job)


def global_configs(job: Job) -> dict[Path, str]:
    paths = [Path(job.variable("GIT_CONFIG_GLOBAL")), _home(job) / ".gitconfig", _config_home(job) / "git/config"]
    return _with_includes(paths, job)


def other_files(job: Job) -> dict[Path, str]:
    """The credential stores of git and gh, and the scripts, keys and command files of earlier steps."""
    gh = Path(job.variable("GH_CONFIG_DIR") or _config_home(job) / "gh")
    stores = [_home(job) / ".git-credentials", _home(job) / ".netrc", _config_home(job) / "git/credentials"]
    left = [*job.temp.glob(f"{_UUID}*"), *job.temp.glob(f"{command_files.FOLDER_NAME}/*")]
    return {path: read_text(path) for path in _real_files([*stores, gh / "hosts.yml", *left])}


def common_dir(git_dir: Path) -> Path:
    """A worktree's git folder names the one that has the configuration; any other is that one."""
    return _follow(git_dir / "commondir").resolve()


def _follow(pointer: Path, prefix: str = "") -> Path:
    return pointer.parent / read_text(pointer).removeprefix(prefix).strip()


def _git_dirs(root: Path) -> Iterator[Path]:
    """The nearest first."""
    queue = [(root, 0)]
    for folder, depth in islice(queue, MAX_FOLDERS):
        dot_git = folder / ".git"
        if os.path.lexists(dot_git) and (git_dir := _git_dir_of(dot_git)):
            yield git_dir
        if depth < MAX_DEPTH and len(queue) < MAX_FOLDERS:
            queue += [(child, depth + 1) for child in _subfolders(folder) if child.name not in (".git", "node_modules")]


def _git_dir_of(dot_git: Path) -> Path | None:
    with suppress(OSError):  # another user's
        git_dir = dot_git if dot_git.is_dir() else _follow(dot_git, "gitdir:")
        if (git_dir / "HEAD").is_file():
            return git_dir
    return None


def _subfolders(folder: Path) -> list[Path]:
    with suppress(OSError), os.scandir(folder) as children:
        return [Path(child) for child in children if child.is_dir(follow_symlinks=False)]
    return []


def _configs_in(folder: Path) -> Iterator[Path]:
    """Submodules' git folders are under `modules`, as deep as their names have slashes."""
    is_git_dir = (folder / "HEAD").is_file()
    if is_git_dir:
        yield from (folder / "config", folder / "config.worktree", *folder.glob("worktrees/*/config.worktree"))
    for child in _subfolders(folder / "modules" if is_git_dir else folder):
        yield from _configs_in(child)


def _with_includes(paths: Iterable[Path], job: Job) -> dict[Path, str]:
    texts: dict[Path, str] = {}
    queue = list(_real_files(paths))
    for path in queue:
        if path not in texts:
            texts[path] = read_text(path)
            queue += _real_files(
                _home(job) / entry.value[2:] if entry.value.startswith("~/") else path.parent / entry.value
                for entry in entries(texts[path])
                if entry.section in ("include", "includeif") and entry.key == "path"
            )
    return texts


def _real_files(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        with suppress(OSError):
            if path.is_file() and path.stat().st_size <= MAX_FILE_BYTES:
                yield path.resolve()


def _home(job: Job) -> Path:
    return Path(job.variable("HOME") or job.variable("USERPROFILE"))


def _config_home(job: Job) -> Path:
    return Path(job.variable("XDG_CONFIG_HOME") or _home(job) / ".config")
