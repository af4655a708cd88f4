"""The job's identity token, and workload identity federation, which exchanges it for a token for the model."""

import asyncio
import time
from collections.abc import Mapping

import httpx2

from handbell.domain.errors import Problem
from handbell.domain.job import Job
from handbell.forge.answers import detail_of, json_object, send, with_retries
from handbell.forge.errors import ForgeError
from handbell.runner.services import Services

_IDENTITY_SERVICE = "The job's identity service"
_URL, _BEARER = "ACTIONS_ID_TOKEN_REQUEST_URL", "ACTIONS_ID_TOKEN_REQUEST_TOKEN"
GRANT_IDENTITY = "Add `id-token: write` to the workflow's `permissions` (a fork's pull request never gets it)"
RULE, _ORGANIZATION = "ANTHROPIC_FEDERATION_RULE_ID", "ANTHROPIC_ORGANIZATION_ID"
IDENTIFIERS = (RULE, _ORGANIZATION, "ANTHROPIC_SERVICE_ACCOUNT_ID", "ANTHROPIC_WORKSPACE_ID")
AUDIENCE = "ANTHROPIC_OIDC_AUDIENCE"
BETA = "oauth-2025-04-20"  # every request with such a token must name it
RENEW_AT = 0.8  # of a token's life

_SERVICE = "The model's token service"


def can_prove_identity(job: Job) -> bool:
    return bool(job.variable(_URL) and job.variable(_BEARER))


def how_to_prove_identity(job: Job) -> str:
    return job.platform.lacks.get("identity_tokens", f"{GRANT_IDENTITY}.")


async def identity_token(services: Services, audience: str) -> str:
    """A fresh, masked token. Some services accept each only once."""
    job, http = services.job, services.http
    if not can_prove_identity(job):
        raise Problem("The job may not ask for an identity token.", how_to_prove_identity(job))
    request = http.build_request(
        "GET",
        httpx2.URL(job.variable(_URL)).copy_set_param("audience", audience),
        headers={"Authorization": f"Bearer {job.variable(_BEARER)}"},
    )
    try:
        response = await with_retries(_IDENTITY_SERVICE, lambda: send(http, request, _IDENTITY_SERVICE))
    except ForgeError as error:  # as a plain Problem, so that a caller's own retries do not repeat these
        raise Problem(error.cause, error.remedy) from error
    token = json_object(response).get("value")
    if not response.is_success or not isinstance(token, str) or not token:
        cause = f"{_IDENTITY_SERVICE} gave no identity token (HTTP {response.status_code}: {detail_of(response)})."
        raise Problem(cause, how_to_prove_identity(job))
    services.secrets.add(token)
    return token


def federation_faults(variables: Mapping[str, str], job: Job, *, bypasses: bool) -> list[str]:
    faults = [f"Federation needs `{name.lower()}`." for name in (RULE, _ORGANIZATION) if name not in variables]
    if not can_prove_identity(job):
        faults.append(f"Federation needs the job's identity token. {how_to_prove_identity(job)}")
    if bypasses:
        faults.append("Federation cannot be used with `bypass_relay: model`, because the relay renews its token.")
    return faults


class Federation:
    """A credential that is made when first used, and again shortly before it expires."""

    def __init__(self, services: Services, variables: Mapping[str, str], base_url: str, headers: Mapping[str, str]):
        self._services = services
        self._audience = variables.get(AUDIENCE, "https://api.anthropic.com")
        self._url = f"{base_url}/v1/oauth/token"
        self._headers = {**headers, "anthropic-beta": f"{BETA},oidc-federation-2026-04-01"}
        self._grant = {"grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer"} | {
            name.removeprefix("ANTHROPIC_").lower(): variables[name] for name in IDENTIFIERS if name in variables
        }
        self._lock = asyncio.Lock()
        self._token = ""
        self._renew_at = 0.0

    async def token(self) -> str:
        async with self._lock:
            if not self._token or time.monotonic() >= self._renew_at:
                await with_retries(_SERVICE, self._exchange)
            return self._token

    async def renew(self, rejected: str) -> bool:
        if self._token == rejected:
            self._token = ""
        return await self.token() != rejected

    async def _exchange(self) -> None:
        # An identity token is accepted only once, so each try takes a new one.
        assertion = await identity_token(self._services, self._audience)
        body = self._grant | {"assertion": assertion}
        request = self._services.http.build_request("POST", self._url, json=body, headers=self._headers)
        response = await send(self._services.http, request, _SERVICE)
        match json_object(response):
            case {"access_token": str(token), **rest} if response.is_success and token:
                self._services.secrets.add(token)
                self._token = token
                self._renew_at = time.monotonic() + float(rest.get("expires_in", "inf")) * RENEW_AT
            case _:
                raise Problem(
                    f"{_SERVICE} refused the job's identity (HTTP {response.status_code}: {detail_of(response)}).",
                    "Check `anthropic_federation_rule_id`, `anthropic_organization_id` and `anthropic_oidc_audience`, "
                    "and that the rule admits this repository and event.",
                )
