"""Gives git the run's settings, without changing a repository that a test makes for itself.

They are in a file that git takes for the system's, so a user's and a repository's own settings outrank them.
"""

import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from handbell.domain.job import Job
from handbell.domain.origin import Origin
from handbell.domain.thread import Account
from handbell.runner.processes import Processes

Settings = Sequence[tuple[str, str]]

GIT_SECONDS = 10


async def write_git_settings(job: Job, processes: Processes, checkout: Path, settings: Settings) -> dict[str, str]:
    """Returns the variables that lead git to the file."""
    host, server = Origin.of(job.server_url).host, f"url.{job.server_url}/.insteadOf"
    in_workspace = f"gitdir:{_pattern(job.workspace)}/"
    short_ssh = _write(job, "ssh", [(server, f"git@{host}:")])
    own = [
        *(("include.path", file) for file in await _system_file(job, processes)),
        ("push.default", "current"),
        ("safe.directory", str(checkout)),  # in a container job it is another user's
        # Lock files spell an address in this way. Tests give their repositories the short form, and read it back.
        *((server, f"ssh://git@{host}{port}/") for port in ("", ":22")),
        (f"includeIf.{in_workspace}.path", str(short_ssh)),
        *((f"includeIf.{clone}.path", str(_file(job, "user"))) for clone in _clones(job)),
        *((f"includeIf.{condition}.path", str(_file(job, "author"))) for condition in _in_checkout(checkout)),
    ]
    variables = {"GIT_CONFIG_SYSTEM": str(_write(job, "system", [*own, *settings]))}
    return variables | ({"GIT_CONFIG_NOSYSTEM": "0"} if job.variable("GIT_CONFIG_NOSYSTEM") else {})


def set_git_identity(job: Job, author: Account) -> None:
    """In files of their own, since the account is known only after the first children have started."""
    values = {"name": author.login, "email": job.email(author)}
    _write(job, "user", [(f"user.{key}", value) for key, value in values.items()])
    # These outrank a `user` that an earlier step has set, whichever file has it.
    roles = ("user", "author", "committer")
    _write(job, "author", [(f"{role}.{key}", value) for role in roles for key, value in values.items()])


def only_in_clones(job: Job, checkout: Path, name: str, settings: Settings) -> Settings:
    """Settings that apply `settings` in the checkout and in the other clones from the forge."""
    file = str(_write(job, name, settings))
    return [(f"includeIf.{condition}.path", file) for condition in (*_in_checkout(checkout), *_clones(job))]


def as_variables(settings: Settings, env: Mapping[str, str]) -> dict[str, str]:
    """For the few settings that must outrank every file. They follow those that `env` has."""
    variables: dict[str, str] = {}
    for index, (key, value) in enumerate(settings, start=int(env.get("GIT_CONFIG_COUNT") or 0)):
        variables |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        variables["GIT_CONFIG_COUNT"] = str(index + 1)
    return variables


async def _system_file(job: Job, processes: Processes) -> list[str]:
    """Its place depends on how git was installed, so git is asked."""
    if job.variable("GIT_CONFIG_NOSYSTEM").lower() in ("1", "true", "yes", "on"):
        return []
    with suppress(FileNotFoundError):  # agent mode needs no git
        argv = ["git", "config", "--system", "--list", "--show-origin", "-z"]
        origin = (await processes.run(argv, cwd=job.folder, timeout=GIT_SECONDS)).stdout.partition(b"\0")[0]
        return [os.fsdecode(origin.removeprefix(b"file:"))] if origin else []
    return []


def _in_checkout(checkout: Path) -> list[str]:
    """With its worktrees and submodules, and without a repository that a test makes in one of its folders."""
    git_dir = checkout / ".git"
    if git_dir.is_file():
        git_dir = checkout / os.fsdecode(git_dir.read_bytes()).removeprefix("gitdir:").strip()
    return [f"gitdir:{_pattern(git_dir)}{below}" for below in ("", "/")]


def _clones(job: Job) -> list[str]:
    """Other checkouts, and what the agent clones from the forge."""
    return [
        *(f"gitdir:{_pattern(each)}" for each in job.workspace.glob("*/.git")),
        f"hasconfig:remote.*.url:{job.server_url}/**",
    ]


def _pattern(folder: Path) -> str:
    return re.sub(r"([*?\[\\])", r"\\\1", folder.resolve().as_posix())


def _file(job: Job, name: str) -> Path:
    return job.folder / f"{name}.gitconfig"


def _write(job: Job, name: str, settings: Iterable[tuple[str, str]]) -> Path:
    lines = []
    for key, value in settings:
        section, _, variable = key.rpartition(".")
        kind, _, subsection = section.partition(".")
        heading = f"{kind} {_quoted(subsection)}" if subsection else kind
        lines.append(f"[{heading}]\n\t{variable} = {_quoted(value)}\n")
    _file(job, name).write_text("".join(lines), encoding="utf-8", errors="surrogateescape")
    return _file(job, name)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
