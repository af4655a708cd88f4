"""Whether a run is in the sandbox, what it can reach from there, and what is kept from its commands."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal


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
