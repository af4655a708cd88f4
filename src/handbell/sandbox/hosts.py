"""The hosts that are known before the sandbox is built: from the job, the machine's settings and the trusted commit."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import reduce
from operator import or_
from pathlib import Path

from handbell.domain.origin import Origin
from handbell.domain.sandbox import Hosts
from handbell.sandbox import toolchains
from handbell.sandbox.network import WEB_PORTS
from handbell.secrets.credential_files import read_text

_URL = re.compile(r"""(?:sparse\+)?https?://[^"'\s,|<>)]+""", re.IGNORECASE)
_INDEX_VARIABLE = re.compile(
    r"(PIP|UV|PDM)_\w*(INDEX|INDEX_URL|FIND_LINKS|PYPI_URL)|(P?NPM_CONFIG|YARN|COREPACK|BUN_CONFIG)_\S*REGISTRY(_SERVER)?"
    r"|GOPROXY|CARGO_REGISTRIES_\w+_INDEX|BUNDLE_MIRROR__\w+|HEX_MIRROR|PUB_HOSTED_URL|MVNW_REPOURL",
    re.IGNORECASE,
)
_NAME = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*")
_LOCAL = ("localhost", "127.0.0.1", "0.0.0.0")
_SYSTEM_SETTINGS = (Path("/etc/pip.conf"), Path("/etc/npmrc"), Path("/etc/uv/uv.toml"))
# A line of a package manager's settings that names a registry, or that goes on with a list of them.
_REGISTRY_LINE = re.compile(
    r"^(?![ \t]*[#;])(?:.*(?:registry|index|find-links|mirror|GOPROXY)|[ \t]*url|[ \t-]*(?=http)).*",
    re.IGNORECASE | re.MULTILINE,
)
_XML_COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)


def urls_in(text: str) -> list[str]:
    return _URL.findall(text)


def job_registries(variables: Mapping[str, str], home: Path) -> list[str]:
    """The addresses that the job's variables and the package managers' settings name."""
    lines = [value for name, value in variables.items() if _INDEX_VARIABLE.fullmatch(name)]
    settings = toolchains.settings(variables, home, (), {}) | {path: read_text(path) for path in _SYSTEM_SETTINGS}
    for path, text in settings.items():
        if path.suffix == ".xml":
            lines += re.findall(r"<url>[^<]*", _XML_COMMENT.sub("", text))
        elif "gitconfig" not in path.name and path.parent.name != "git":
            lines += _REGISTRY_LINE.findall(text)
    return urls_in("\n".join(lines))


def public_names(urls: Iterable[str]) -> list[str]:
    """What a repository or an index says opens no IP address and no port of the machine, only names."""
    hosts = ((url, origin.host) for url in urls for origin in _origins([url]))
    return [url for url, host in hosts if host not in _LOCAL and not host.rpartition(".")[2].isdecimal()]


def to_read(urls: Iterable[str]) -> Hosts:
    found = (
        Hosts(ports=(origin.port,)) if origin.host in _LOCAL else Hosts(readable=(_entry(origin),))
        for origin in _origins(urls)
    )
    return reduce(or_, found, Hosts())


def from_addresses(urls: Iterable[str]) -> Hosts:
    """For the services that are reached past the relay."""
    hosts = to_read(urls_in(" ".join(urls)))
    return Hosts(open=hosts.readable, ports=hosts.ports)


def service_ports(variables: Mapping[str, str]) -> Hosts:
    services = json.loads(variables.get("HANDBELL_SERVICES") or "null") or {}
    ports = (str(port) for service in services.values() for port in (service.get("ports") or {}).values())
    return Hosts(ports=tuple(int(port) for port in ports if port.isdecimal()))


def _entry(origin: Origin) -> str:
    return origin.host if origin.port in WEB_PORTS else origin.authority


def _origins(urls: Iterable[str]) -> Iterator[Origin]:
    for url in urls:
        with suppress(ValueError):
            if _NAME.fullmatch((origin := Origin.of(url.removeprefix("sparse+"))).host):
                yield origin
