"""Makes the `Forge` for a job."""

import httpx2

from handbell.domain.job import Job
from handbell.forge.github.client import GitHub, StrictGitHub
from handbell.forge.github.forge import GitHubForge
from handbell.forge.platforms import GITHUB
from handbell.forge.protocol import Credential, Forge
from handbell.forge.write_gate import WriteGate


def connect(
    http: httpx2.AsyncClient, job: Job, credential: Credential, *, gate: WriteGate | None = None, strict: bool = False
) -> Forge:
    """Sends nothing. With `strict`, an answer that lacks a detail which the credential may not see is `Forbidden`."""
    if job.platform is GITHUB:
        return GitHubForge((StrictGitHub if strict else GitHub)(http, job, credential, gate=gate))
    # Imported here, so that a run on GitHub does not load them.
    from handbell.forge.gitea.client import Gitea
    from handbell.forge.gitea.forge import GiteaForge

    return GiteaForge(Gitea(http, job, credential, gate=gate))
