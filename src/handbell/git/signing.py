"""Lets git sign with `ssh_signing_key` while only a private ssh-agent has the key."""

import asyncio
import tempfile
from asyncio.subprocess import PIPE
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from handbell.domain.errors import Problem
from handbell.domain.job import Job
from handbell.runner.processes import Processes

SSH_SECONDS = 10
MAX_FOLDER_BYTES = 70  # a socket's whole path may have 103 on macOS
_WITHOUT_CIPHER = "b3BlbnNzaC1rZXktdjEAAAAABG5vbmU"  # how OpenSSH's format starts when its cipher is "none"
_SETTINGS = {"gpg.format": "ssh", "gpg.ssh.program": "ssh-keygen", "commit.gpgsign": "true"}
_REMEDY = "Give the whole private key, from its BEGIN line to its END line, as `ssh-keygen -t ed25519 -N ''` makes it."


@dataclass(frozen=True)
class Signer:
    env: dict[str, str]
    git_config: dict[str, str]


@asynccontextmanager
async def ssh_signer(key: str, processes: Processes, job: Job) -> AsyncIterator[Signer]:
    private_key = _usable(key)
    parent = job.folder if len(bytes(job.folder)) <= MAX_FOLDER_BYTES else "/tmp"
    with tempfile.TemporaryDirectory(prefix="ssh-", dir=parent, ignore_cleanup_errors=True) as name:
        socket, public_key = Path(name, "agent"), Path(name, "key.pub")
        async with _ssh_agent(socket, processes):
            await _ssh_add("-", socket, processes, stdin=private_key)
            public_key.write_bytes(await _ssh_add("-L", socket, processes))
            yield Signer({"SSH_AUTH_SOCK": str(socket)}, {**_SETTINGS, "user.signingkey": str(public_key)})


def _usable(key: str) -> bytes:
    """The key as OpenSSH insists on having it: no carriage return, no indentation, a final newline."""
    key = "".join(f"{line.strip()}\n" for line in key.removeprefix("\ufeff").strip().splitlines())
    if key.startswith(("ssh-", "ecdsa-", "sk-")) or "PUBLIC KEY" in key:
        raise Problem("The input `ssh_signing_key` is a public key.", _REMEDY)
    if "ENCRYPTED" in key or ("BEGIN OPENSSH PRIVATE KEY-----\nb3Bl" in key and _WITHOUT_CIPHER not in key):
        raise Problem("The input `ssh_signing_key` needs a passphrase.", "Remove it with `ssh-keygen -p -N '' -f KEY`.")
    return key.encode()


@asynccontextmanager
async def _ssh_agent(socket: Path, processes: Processes) -> AsyncIterator[None]:
    # With an empty -P, no client can have it load a library.
    command: list[str | Path] = ["ssh-agent", "-D", "-P", "", "-a", socket]
    try:
        agent = await processes.start(command, cwd=socket.parent, stdout=PIPE)
    except FileNotFoundError:
        raise Problem(
            "The input `ssh_signing_key` needs `ssh-agent`, which this runner lacks.",
            "Install OpenSSH's client in an earlier step, or use `use_commit_signing`.",
        ) from None
    processes.spare(agent)
    assert agent.stdout
    try:
        await asyncio.wait_for(agent.stdout.readline(), SSH_SECONDS)  # it prints its address once it listens
        yield
    finally:
        with suppress(ProcessLookupError):
            agent.kill()
        await asyncio.wait_for(agent.wait(), SSH_SECONDS)


async def _ssh_add(argument: str, socket: Path, processes: Processes, stdin: bytes = b"") -> bytes:
    env = {"SSH_AUTH_SOCK": str(socket), "SSH_ASKPASS_REQUIRE": "never"}
    done = await processes.run(["ssh-add", argument], cwd=socket.parent, env=env, stdin=stdin, timeout=SSH_SECONDS)
    if done.code:
        reason = done.stderr.decode(errors="replace").strip()
        raise Problem(f"ssh-agent did not take the input `ssh_signing_key` ({reason}).", _REMEDY)
    return done.stdout
