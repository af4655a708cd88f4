"""The hosts that a build needs, as the trusted lock files and the job name them. No registry is known by name."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import reduce
from operator import or_

from handbell.domain.origin import Origin
from handbell.domain.sandbox import Hosts

_ORIGIN = re.compile(r"""https?://[^/"'\s,|]+""", re.IGNORECASE)
_INDEX_VARIABLE = re.compile(
    r"(PIP|UV|PDM)_\w*(INDEX|INDEX_URL|FIND_LINKS|PYPI_URL)|(NPM_CONFIG|YARN|COREPACK|BUN_CONFIG)_\S*REGISTRY(_SERVER)?"
    r"|GOPROXY|CARGO_REGISTRIES_\w+_INDEX|BUNDLE_MIRROR__\w+|HEX_MIRROR|PUB_HOSTED_URL",
    re.IGNORECASE,
)
_NAME = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*")
_LOCAL = ("localhost", "127.0.0.1")


def from_lock_files(matches: Iterable[str]) -> Hosts:
    """`matches` are addresses with their keys. A lock file opens no address and no port of the machine, only names."""
    names = set()
    for match in matches:
        for host, _ in _origins(match):
            if host not in _LOCAL and not host.rpartition(".")[2].isdecimal():
                # Bundler reads a source's list of gems from this name below it.
                names |= {host, f"index.{host}"} if match.lstrip().startswith("remote:") else {host}
    return Hosts(readable=tuple(sorted(names)))


def from_job(variables: Mapping[str, str]) -> Hosts:
    """The indexes that its variables name, and the ports of its service containers."""
    indexes = (value for name, value in variables.items() if _INDEX_VARIABLE.fullmatch(name))
    found = (
        Hosts(ports=(port,)) if host in _LOCAL else Hosts(readable=(host,))
        for value in indexes
        for host, port in _origins(value)
    )
    services = json.loads(variables.get("HANDBELL_SERVICES") or "null") or {}
    ports = (str(port) for service in services.values() for port in (service.get("ports") or {}).values())
    return reduce(or_, found, Hosts(ports=tuple(int(port) for port in ports if port.isdecimal())))


def from_addresses(urls: Iterable[str]) -> Hosts:
    """For the services that are reached past the relay."""
    found = (Hosts(ports=(port,)) if host in _LOCAL else Hosts(open=(host,)) for host, port in _origins(" ".join(urls)))
    return reduce(or_, found, Hosts())


def _origins(text: str) -> Iterable[tuple[str, int]]:
    for url in _ORIGIN.findall(text):
        with suppress(ValueError):
            if _NAME.fullmatch((origin := Origin.of(url)).host):
                yield origin.host, origin.port
