"""The view of the disk that a run's sandbox gets."""

import json
import os
import re
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Any

from handbell.boot.paths import read_plain
from handbell.claude.instructions import IMPORT_DEPTH, imports
from handbell.domain.job import Job
from handbell.domain.rules import Rule
from handbell.sandbox import toolchains
from handbell.sandbox.hidden_files import find_private
from handbell.sandbox.network import resolver_files
from handbell.sandbox.view import View
from handbell.secrets.credential_files import read_text
from handbell.secrets.guessing import without_secrets

_FRESH = tuple(map(Path, ("/home", "/root", "/tmp", "/var/tmp", "/run")))
_HOSTED_RUNNER_LOGIN = Path("/opt/hca")
_FRESH_VARIABLES = ("HOME", "TMPDIR", "CLAUDE_CODE_TMPDIR", "XDG_RUNTIME_DIR")
# Of Claude Code's own folder: its login, and what earlier sessions said and saw.
_CLAUDE_PRIVATE = re.compile(r"\.c(redentials|laude\.json).*|projects|.*history.*|shell-snap.*|session.*|backups|debug")
_PATH_IN_COMMAND = re.compile(r"""/[^\s"'\\;|&<>()]+""")
_SCRIPT_SUFFIXES = (".sh", ".bash", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl")
_PATH_IN_GIT_SETTINGS = re.compile(
    r"""^\s*(?:hooksPath|excludesFile|attributesFile|template)\s*=\s*"?(~?/[^"\r\n]*[^"\s])""",
    re.IGNORECASE | re.MULTILINE,
)
_MAX_FILE_BYTES = 1 << 16


@dataclass(frozen=True, kw_only=True)
class AgentPaths:
    """What this run's agent works with, besides the system and the toolchains."""

    claude: Path
    directory: Path  # where it starts
    git_dirs: Sequence[Path] = ()
    added: Sequence[str] = ()  # by --add-dir and additionalDirectories
    rules: Sequence[Rule] = ()  # that allow
    hooks: Any = None  # as the settings have them
    readable: Sequence[Path] = ()
    denied: Sequence[Path] = ()  # files of the workspace that it must not read
    services: Sequence[Path] = ()  # folders with handbell's own sockets
    left_by_steps: Sequence[Path] = ()  # what earlier steps left, to be searched for private files
    ignored: Collection[Path] = ()  # by git
    model_files: Collection[Path] = ()  # a cloud provider's logins, which Claude Code reads itself
    machine_logins: Mapping[Path, str] = field(default_factory=dict)  # each with placeholders for its credentials


def lay_out(
    job: Job, env: Mapping[str, str], paths: AgentPaths, placeholders: Collection[str]
) -> tuple[View, list[Path], list[Path]]:
    """The view, the private files that it hides, and the settings that lose a login. `env` is the agent's."""
    home = Path(job.variable("HOME") or "/home")
    private = {Path(os.path.realpath(folder)) for folder in _private_folders(job, home)}
    claude_home = Path(env.get("CLAUDE_CONFIG_DIR") or Path(env.get("HOME", home), ".claude"))
    added = [paths.directory / _expand(name, home) for name in paths.added]
    files = (*toolchains.manager_settings(job.environment), *toolchains.git_settings(job.environment))
    real = {file: Path(os.path.realpath(file)) for file in files}
    originals = {file: paths.machine_logins.get(target, read_text(target)) for file, target in real.items()}
    settings = {file: without_secrets(file, text, placeholders) for file, text in originals.items() if text}
    removed_logins = [file for file, text in settings.items() if text != originals[file]]
    configuration = [
        *_configuration(claude_home),
        *_imported(claude_home / "CLAUDE.md", home),
        *_hook_programs(paths.hooks, home),
        *(_expand(name, home) for text in settings.values() for name in _PATH_IN_GIT_SETTINGS.findall(text)),
    ]
    programs = [
        *toolchains.folders(job.environment, home, private),
        *toolchains.virtual_environments((home, *job.workspace.parents[:2], job.temp), private, job.workspace),
        *toolchains.of_program(paths.claude, private),
    ]
    by_rule = list(_readable_by_rule(paths.rules, home))
    needed = {Path(os.path.realpath(path)) for path in (*programs, *settings, *added, *by_rule, *paths.model_files)}
    found = set(find_private(paths.left_by_steps, ignored=paths.ignored, needed=needed))
    # The job's own come first, since the prompt names only so many and /tmp may be full of other programs' files.
    private_files = sorted(found, key=lambda path: (not any(map(path.is_relative_to, (job.workspace, job.temp))), path))
    # `git stash -u` removes an empty folder, and fails on a mount. It leaves one that holds an ignored file.
    ignores = {path / ".gitignore": "*\n" for path in found if path.is_relative_to(job.workspace) and path.is_dir()}
    sessions = claude_home / "projects" / re.sub(r"[^A-Za-z0-9]", "-", str(paths.directory))  # a later step may resume
    with suppress(OSError):
        sessions.mkdir(parents=True, exist_ok=True)
    job.agent_summary.touch()
    logins = (home / name for name in toolchains.LOGINS_IN_CACHES)
    settings = toolchains.with_pnpm_store(settings, job.workspace, {**job.environment, **env})
    view = View(
        empty=[*private, *(Path(env[name]) for name in _FRESH_VARIABLES if env.get(name, "").startswith("/"))],
        visible=[
            Path(job.variable("RUNNER_TOOL_CACHE")),
            job.event_path,
            *programs,
            *(path for path in configuration if not toolchains.holds(path, [*private, claude_home.resolve()])),
            *by_rule,
            *(folder for git_dir in paths.git_dirs for folder in _borrowed_objects(git_dir)),
            *(path for path in paths.readable if path != job.downloads),  # which is live, in the job's folder
        ],
        hidden=[*private_files, *paths.denied, *paths.machine_logins, *logins, _HOSTED_RUNNER_LOGIN],
        files=settings | ignores | resolver_files(),
        persistent=[job.workspace, paths.directory, *paths.git_dirs, *added, job.scratch, job.agent_summary, sessions],
        read_only=[job.folder, *paths.services],
    )
    return view, private_files, removed_logins


def _private_folders(job: Job, home: Path) -> Iterator[Path]:
    yield from (*_FRESH, home, job.temp, Path(tempfile.gettempdir()))
    with suppress(KeyError, RuntimeError):  # the user's own, where HOME names another
        yield Path(f"~{job.folder.owner()}").expanduser()
    if work := job.variable("RUNNER_WORKSPACE"):  # beside it are other repositories' checkouts
        yield Path(work).parent
    # A self-hosted runner keeps its own credentials where it is installed.
    yield from (folder for folder in job.temp.parents if os.access(folder / ".runner", os.F_OK))


def _configuration(claude_home: Path) -> list[Path]:
    """With the skills and the like that are links to elsewhere."""
    entries = [path for path in claude_home.glob("*") if not _CLAUDE_PRIVATE.fullmatch(path.name)]
    return [*entries, *(link for entry in entries for link in toolchains.links_in(entry))]


def _imported(instructions: Path, home: Path) -> set[Path]:
    found = {instructions}
    for _ in range(IMPORT_DEPTH):
        texts = {file: read_plain(Path(os.path.realpath(file)), _MAX_FILE_BYTES) for file in found}
        named = (
            file.parent / _expand(name, home) for file, text in texts.items() for name in imports(os.fsdecode(text))
        )
        found |= {Path(os.path.normpath(path)) for path in filter(os.path.isfile, named)}
    return found


def _hook_programs(hooks: Any, home: Path) -> Iterator[Path]:
    """Claude Code goes on without a hook that lacks its program or the files beside it, though it may be a guard."""
    for name in _PATH_IN_COMMAND.findall(json.dumps(hooks, ensure_ascii=False)):
        for file in filter(os.path.isfile, (Path(name), home / name.lstrip("/"))):
            yield from (file, file.resolve().parent) if file.suffix in _SCRIPT_SUFFIXES else (file,)


def _readable_by_rule(rules: Iterable[Rule], home: Path) -> Iterator[Path]:
    """For a pattern, the folder in which it begins."""
    for rule in rules:
        if rule.tool in ("Read", "Edit", "Write") and rule.scope and rule.scope.startswith(("//", "~/")):
            parts = _expand(rule.scope.removeprefix("/"), home).parts
            yield Path(*takewhile(lambda part: not re.search(r"[*?\[]", part), parts))


def _borrowed_objects(git_dir: Path) -> list[Path]:
    lines = read_plain(git_dir / "objects/info/alternates", _MAX_FILE_BYTES).splitlines()
    return [git_dir / "objects" / os.fsdecode(line) for line in lines if line]


def _expand(name: str, home: Path) -> Path:
    return home / name[2:] if f"{name}/".startswith("~/") else Path(name)
