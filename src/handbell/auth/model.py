"""How the model is reached and with which credential. Decided before anything is written."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urlsplit

from handbell.auth.clouds import CLOUDS, Cloud
from handbell.auth.federation import AUDIENCE, IDENTIFIERS, RULE, Federation, federation_faults
from handbell.domain.errors import Problem
from handbell.domain.inputs import Inputs
from handbell.runner.services import Services
from handbell.secrets.matcher import SHORTEST_SECRET

_KEY, _BEARER, _OAUTH = CREDENTIAL_VARIABLES = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")
_BASE_URL, _HEADERS = "ANTHROPIC_BASE_URL", "ANTHROPIC_CUSTOM_HEADERS"
ANTHROPIC = "https://api.anthropic.com"
_UNMINTED = "sk-ant-oat01-" + "0" * 95  # the shape of the tokens that federation brings
_NAMES = {_KEY: "an API key", _BEARER: "a bearer token", _OAUTH: "an OAuth token"}
_INPUTS = (_KEY, _OAUTH, *IDENTIFIERS, AUDIENCE)  # in lower case, each is the name of an input
_NETWORK = ("HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy", "NODE_EXTRA_CA_CERTS")
_HEADER = re.compile(r"\s*([\w!#$%&'*+.^`|~-]+)\s*:\s*([ -~]*?)\s*", re.ASCII)
_SECRET_HEADER = re.compile(r"auth|key|token|secret|passw|credential|cookie|signature")
_NO_CREDENTIAL = (
    "There is no credential for the model: `anthropic_api_key` and `claude_code_oauth_token` are empty, and neither "
    "federation nor a cloud provider is set up. A secret that does not exist, or that a fork's or Dependabot's run may "
    "not read, arrives empty."
)
CLOUD_SECRETS = (
    *("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_BEARER_TOKEN_BEDROCK"),
    *("ANTHROPIC_FOUNDRY_API_KEY", "ANTHROPIC_FOUNDRY_AUTH_TOKEN", "AZURE_CLIENT_SECRET"),
)
# Each of these makes Claude Code ignore ANTHROPIC_BASE_URL.
SWITCHES = (
    *(cloud.switch for cloud in CLOUDS),
    *("CLAUDE_CODE_USE_MANTLE", "CLAUDE_CODE_USE_ANTHROPIC_AWS", "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD"),
    *("CLAUDE_CODE_USE_GATEWAY", "ANTHROPIC_UNIX_SOCKET"),
)


@dataclass(frozen=True, kw_only=True)
class ModelAccess:
    description: str
    needs: tuple[str, ...] = ()  # variables that Claude Code needs even in an untrusted actor's run
    fixed: Mapping[str, str] = field(default_factory=dict, repr=False)  # variables that no repository may change
    network: Mapping[str, str] = field(default_factory=dict, repr=False)  # the proxy and certificate authorities

    # When it bypasses the relay, Claude Code is handed `variables`.
    direct: bool = False
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)

    # Through the relay, Claude Code finds the placeholder of `credential` in the variable `kind`.
    kind: str = _KEY
    credential: str = field(default=_UNMINTED, repr=False)
    base_url: str = field(default=ANTHROPIC, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    federation: Federation | None = None

    @property
    def has_gateway(self) -> bool:
        return self.base_url.lower() != ANTHROPIC


def choose_model_access(services: Services, inputs: Inputs, settings: Mapping[str, Any]) -> ModelAccess:
    """An input wins over the `env` of `settings`, and that over the job's variables."""
    from_inputs = {name: getattr(inputs, name.lower()) for name in _INPUTS}
    sources = [services.job.environment, settings.get("env") or {}, from_inputs]
    given = [(name, text) for source in sources for name, value in source.items() if (text := str(value or "").strip())]
    variables = dict(given)
    credentials_given = [value for name, value in given if name in CREDENTIAL_VARIABLES]
    for secret in dict.fromkeys([*credentials_given, *model_secrets(variables)]):
        services.secrets.add(secret)

    clouds = [cloud for cloud in CLOUDS if cloud.is_chosen(inputs, variables)]
    credentials = _credentials(variables)
    federates = not credentials and any(name in variables for name in IDENTIFIERS[:2])
    has_helper = bool(settings.get("apiKeyHelper"))
    bypasses = "model" in inputs.bypass_relay

    faults = _gateway_faults(variables) + [fault for cloud in clouds for fault in cloud.missing(variables)]
    if len(clouds) > 1:
        faults.insert(0, f"Only one of {' and '.join(f'`{cloud.input}`' for cloud in clouds)} can be true.")
    elif not clouds and federates:
        faults += federation_faults(variables, services.job, bypasses=bypasses)
    elif not (clouds or credentials or has_helper):
        faults.append(_NO_CREDENTIAL)
    if faults:
        raise Problem(" ".join(faults), "Correct the step's `with:` and `env:`, or the secrets that they name.")

    network = _subset(variables, *_NETWORK)
    if clouds:
        return replace(_in_cloud(clouds[0], variables), network=network)
    if credentials and RULE in variables:
        services.log.warning(
            "Workload identity federation is not used, because a key or token for the model is given too."
        )
    access = _at_anthropic(credentials, variables, direct=bypasses or not (credentials or federates))
    if federates:
        federation = Federation(services, variables, access.base_url, access.headers)
        access = replace(access, description=f"{access.description} by federation", kind=_BEARER, federation=federation)
    return replace(access, network=network)


