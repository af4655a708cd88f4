"""The job's identity token, which other services exchange for credentials of their own."""

import httpx2

from handbell.domain.errors import Problem
from handbell.domain.job import Job
from handbell.forge.answers import detail_of, json_object
from handbell.forge.errors import ForgeError
from handbell.forge.retries import send, with_retries
from handbell.secrets.store import Secrets

_SERVICE = "The job's identity service"
_URL, _BEARER = "ACTIONS_ID_TOKEN_REQUEST_URL", "ACTIONS_ID_TOKEN_REQUEST_TOKEN"
GRANT_IDENTITY = "Add `id-token: write` to the workflow's `permissions` (a fork's pull request never gets it)"


def can_prove_identity(job: Job) -> bool:
    return bool(job.variable(_URL) and job.variable(_BEARER))


def how_to_prove_identity(job: Job) -> str:
    return job.platform.lacks.get("identity_tokens", f"{GRANT_IDENTITY}.")


async def identity_token(job: Job, http: httpx2.AsyncClient, secrets: Secrets, audience: str) -> str:
    """A fresh, masked token. Some services accept each only once."""
    if not can_prove_identity(job):
        raise Problem("The job may not ask for an identity token.", how_to_prove_identity(job))
    request = http.build_request(
        "GET",
        httpx2.URL(job.variable(_URL)).copy_set_param("audience", audience),
        headers={"Authorization": f"Bearer {job.variable(_BEARER)}"},
    )
    try:
        response = await with_retries(_SERVICE, lambda: send(http, request, _SERVICE))
    except ForgeError as error:  # tried long enough: a caller's own retries must not start it over
        raise Problem(error.cause, error.remedy) from error
    token = json_object(response).get("value")
    if not response.is_success or not isinstance(token, str) or not token:
        cause = f"{_SERVICE} gave no identity token (HTTP {response.status_code}: {detail_of(response)})."
        raise Problem(cause, how_to_prove_identity(job))
    secrets.add(token)
    return token
