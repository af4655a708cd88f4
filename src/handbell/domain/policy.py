"""What the agent is offered, and what it may move."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from handbell.domain.earlier_files import EarlierFiles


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


# `inherited`: Claude Code approves it itself, for a command or skill. `ask`: nobody can answer, so it denies.
# `ignored`: an allow rule of the repository's, which grants nothing.
Effect = Literal["allow", "inherited", "deny", "ask", "ignored"]


@dataclass(frozen=True)
class SourcedRule:
    rule: str
    source: str  # an input, a settings file, a command or skill, or handbell's own reason
    effect: Effect


@dataclass(frozen=True)
class PolicyWarning:
    kind: Literal["unknown_tool", "unknown_server", "no_effect"]
    source: str
    text: str
    rule: str = ""


@dataclass(frozen=True, kw_only=True)
class ToolPolicy:
    tools: tuple[Offer, ...] = ()  # Claude Code's own, for --tools
    servers: tuple[Server, ...] = ()
    left_out: tuple[Offer, ...] = ()  # named somewhere, yet not offered
    rules: tuple[SourcedRule, ...] = ()
    permission_mode: str = "default"
    settings: Mapping[str, Any] = field(default_factory=dict)  # what Claude Code needs for this policy to hold
    may_commit: bool = True  # False when a rule denies git commit or git push
    may_sudo: bool = False
    checks_any_command: bool = False  # otherwise a check can only repeat a command that Bash has run
    warnings: tuple[PolicyWarning, ...] = ()

    @property
    def has_allow_list(self) -> bool:
        """Whether the workflow itself allows a tool by a rule."""
        return any(rule.effect == "allow" and rule.source in ("claude_args", "settings") for rule in self.rules)

    def rules_that(self, *effects: Effect) -> tuple[str, ...]:
        return tuple(dict.fromkeys(entry.rule for entry in self.rules if entry.effect in effects))

    @property
    def allow(self) -> tuple[str, ...]:
        """For --allowedTools."""
        return self.rules_that("allow")

    @property
    def deny(self) -> tuple[str, ...]:
        """For --disallowedTools."""
        return self.rules_that("deny")

    def offers(self, *tools: str) -> bool:
        """Any of them."""
        return any(offer.name in tools for offer in self.tools)

    def server(self, name: str) -> Server | None:
        return next((server for server in self.servers if server.name == name), None)


@dataclass(frozen=True, kw_only=True)
class PushPolicy:
    """What the write gate allows.

    `scope` says which refs may move: none, the working branch and new branches, or any but the default branch by force.
    """

    scope: Literal["nothing", "working_branch", "any_branch"] = "nothing"
    working_branch: str = ""
    default_branch: str = ""
    base_branch: str = ""  # merging it changes no protected path
    pull: int = 0  # the pull request that the run is about, whose commits a new branch may start from
    start: str = ""  # where the forge had the working branch when the run began
    lease: str = ""  # where the working branch must still be for it to be forced; empty if it never may
    protected_paths: str = ""
    earlier: EarlierFiles = field(default_factory=EarlierFiles)  # what no push may hold
    max_writes: int | None = None
    plans_only: bool = False  # no ref may move, whatever the scope
    commands_only_push: bool = False  # what the agent runs may push with git, and write in no other way
    commands_only_read: bool = False  # nor push, since GitHub is to sign the commits
