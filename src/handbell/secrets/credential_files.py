"""Where the runner and earlier steps leave credentials. No program is run to find them."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from handbell.boot.logins import BY_VARIABLE, IN_A_PROJECT, IN_CONFIG_HOME, IN_HOME
from handbell.boot.paths import read_plain
from handbell.domain.job import COMMAND_FILES, Job
from handbell.secrets.git_config import entries

MAX_FILE_BYTES = 4 << 20
# The search for other checkouts is on the way to the model, so it gives up on a huge tree.
MAX_DEPTH = 4
MAX_FOLDERS = 3000
_UUID = "-".join("?" * length for length in (8, 4, 4, 4, 12))

Texts = dict[Path, str]
Listing = dict[Path, set[str]]  # folders, with the names in each


def read_text(path: Path) -> str:
    """Such that encoding it in the same way gives back the same bytes."""
    return read_plain(path, MAX_FILE_BYTES).decode(errors="surrogateescape")


def list_workspace(job: Job) -> Listing:
    """The nearest folders first."""
    listing: Listing = {}
    queue = [(job.workspace, 0)]
    for folder, depth in islice(queue, MAX_FOLDERS):
        children = list_folder(folder)
        listing[folder] = {child.name for child in children}
        if depth < MAX_DEPTH and len(queue) < MAX_FOLDERS:
            inner = (child for child in children if child.name not in (".git", "node_modules"))
            queue += [(Path(child), depth + 1) for child in inner if child.is_dir(follow_symlinks=False)]
    return listing


def checkout_configs(job: Job, listing: Listing, git_dir: Path | None) -> list[Texts]:
    """For every checkout, worktree and submodule, its configuration with the files that it includes."""
    found = (git_dir_of(folder / ".git") for folder, names in listing.items() if ".git" in names)
    git_dirs = {common_dir(each) for each in (git_dir, *found) if each}
    configs = [path for each in git_dirs for path in _configs_in(each)]
    return [_with_includes([path], job) for path in (*configs, *job.temp.glob("git-credentials-*.config"))]


def global_configs(job: Job) -> Texts:
    paths = [Path(job.variable("GIT_CONFIG_GLOBAL")), _home(job) / ".gitconfig", _config_home(job) / "git/config"]
    return _with_includes(paths, job)


def logins(job: Job, listing: Listing) -> Texts:
    paths = [
        *(folder / name for folder in listing for name in IN_A_PROJECT if name.partition("/")[0] in listing[folder]),
        *(_home(job) / name for name in (*IN_A_PROJECT, *IN_HOME)),
        *(_config_home(job) / name for name in IN_CONFIG_HOME),
        *(Path(job.variable(name), file) for name, file in BY_VARIABLE if job.variable(name)),
    ]
    return {path: read_text(path) for path in _real_files(paths)}


def left_by_steps(job: Job) -> Texts:
    """The scripts, keys and command files of earlier steps."""
    left = [*job.temp.glob(f"{_UUID}*"), *job.temp.glob(f"{COMMAND_FILES}/*")]
    return {path: read_text(path) for path in _real_files(left)}


def belongs_to_machine(path: Path, job: Job) -> bool:
    """Whether the file is older than the job, so that other jobs on this runner may be using it."""
    if path.is_relative_to(job.workspace) or path.is_relative_to(job.temp.resolve()):
        return False
    # The runner makes these before the job's first step.
    first_files = [job.event_path.parent, job.event_path, *job.temp.glob(f"{COMMAND_FILES}/*")]
    return path.stat().st_mtime < min(file.stat().st_ctime for file in first_files if file.exists())


def common_dir(git_dir: Path) -> Path:
    """A worktree's git folder names the one that has the configuration; any other is that one."""
    return _follow(git_dir / "commondir").resolve()


def _follow(pointer: Path, prefix: str = "") -> Path:
    return pointer.parent / read_text(pointer).removeprefix(prefix).strip()


def git_dir_of(dot_git: Path) -> Path | None:
    with suppress(OSError):  # another user's
        git_dir = dot_git if dot_git.is_dir() else _follow(dot_git, "gitdir:")
        if (git_dir / "HEAD").is_file():
            return git_dir
    return None


def list_folder(folder: Path) -> list[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(folder) as children:
        return list(children)
    return []


def _configs_in(folder: Path) -> Iterator[Path]:
    """Submodules' git folders are under `modules`, as deep as their names have slashes."""
    is_git_dir = (folder / "HEAD").is_file()
    if is_git_dir:
        yield from (folder / "config", folder / "config.worktree", *folder.glob("worktrees/*/config.worktree"))
    for child in list_folder(folder / "modules" if is_git_dir else folder):
        yield from _configs_in(Path(child)) if child.is_dir(follow_symlinks=False) else ()


def _with_includes(paths: Iterable[Path], job: Job) -> Texts:
    texts: Texts = {}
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
