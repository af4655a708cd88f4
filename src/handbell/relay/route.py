"""The variables and git settings that lead the agent's processes to the relay, or past it."""

import os
import sys
from collections.abc import Collection, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

from handbell.auth.model import CREDENTIAL_VARIABLES, ModelAccess
from handbell.domain.job import TOKEN_VARIABLES, Job
from handbell.domain.origin import Origin
from handbell.relay.call import basic
from handbell.relay.forge import GIT_HEADER, GRAPHQL, REST, SITE
from handbell.relay.git_config import Settings
from handbell.relay.tunnel import Upstream

_KEY = "ANTHROPIC_API_KEY"
_DESCRIPTORS = {
    _KEY: "CLAUDE_CODE_API_KEY_FILE_DESCRIPTOR",
    "CLAUDE_CODE_OAUTH_TOKEN": "CLAUDE_CODE_OAUTH_TOKEN_FILE_DESCRIPTOR",
}
_LOOPBACK = ("localhost", "127.0.0.1")
_PROXY_VARIABLES = ("https_proxy", "http_proxy", "all_proxy", "no_proxy", "node_use_env_proxy")


@dataclass(frozen=True)
class Route:
    env: dict[str, str] = field(default_factory=dict, repr=False)
    git_config: Settings = field(default=(), repr=False)
    git_overrides: Settings = field(default=(), repr=False)  # these outrank a repository's own settings
    settings_env: dict[str, str] = field(default_factory=dict)  # outranks what a repository's settings say
    pass_fds: tuple[int, ...] = ()  # for Claude Code alone, which reads each once

    def __or__(self, other: "Route") -> "Route":
        return Route(
            self.env | other.env,
            (*self.git_config, *other.git_config),
            (*self.git_overrides, *other.git_overrides),
            self.settings_env | other.settings_env,
            self.pass_fds + other.pass_fds,
        )


def to_proxy(url: str, served: Collection[Origin], upstream: Upstream, trust: Mapping[str, str]) -> Route:
    """The relay obeys the job's own proxy settings, so their exceptions for the hosts that it serves can go."""
    exceptions = [*upstream.setting("no_proxy").replace(",", " ").split(), *_LOOPBACK]
    kept = [entry for entry in dict.fromkeys(exceptions) if not any(_covers(entry, origin) for origin in served)]
    is_plain_too = upstream.setting("http_proxy") or any(o.scheme == "http" and not o.is_loopback for o in served)
    proxies = {"https_proxy": url, "http_proxy": url if is_plain_too else "", "no_proxy": ",".join(kept)}
    in_both_cases = proxies | {name.upper(): value for name, value in proxies.items()}
    return _fixed({**in_both_cases, **trust})


def without_proxy(env: Mapping[str, str]) -> dict[str, str]:
    """For the sandbox, where names lead to the relay. The relay itself goes through the job's proxy."""
    return {name: value for name, value in env.items() if name.lower() not in _PROXY_VARIABLES}


def for_sandbox(route: Route, trust: Mapping[str, str], defined: Collection[str]) -> Route:
    """Claude Code's commands inherit its variables, so only those that are `defined` elsewhere are made empty."""
    route |= _fixed({name: "" for name in defined if name.lower() in _PROXY_VARIABLES} | dict(trust))
    env, settings_env = (
        {name: value for name, value in variables.items() if value or name in defined}
        for variables in (route.env, route.settings_env)
    )
    return Route(env, settings_env=settings_env, pass_fds=route.pass_fds)


def to_model(access: ModelAccess, url: str, placeholder: str, descriptors: AsyncExitStack | None) -> Route:
    """The placeholder takes the real credential's variable, because Claude Code's requests depend on the kind.

    Given `descriptors`, it goes by one of those instead, which commands do not inherit.
    """
    blank = dict.fromkeys([*CREDENTIAL_VARIABLES, "ANTHROPIC_CUSTOM_HEADERS"], "")
    base = {"ANTHROPIC_BASE_URL": url if access.has_gateway else "", "CLAUDE_CODE_ZSTD_REQUEST_BODIES": "0"}
    route = _fixed({**access.fixed, **blank, **base})
    if descriptors is None:
        return route | _fixed({access.kind: placeholder})
    return route | _by_descriptor(access.kind if access.kind in _DESCRIPTORS else _KEY, placeholder, descriptors)


