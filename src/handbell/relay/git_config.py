"""Gives git the run's settings, without changing a repository that a test makes for itself.

They are in a file that git takes for the system's, so a user's and a repository's own settings outrank them.
"""

import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from handbell.domain.job import Job
from handbell.domain.origin import Origin
from handbell.domain.thread import Account
from handbell.relay.call import basic
from handbell.relay.forge import GIT_HEADER, SITE
from handbell.runner.processes import Processes
from handbell.secrets.credential_files import git_dir_of

Settings = Sequence[tuple[str, str]]

GIT_SECONDS = 10


async def write_git_settings(job: Job, processes: Processes, checkout: Path, settings: Settings) -> dict[str, str]:
    """Returns the variables that lead git to the file."""
    host, server = Origin.of(job.server_url).host, f"url.{job.server_url}/.insteadOf"
    own = [
        *(("include.path", file) for file in await _system_file(job, processes)),
        ("push.default", "current"),
        ("safe.directory", str(checkout)),  # in a container job it is another user's
        # Lock files spell an address in this way. Tests give their repositories the short form, and read it back.
        *((server, f"ssh://git@{host}{port}/") for port in ("", ":22")),
        (f"includeIf.gitdir:{_pattern(job.workspace)}/.path", _write(job, "ssh", [(server, f"git@{host}:")])),
        *_in_clones(job, _write(job, "user", [])),
        *_in_checkout(checkout, _write(job, "author", [])),
    ]
    variables = {"GIT_CONFIG_SYSTEM": _write(job, "system", [*own, *settings])}
    return variables | ({"GIT_CONFIG_NOSYSTEM": "0"} if job.variable("GIT_CONFIG_NOSYSTEM") else {})


def through_relay(job: Job, url: str, placeholder: str, bundle: Path) -> Settings:
    """git signs in through a helper and not with a fixed header, so that a token in a remote's URL wins."""
    server, site, own = f"{job.server_url}/", f"{url}{SITE}/", (job.repository_url, f"{job.repository_url}.git")
    helper = f"!printf 'username=x-access-token\\npassword=%s\\n' {placeholder} #"
    settings = [
        # git prefers the longest address, so the repository's own also clear the header that actions/checkout has left.
        *_only_headers(dict.fromkeys((server, *own), f"{GIT_HEADER}: {placeholder}")),
        *((f"credential.{server}.helper", value) for value in ("", helper)),
        (f"http.{server}.proxy", url),
        (f"http.{server}.sslCAInfo", str(bundle)),
        (f"http.{server}.schannelUseSSLCAInfo", "true"),  # or git on Windows asks only the system's store
        (f"http.{server}.schannelCheckRevoke", "false"),
        (f"http.{url}.proxy", ""),  # for LFS's transfers
        # Left open, LFS writes these two to the repository's configuration.
        (f"lfs.{server}.access", "basic"),
        (f"lfs.{server}.locksverify", "false"),
    ]
    if Origin.of(server).is_loopback:  # Git LFS then asks no proxy, so this repository's clones name the relay
        file = _write(job, "lfs", [("lfs.url", f"{site}{job.repository}.git/info/lfs")])
        settings += ((f"includeIf.hasconfig:remote.*.url:{each}.path", file) for each in own)
        settings += _only_headers({site: f"Authorization: {basic(placeholder)}"})
        settings.append((f"lfs.{site}.locksverify", "false"))
    return settings


def past_relay(job: Job, token: str, by_repository: Mapping[str, str]) -> Settings:
    tokens = {"": token} | {name + end: own for name, own in by_repository.items() for end in ("", ".git")}
    return _only_headers({f"{job.server_url}/{path}": f"Authorization: {basic(each)}" for path, each in tokens.items()})


def set_git_identity(job: Job, author: Account) -> None:
    """In files of their own, since the account is known only after the first children have started."""
    values = {"name": author.login, "email": job.email(author)}
    _write(job, "user", [(f"user.{key}", value) for key, value in values.items()])
    # These outrank a `user` that an earlier step has set, whichever file has it.
    roles = ("user", "author", "committer")
    _write(job, "author", [(f"{role}.{key}", value) for role in roles for key, value in values.items()])


def only_in_clones(job: Job, checkout: Path, name: str, settings: Settings) -> Settings:
    """Settings that apply `settings` in the checkout and in the other clones from the forge."""
    file = _write(job, name, settings)
    return [*_in_checkout(checkout, file), *_in_clones(job, file)]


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


def _only_headers(by_url: Mapping[str, str]) -> Settings:
    """The empty value clears the headers that other settings add."""
    return [(f"http.{url}.extraHeader", value) for url, header in by_url.items() for value in ("", header)]


def _in_checkout(checkout: Path, file: str) -> Settings:
    """With its worktrees and submodules, and without a repository that a test makes in one of its folders."""
    git_dir = git_dir_of(checkout / ".git") or checkout / ".git"
    return [(f"includeIf.gitdir:{_pattern(git_dir)}{below}.path", file) for below in ("", "/")]


def _in_clones(job: Job, file: str) -> Settings:
    """Other checkouts, and what the agent clones from the forge: in the workspace, by any spelling of its address."""
    urls = (url.format(Origin.of(job.server_url).host) for url in ("*://*@{}*/**", "git@{}:*/*"))
    by_host = [(f"includeIf.hasconfig:remote.*.url:{url}.path", file) for url in urls]
    return [
        *((f"includeIf.gitdir:{_pattern(other)}.path", file) for other in job.workspace.glob("*/.git")),
        (f"includeIf.gitdir:{_pattern(job.workspace)}/*/.git.path", _write(job, f"{Path(file).stem}-clones", by_host)),
        (f"includeIf.hasconfig:remote.*.url:{job.server_url}/**.path", file),
    ]


def _pattern(folder: Path) -> str:
    return re.sub(r"([*?\[\\])", r"\\\1", folder.resolve().as_posix())


def _write(job: Job, name: str, settings: Iterable[tuple[str, str]]) -> str:
    file, lines, quoted = job.folder / f"{name}.gitconfig", [], partial(json.dumps, ensure_ascii=False)
    for key, value in settings:
        section, _, variable = key.rpartition(".")
        kind, _, subsection = section.partition(".")
        heading = f"{kind} {quoted(subsection)}" if subsection else kind
        lines.append(f"[{heading}]\n\t{variable} = {quoted(value)}\n")
    file.write_text("".join(lines), encoding="utf-8", errors="surrogateescape")
    return str(file)
