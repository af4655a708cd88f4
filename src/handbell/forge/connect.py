"""The way from a job to its forge."""

import httpx2

from handbell.domain.job import Job
from handbell.forge.github.client import GitHub
from handbell.forge.github.forge import GitHubForge
from handbell.forge.protocol import Credential, Forge
from handbell.forge.write_gate import WriteGate


def connect(http: httpx2.AsyncClient, job: Job, credential: Credential, *, gate: WriteGate | None = None) -> Forge:
    """Sends nothing."""
    return GitHubForge(GitHub(http, job, credential, gate=gate))
