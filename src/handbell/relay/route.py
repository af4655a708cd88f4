"""The variables that lead the agent's processes to the relay, or past it."""

import os
import sys
from collections.abc import Collection
from contextlib import AsyncExitStack
from dataclasses import dataclass
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

from handbell.auth.model import CREDENTIAL_VARIABLES, ModelAccess
from handbell.domain.job import TOKEN_VARIABLES, Job
from handbell.domain.origin import Origin
from handbell.relay.forge import GRAPHQL, REST
from handbell.relay.model import ModelRouter
from handbell.relay.server import Relay

PROXY_VARIABLES = ("https_proxy", "http_proxy", "all_proxy", "no_proxy", "node_use_env_proxy")
_KEY = "ANTHROPIC_API_KEY"
_DESCRIPTORS = {
    _KEY: "CLAUDE_CODE_API_KEY_FILE_DESCRIPTOR",
    "CLAUDE_CODE_OAUTH_TOKEN": "CLAUDE_CODE_OAUTH_TOKEN_FILE_DESCRIPTOR",
}


@dataclass(frozen=True, repr=False)
class Route:
    """What Claude Code needs to reach the model."""

    env: dict[str, str]
    settings_env: dict[str, str]  # outranks what a repository's settings say
    pass_fds: tuple[int, ...]  # it reads each once


def to_api(job: Job, placeholder: str, *, has_checkout: bool) -> dict[str, str]:
    env = {"GH_NO_UPDATE_NOTIFIER": "1", "GH_TELEMETRY": "false"}
    if not has_checkout:
        env["GH_REPO"] = job.variable("GH_REPO") or job.repository
    if (host := Origin.of(job.server_url).host) == "github.com" and not job.variable("GH_HOST"):
        return env | {name: placeholder for name in TOKEN_VARIABLES if "ENTERPRISE" not in name}
    # gh compares the host with remotes, from which it drops the port.
    return env | dict.fromkeys(TOKEN_VARIABLES, placeholder) | {"GH_HOST": host}


def from_outside(relay: Relay) -> dict[str, str]:
    """What a child needs outside the sandbox, where names do not lead to the relay. Some programs ignore the proxy."""
    assert relay.forge
    api = {"GITHUB_API_URL": relay.url + REST, "GITHUB_GRAPHQL_URL": relay.job.graphql_url and relay.url + GRAPHQL}
    registries = [url for url, service in relay.forge.gate.forge.endpoints.items() if service == "packages"]
    return _to_proxy(relay) | api | relay.trust.for_java(registries, Origin.of(relay.url).port)


def to_model(
    relay: Relay, model: ModelAccess, cleanup: AsyncExitStack, *, in_sandbox: bool, settings_env: Collection[str]
) -> Route:
    """Lets requests for the model through. `settings_env` has the names of the variables in Claude Code's settings.

    A credential goes by a pipe where Claude Code can take one, and so does the placeholder in the sandbox: commands do
    not inherit a pipe. The placeholder takes the credential's place, because Claude Code's requests depend on the kind.
    """
    fixed, given = {**model.fixed, **dict.fromkeys(CREDENTIAL_VARIABLES, "")}, dict(model.variables)
    if model.direct:  # by a tunnel, for which `settings` too may name a proxy and an authority
        relay.upstream.variables |= model.network
        relay.trust.include(model)
    else:
        placeholders = relay.secrets.placeholders
        placeholder = (placeholders.like if in_sandbox else placeholders.of)(model.credential)
        relay.model = ModelRouter(model, placeholder, relay.secrets)
        fixed |= {"ANTHROPIC_CUSTOM_HEADERS": "", "CLAUDE_CODE_ZSTD_REQUEST_BODIES": "0"}
        fixed["ANTHROPIC_BASE_URL"] = relay.url if model.has_gateway else ""
        given = {model.kind if model.kind in _DESCRIPTORS else _KEY: placeholder} if in_sandbox else {}
        fixed |= {} if in_sandbox else {model.kind: placeholder}
    piped = [name for name in given if name in _DESCRIPTORS and sys.platform != "win32"]
    pipes = {_DESCRIPTORS[name]: filled_pipe(given.pop(name)) for name in piped}
    for pipe in pipes.values():
        cleanup.callback(os.close, pipe)
    if in_sandbox:  # commands inherit these variables, so only those that are defined elsewhere are made empty
        defined = {*(name for name in relay.job.environment if name.lower() not in PROXY_VARIABLES), *settings_env}
        fixed |= {name: "" for name in defined if name.lower() in PROXY_VARIABLES}
        fixed = {name: value for name, value in fixed.items() if value or name in defined}
        fixed |= relay.trust.variables(in_sandbox=True)
    elif relay.forge_origins or not model.direct:
        fixed = _to_proxy(relay) | fixed
    fixed = {name: value for name, value in fixed.items() if name not in given}
    return Route(fixed | given | {name: str(pipe) for name, pipe in pipes.items()}, fixed, tuple(pipes.values()))


def filled_pipe(secret: str) -> int:
    """A descriptor from which the secret can be read once."""
    reading, writing = os.pipe()
    with os.fdopen(writing, "wb") as pipe:
        pipe.write(secret.encode())
    return reading


def _to_proxy(relay: Relay) -> dict[str, str]:
    """The relay obeys the job's own proxy settings, so their exceptions for the hosts that it serves can go."""

    def covers_served(exception: str) -> bool:
        rule = {"no": exception.lstrip("*") or "*"}
        return any(proxy_bypass_environment(origin.authority, rule) for origin in relay.origins)

    exceptions = [*relay.upstream.setting("no_proxy").replace(",", " ").split(), "localhost", "127.0.0.1"]
    kept = ",".join(entry for entry in dict.fromkeys(exceptions) if not covers_served(entry))
    serves_http = any(origin.scheme == "http" and not origin.is_loopback for origin in relay.origins)
    plain = relay.url if serves_http or relay.upstream.setting("http_proxy") else ""
    proxies = {"https_proxy": relay.url, "http_proxy": plain, "no_proxy": kept}
    return proxies | {name.upper(): value for name, value in proxies.items()} | relay.trust.variables(in_sandbox=False)
