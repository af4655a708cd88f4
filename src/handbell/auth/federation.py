"""Workload identity federation: the job's identity token is exchanged for a short-lived token for the model."""

import asyncio
import time
from collections.abc import Mapping

import httpx2

from handbell.auth.oidc import can_prove_identity, how_to_prove_identity, identity_token
from handbell.domain.errors import Problem
from handbell.domain.job import Job
from handbell.forge.answers import detail_of, json_object
from handbell.forge.retries import send, with_retries
from handbell.secrets.store import Secrets

RULE, _ORGANIZATION = "ANTHROPIC_FEDERATION_RULE_ID", "ANTHROPIC_ORGANIZATION_ID"
IDENTIFIERS = (RULE, _ORGANIZATION, "ANTHROPIC_SERVICE_ACCOUNT_ID", "ANTHROPIC_WORKSPACE_ID")
AUDIENCE = "ANTHROPIC_OIDC_AUDIENCE"
BETA = "oauth-2025-04-20"  # every request with such a token must name it
RENEW_AT = 0.8  # of a token's life

_SERVICE = "The model's token service"


def federation_faults(variables: Mapping[str, str], job: Job, *, bypasses: bool) -> list[str]:
    faults = [f"Federation needs `{name.lower()}`." for name in (RULE, _ORGANIZATION) if name not in variables]
    if not can_prove_identity(job):
        faults.append(f"Federation needs the job's identity token. {how_to_prove_identity(job)}")
    if bypasses:
        faults.append("Federation cannot be used with `bypass_relay: model`, because the relay renews its token.")
    return faults


class Federation:
    """A credential that is made when first used, and again shortly before it expires."""

    def __init__(
        self,
        job: Job,
        http: httpx2.AsyncClient,
        secrets: Secrets,
        variables: Mapping[str, str],
        base_url: str,
        headers: Mapping[str, str],
    ) -> None:
        self._job, self._http, self._secrets = job, http, secrets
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
        assertion = await identity_token(self._job, self._http, self._secrets, self._audience)
        body = self._grant | {"assertion": assertion}
        request = self._http.build_request("POST", self._url, json=body, headers=self._headers)
        response = await send(self._http, request, _SERVICE)
        match json_object(response):
            case {"access_token": str(token), **rest} if response.is_success and token:
                self._secrets.add(token)
                self._token = token
                self._renew_at = time.monotonic() + float(rest.get("expires_in", "inf")) * RENEW_AT
            case _:
                raise Problem(
                    f"{_SERVICE} refused the job's identity (HTTP {response.status_code}: {detail_of(response)}).",
                    "Check `anthropic_federation_rule_id`, `anthropic_organization_id` and `anthropic_oidc_audience`, "
                    "and that the rule admits this repository and event.",
                )