def to_provider(access: ModelAccess, resources: AsyncExitStack) -> Route:
    """Claude Code holds the credential itself. Where it can take one from a pipe, no variable holds it."""
    unused = [name for name in CREDENTIAL_VARIABLES if name not in access.variables]
    route = _fixed({**access.fixed, **dict.fromkeys(unused, "")})
    for name, value in access.variables.items():
        is_piped = name in _DESCRIPTORS and sys.platform != "win32"
        route |= _by_descriptor(name, value, resources) if is_piped else Route({name: value})
    return route


def filled_pipe(secret: str) -> int:
    """A descriptor from which the secret can be read once."""
    reading, writing = os.pipe()
    with os.fdopen(writing, "wb") as pipe:
        pipe.write(secret.encode())
    return reading


def straight_to_forge(job: Job, token: str, by_repository: Mapping[str, str]) -> Route:
    tokens = {f"{job.server_url}/": token}
    tokens |= {f"{job.server_url}/{name}{end}": own for name, own in by_repository.items() for end in ("", ".git")}
    headers = [pair for url, each in tokens.items() for pair in _only_header(url, f"Authorization: {basic(each)}")]
    return Route({**dict.fromkeys(TOKEN_VARIABLES, token), "GH_HOST": job.host}, git_overrides=headers)


def to_api(job: Job, placeholder: str, *, has_checkout: bool) -> Route:
    tokens: Collection[str] = TOKEN_VARIABLES
    env = {"GH_NO_UPDATE_NOTIFIER": "1", "GH_TELEMETRY": "false"}
    if (host := Origin.of(job.server_url).host) == "github.com" and not job.variable("GH_HOST"):
        tokens = tuple(name for name in tokens if "ENTERPRISE" not in name)
    else:
        env["GH_HOST"] = host  # gh compares it with remotes, from which it drops the port
    if not has_checkout:
        env["GH_REPO"] = job.variable("GH_REPO") or job.repository
    return Route(env) | _fixed(dict.fromkeys(tokens, placeholder))


def from_outside(job: Job, url: str, bundle: Path, gh_folder: Path | None) -> Route:
    """For the programs outside the sandbox that ignore the proxy, or that run git without its system's settings."""
    env = {"GITHUB_API_URL": url + REST, "GITHUB_GRAPHQL_URL": job.graphql_url and url + GRAPHQL}
    if gh_folder:
        env["GH_CONFIG_DIR"] = str(gh_folder)
    return Route(env, git_overrides=[(f"http.{job.server_url}/.sslCAInfo", str(bundle))])


def to_git(job: Job, url: str, placeholder: str, bundle: Path) -> Route:
    """git signs in through a helper and not with a fixed header, so that a token in a remote's URL wins."""
    server = f"{job.server_url}/"
    helper = f"!printf 'username=x-access-token\\npassword=%s\\n' {placeholder} #"
    config = [
        # git prefers the longest address, so the last two also clear the header that actions/checkout has left.
        *(
            setting
            for address in (server, job.repository_url, f"{job.repository_url}.git")
            for setting in _only_header(address, f"{GIT_HEADER}: {placeholder}")
        ),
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
    return Route(git_config=config)


def to_loopback_lfs(job: Job, url: str, placeholder: str, file: Path) -> Route:
    """Git LFS asks no proxy for a loopback address, so clones of this repository are given the relay's own."""
    file.write_text(f"[lfs]\n\turl = {url}{SITE}/{job.repository}.git/info/lfs\n", encoding="utf-8")
    clones = [(f"includeIf.hasconfig:remote.*.url:{job.repository_url}{end}.path", str(file)) for end in ("", ".git")]
    header = _only_header(f"{url}{SITE}/", f"Authorization: {basic(placeholder)}")
    return Route(git_config=[*clones, *header, (f"lfs.{url}{SITE}/.locksverify", "false")])


def _covers(exception: str, origin: Origin) -> bool:
    return bool(proxy_bypass_environment(origin.authority, {"no": exception.lstrip("*") or "*"}))


def _by_descriptor(name: str, value: str, resources: AsyncExitStack) -> Route:
    reading = filled_pipe(value)
    resources.callback(os.close, reading)
    return _fixed({name: ""}) | Route({_DESCRIPTORS[name]: str(reading)}, pass_fds=(reading,))


def _only_header(url: str, header: str) -> list[tuple[str, str]]:
    """The empty value clears the headers that other settings add."""
    return [(f"http.{url}.extraHeader", value) for value in ("", header)]


def _fixed(variables: Mapping[str, str]) -> Route:
    return Route(dict(variables), settings_env=dict(variables))
