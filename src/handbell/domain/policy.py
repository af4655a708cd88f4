"""What the agent is offered, and what it may move."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Offer:
    """A tool or a server, and why the agent gets it (or does not)."""

    name: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class Server:
    """An MCP server. One without `config` is handbell's own."""

    name: str
    reason: str
    config: Mapping[str, Any] | None = field(default=None, repr=False)
    tools: tuple[str, ...] | None = None  # bare names, where they are known before it starts


@dataclass(frozen=True, kw_only=True)
class ToolPolicy:
    tools: tuple[Offer, ...] = ()  # Claude Code's own, for --tools
    servers: tuple[Server, ...] = ()
    left_out: tuple[Offer, ...] = ()  # named somewhere, yet not offered
    allow: tuple[str, ...] = ()  # rules for --allowedTools
    deny: tuple[str, ...] = ()  # rules for --disallowedTools
    permission_mode: str = "default"
    may_commit: bool = True  # False when the workflow disallows git commit or git push
    may_sudo: bool = False
    warnings: tuple[str, ...] = ()

    def server(self, name: str) -> Server | None:
        return next((server for server in self.servers if server.name == name), None)


@dataclass(frozen=True, kw_only=True)
class PushPolicy:
    """Which refs may move: none, the working branch and new branches, or any but the default branch by force."""

    scope: Literal["nothing", "working_branch", "any_branch"] = "nothing"
    working_branch: str = ""
    default_branch: str = ""
