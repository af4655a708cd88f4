"""The configurations of MCP servers that are not handbell's own."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from handbell.claude.settings import Read, load_object
from handbell.domain.errors import Problem
from handbell.domain.policy import Server

Configs = dict[str, dict[str, Any]]
_VARIABLE = re.compile(r"\$\{(\w+)(?::-[^}]*)?\}")


def load_servers(mcp_configs: Sequence[str], read: Read) -> Configs:
    """Merges every `--mcp-config`, inline or a file, by server name. The later one wins."""
    servers: Configs = {}
    for source in mcp_configs:
        servers |= servers_in(load_object(source, read, "`--mcp-config`"), "`--mcp-config`")
    return servers


def servers_in(document: Mapping[str, Any], origin: str) -> Configs:
    servers = document.get("mcpServers", document)
    if not isinstance(servers, dict):
        raise Problem(f"`mcpServers` in {origin} is not an object.", "Map each server's name to its configuration.")
    for name, config in servers.items():
        if not isinstance(config, dict) or not config.keys() & {"command", "url"}:
            raise Problem(
                f"The MCP server `{name}` in {origin} has neither a `command` nor a `url`.",
                'Write it as `{"mcpServers": {"name": {"command": "…"}}}`.',
            )
    return servers


def variables(servers: Iterable[Server]) -> set[str]:
    """The names that the servers' configurations refer to as `${NAME}` or `${NAME:-default}`."""
    return {name for server in servers for name in _VARIABLE.findall(json.dumps(dict(server.config or {})))}


def expand(config: Any, environment: Mapping[str, str]) -> Any:
    """Fills in the variables that `environment` has. The others, and their defaults, are left to Claude Code."""
    if isinstance(config, Mapping):
        return {key: expand(value, environment) for key, value in config.items()}
    if isinstance(config, list):
        return [expand(item, environment) for item in config]
    if isinstance(config, str):
        return _VARIABLE.sub(lambda found: environment.get(found[1], found[0]), config)
    return config
