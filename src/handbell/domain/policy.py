"""What the agent is offered, which refs it may move, and what its sandbox lets it reach."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from handbell.domain.earlier_files import EarlierFiles
from handbell.domain.rules import Rule


@dataclass(frozen=True)
class Hosts:
    """Besides the forge and the model. Each is a name in lower case, `*.name` or `*`, and may end in `:port`."""

    open: tuple[str, ...] = ()
    readable: tuple[str, ...] = ()  # for GET and HEAD only
    ports: tuple[int, ...] = ()  # on the machine's own loopback

    def __or__(self, other: "Hosts") -> "Hosts":
        return Hosts(
            tuple(dict.fromkeys(self.open + other.open)),
            tuple(dict.fromkeys(self.readable + other.readable)),
            tuple(dict.fromkeys(self.ports + other.ports)),
        )

    def access(self, host: str, port: int | None = None) -> Literal["tunnel", "read", "refuse"]:
        """Without a port, what may be done on any of the host's."""

        def covers(entry: str) -> bool:
            name, _, its_port = entry.partition(":")
            is_host = host.endswith(name[1:]) if name.startswith("*") else host == name
            return is_host and (port is None or its_port in ("", str(port)))

        if any(map(covers, self.open)):
            return "tunnel"
        return "read" if any(map(covers, self.readable)) else "refuse"


@dataclass(frozen=True, kw_only=True)
class SandboxPolicy:
    applies: bool = False
    reason: str = ""  # why it applies, or why not
    required: bool = False  # the run stops if it cannot be built
    shell: bool = False  # any command may run without a rule
    no_shell: str = ""  # why not, in a sandbox
    hosts: Hosts = Hosts()
    # The rest holds with or without a sandbox.
    fork: bool = False  # the code is a fork's
    withholds_secrets: bool = False  # commands lack the job's secrets and, in the sandbox, its private files
    commands_only_push: bool = False  # they write to the forge by `git push` alone
    withheld_variables: tuple[str, ...] = ()  # the names of those that commands lack, since they look like secrets
    hidden_files: tuple[Path, ...] = ()  # private files and folders that commands cannot read
    removed_logins: tuple[Path, ...] = ()  # settings files whose copies lack what looks like a secret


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
    rule: Rule
    source: str  # an input, a settings file, a command or skill, or handbell's own reason
    effect: Effect

    @property
    def reason(self) -> str:
        return f"named in {self.source}"


@dataclass(frozen=True)
class PolicyWarning:
    source: str
    text: str
    rule: str
    is_about_unknown_server: bool = False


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

    def rules_that(self, *effects: Effect) -> tuple[Rule, ...]:
        return tuple(dict.fromkeys(entry.rule for entry in self.rules if entry.effect in effects))

    @property
    def allow(self) -> tuple[str, ...]:
        """For --allowedTools."""
        return tuple(map(str, self.rules_that("allow")))

    @property
    def deny(self) -> tuple[str, ...]:
        """For --disallowedTools."""
        return tuple(map(str, self.rules_that("deny")))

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
