"""The variables, git settings and files that lead the agent's processes to the relay, or past it."""

import json
import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path
from shlex import quote
from urllib.parse import urlsplit

from handbell.auth.model import CREDENTIAL_VARIABLES, ModelAccess
from handbell.domain.job import Job
from handbell.relay.api import GRAPHQL, REST
from handbell.relay.call import basic
from handbell.relay.git import GIT
from handbell.sandbox.processes import Processes
from handbell.templating import render

GIT_SECONDS = 10

_TOKEN_VARIABLES = ("GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
_DESCRIPTORS = {
    "ANTHROPIC_API_KEY": "CLAUDE_CODE_API_KEY_FILE_DESCRIPTOR",
    "CLAUDE_CODE_OAUTH_TOKEN": "CLAUDE_CODE_OAUTH_TOKEN_FILE_DESCRIPTOR",
}


@dataclass(frozen=True)
class Route:
    env: dict[str, str] = field(default_factory=dict, repr=False)
    git_config: Sequence[tuple[str, str]] = field(default=(), repr=False)
    settings_env: dict[str, str] = field(default_factory=dict)  # outranks what a repository's settings say
    pass_fds: tuple[int, ...] = ()  # for Claude Code alone, which reads each once

    def __or__(self, other: "Route") -> "Route":
        return Route(
            self.env | other.env,
            (*self.git_config, *other.git_config),
            self.settings_env | other.settings_env,
            self.pass_fds + other.pass_fds,
        )


def past_proxy(job: Job) -> Route:
    given = job.variable("no_proxy") or job.variable("NO_PROXY")
    hosts = "*" if given == "*" else ",".join(filter(None, [given, "127.0.0.1", "localhost"]))
    return _fixed({"NO_PROXY": hosts, "no_proxy": hosts})


def to_model(access: ModelAccess, url: str, placeholder: str) -> Route:
    """The placeholder takes the real credential's variable, because Claude Code's requests depend on the kind."""
    blank = dict.fromkeys([*CREDENTIAL_VARIABLES, "ANTHROPIC_CUSTOM_HEADERS"], "")
    return _fixed({**access.fixed, **blank, "ANTHROPIC_BASE_URL": url, access.kind: placeholder})


def to_provider(access: ModelAccess, resources: AsyncExitStack) -> Route:
    """Claude Code holds the credential itself. Where it can take one from a pipe, no variable holds it."""
    unused = [name for name in CREDENTIAL_VARIABLES if name not in access.variables]
    route = _fixed({**access.fixed, **dict.fromkeys(unused, "")})
    for name, value in access.variables.items():
        if name in _DESCRIPTORS and sys.platform != "win32":
            reading = filled_pipe(value)
            resources.callback(os.close, reading)
            route |= Route({_DESCRIPTORS[name]: str(reading)}, settings_env={name: ""}, pass_fds=(reading,))
        else:
            route |= Route({name: value})
    return route


def filled_pipe(secret: str) -> int:
    """A descriptor from which the secret can be read once."""
    reading, writing = os.pipe()
    with os.fdopen(writing, "wb") as pipe:
        pipe.write(secret.encode())
    return reading


def straight_to_github(job: Job, token: str) -> Route:
    config = [*_authorization(f"{job.server_url}/", token), *_addresses(job, f"{job.server_url}/")]
    return Route({**dict.fromkeys(_TOKEN_VARIABLES, token), "GH_HOST": job.host}, config)


def to_api(job: Job, url: str, gh_socket: Path | None, placeholder: str, *, has_checkout: bool) -> Route:
    env = {
        "GITHUB_API_URL": url + REST,
        "GITHUB_GRAPHQL_URL": url + GRAPHQL,
        "GH_HOST": urlsplit(job.server_url).hostname or "",  # gh compares it with remotes, from which it drops the port
        "GH_NO_UPDATE_NOTIFIER": "1",
        "GH_TELEMETRY": "false",
    }
    if not has_checkout:
        env["GH_REPO"] = job.variable("GH_REPO") or job.repository
    if gh_socket:
        settings = json.dumps({"version": "1", "http_unix_socket": str(gh_socket)})
        gh_socket.with_name("config.yml").write_text(settings, encoding="utf-8")
        env["GH_CONFIG_DIR"] = str(gh_socket.parent)
    return Route(env) | _fixed(dict.fromkeys(_TOKEN_VARIABLES, placeholder))


async def to_git(job: Job, url: str, placeholder: str, processes: Processes) -> Route:
    """Replaces git's HTTP transport, so that every clone uses the relay and `git remote -v`, which gh reads, is true.

    On Windows, where gh cannot use the relay anyway, the addresses are rewritten instead.
    """
    relay = f"{url}{GIT}/"
    config = [*_authorization(relay, placeholder), (f"http.{url}.proxy", ""), (f"credential.{url}.helper", "")]
    config.append((f"lfs.{relay}.locksverify", "false"))  # left open, LFS may write the relay's address to .git/config
    if sys.platform == "win32" or not shutil.which("git", path=processes.env.get("PATH")):
        return Route(git_config=[*config, *_addresses(job, relay)])
    found = await processes.run(["git", "--exec-path"], cwd=job.folder, timeout=GIT_SECONDS)
    programs = job.folder / "git-core"
    real = Path(os.fsdecode(found.stdout.strip()))
    _imitate(real, programs, _scripts(real, job, relay, placeholder, processes.env.get("PATH", "")))
    return Route({"GIT_EXEC_PATH": str(programs)}, [*config, *_addresses(job, f"{job.server_url}/")])


def _scripts(real: Path, job: Job, relay: str, placeholder: str, path: str) -> dict[str, str]:
    scheme = urlsplit(job.server_url).scheme
    transport = f"git-remote-{scheme}"
    values = {"scheme": scheme, "host": job.host, "relay": relay, "placeholder": placeholder}
    scripts = {transport: _script("git-remote", values | {"transport": str(real / transport)})}
    if lfs := shutil.which("git-lfs", path=f"{real}{os.pathsep}{path}"):
        values = {"setting": f"=url.{job.server_url}/.insteadOf", "replacement": f"url.{relay}.insteadOf", "lfs": lfs}
        scripts["git-lfs"] = _script("git-lfs", values)
    return scripts


def _imitate(real: Path, programs: Path, scripts: Mapping[str, str]) -> None:
    """Fills a folder with links to git's own programs, but for those that `scripts` replace."""
    programs.mkdir()
    for name, script in scripts.items():
        (programs / name).write_text(script, encoding="utf-8")
        (programs / name).chmod(0o700)
    for program in real.iterdir():
        if program.name not in scripts:
            (programs / program.name).symlink_to(program)


def _script(name: str, values: Mapping[str, str]) -> str:
    return render(f"relay/{name}.sh", **{key: quote(value) for key, value in values.items()}) + "\n"


def _authorization(url: str, token: str) -> list[tuple[str, str]]:
    """The empty value clears the headers that other settings add."""
    return [(f"http.{url}.extraHeader", value) for value in ("", f"Authorization: {basic(token)}")]


def _addresses(job: Job, base: str) -> list[tuple[str, str]]:
    """Every way to write the address of a repository on the server means `base`."""
    host = urlsplit(job.server_url).hostname
    spellings = (f"{job.server_url}/", f"git@{host}:", f"ssh://git@{host}/", f"ssh://git@{host}:22/")
    return [(f"url.{base}.insteadOf", spelling) for spelling in spellings]


def _fixed(variables: Mapping[str, str]) -> Route:
    return Route(dict(variables), settings_env=dict(variables))
