"""The way from a job to its forge."""

from collections.abc import Callable

import httpx2

from handbell.domain.job import Job
from handbell.domain.ledger import Withheld
from handbell.forge.github.client import GitHub
from handbell.forge.github.forge import GitHubForge
from handbell.forge.protocol import Credential, Forge


def connect(
    http: httpx2.AsyncClient, job: Job, credential: Credential, *, withhold: Callable[[Withheld], None] | None = None
) -> Forge:
    """Sends nothing."""
    return GitHubForge(GitHub(http, job, credential, withhold=withhold))