def model_secrets(variables: Mapping[str, str]) -> list[str]:
    return [variables.get(name, "") for name in (*CREDENTIAL_VARIABLES, *CLOUD_SECRETS)] + _gateway_secrets(variables)


def _credentials(variables: Mapping[str, str]) -> dict[str, str]:
    """As in Claude Code, a key and a bearer token are sent side by side, and either wins over an OAuth token."""
    found = {name: variables[name] for name in CREDENTIAL_VARIABLES if name in variables}
    return {name: value for name, value in found.items() if name != _OAUTH} or found


def _at_anthropic(credentials: Mapping[str, str], variables: Mapping[str, str], *, direct: bool) -> ModelAccess:
    base_url = variables.get(_BASE_URL, ANTHROPIC).rstrip("/")
    means = " and ".join(_NAMES[name] for name in credentials) or ("`apiKeyHelper`" if direct else "")
    description = f"{urlsplit(base_url).hostname}{' with ' if means else ''}{means}"
    if direct:
        fixed = _fixed(variables, _BASE_URL) | {_BASE_URL: base_url}
        handed = {**credentials, **_subset(variables, _HEADERS)}
        return ModelAccess(description=f"{description}, not relayed", direct=True, fixed=fixed, variables=handed)
    headers = dict(
        ("x-api-key", value) if name == _KEY else ("authorization", f"Bearer {value}")
        for name, value in credentials.items()
    )
    return ModelAccess(
        description=description,
        fixed=dict.fromkeys(SWITCHES, ""),
        kind=next(iter(credentials), _KEY),
        credential=next(iter(credentials.values()), _UNMINTED),
        base_url=base_url,
        headers=headers | _custom_headers(variables),
    )


def _in_cloud(cloud: Cloud, variables: Mapping[str, str]) -> ModelAccess:
    return ModelAccess(
        description=f"{cloud.name}, not relayed",
        needs=tuple(name for name in variables if name.startswith(cloud.prefixes)),
        direct=True,
        fixed=_fixed(variables, *cloud.addresses) | {cloud.switch: "1"},
        variables=_subset(variables, _BEARER, _HEADERS),  # for a gateway in front of the cloud
    )


def _fixed(variables: Mapping[str, str], *addresses: str) -> dict[str, str]:
    return dict.fromkeys(SWITCHES, "") | {name: variables.get(name, "") for name in addresses}


def _subset(variables: Mapping[str, str], *names: str) -> dict[str, str]:
    return {name: variables[name] for name in names if name in variables}


def _header_lines(variables: Mapping[str, str]) -> list[re.Match[str] | None]:
    return [_HEADER.fullmatch(line) for line in variables.get(_HEADERS, "").splitlines() if line.strip()]


def _custom_headers(variables: Mapping[str, str]) -> dict[str, str]:
    return {header[1].lower(): header[2] for header in _header_lines(variables) if header}


def _gateway_secrets(variables: Mapping[str, str]) -> list[str]:
    """Only headers that look secret count: masking `X-Team: widgets` would blot out the word everywhere."""
    found = [
        value.rpartition(" ")[2] for name, value in _custom_headers(variables).items() if _SECRET_HEADER.search(name)
    ]
    found += re.findall(r"://[^/:@]*:([^/@]+)@", variables.get(_BASE_URL, ""))
    return [secret for secret in found if len(secret) >= SHORTEST_SECRET]


def _gateway_faults(variables: Mapping[str, str]) -> list[str]:
    faults = [
        f"The model's credential (`{name}`) has a space, a line break or a character that no key has."
        for name, value in _credentials(variables).items()
        if not re.fullmatch(r"[!-~]+", value)
    ]
    if not re.fullmatch(
        r"https?://([^\s/?#@]*@)?([\w.-]+|\[[\w:]+\])(:\d+)?(/[^\s?#]*)?", variables.get(_BASE_URL, ANTHROPIC)
    ):
        faults.append(f"`{_BASE_URL}` is not an address such as `https://gateway.example.com/anthropic`.")
    if not all(_header_lines(variables)):
        faults.append(f"Each line of `{_HEADERS}` must be `Name: value`, in ASCII.")
    return faults
