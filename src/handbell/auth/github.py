"""Chooses the run's token for the forge: `github_token`, else the user's own app, else the Claude app."""

import re
from collections.abc import Mapping
from functools import partial

import httpx2

from handbell.auth.federation import GRANT_IDENTITY, can_prove_identity, identity_token
from handbell.auth.tokens import GivenToken, MintedToken, Token
from handbell.domain.errors import Problem, Skip
from handbell.domain.inputs import Inputs
from handbell.domain.job import Job
from handbell.domain.origin import Origin
from handbell.domain.thread import Account
from handbell.forge.answers import detail_of, json_object, raise_if_transient, transmit, with_retries
from handbell.forge.protocol import Grant
from handbell.runner.services import Services

DEFAULT_PERMISSIONS = {"contents": "write", "pull_requests": "write", "issues": "write"}
LEVELS = ("none", "read", "write", "admin")
EXCHANGE_PATH = "/api/github/github-app-token-exchange"
EXCHANGE_URL = f"https://api.anthropic.com{EXCHANGE_PATH}"
AUDIENCE = "claude-code-github-action"
CLAUDE_APP = Account("claude[bot]", 209825114, is_bot=True)

_SERVICE = "Anthropic's token exchange"
_ALTERNATIVES = (
    "set `github_token` (to `${{ github.token }}`, for one), or `github_app_id` and `github_app_private_key`"
)


def choose_token(services: Services, inputs: Inputs) -> Token:
    """Sends nothing: a token is minted when it is first used."""
    job, names_app = services.job, bool(inputs.github_app_id or inputs.github_app_private_key)
    if inputs.github_token:
        if names_app:
            services.log.warning(
                "`github_token` is used, and `github_app_id` and `github_app_private_key` are ignored. "
                "Remove `github_token` to act as the app."
            )
        services.secrets.add(inputs.github_token)
        if not re.fullmatch(r"[!-~]+", inputs.github_token):
            raise Problem("`github_token` holds spaces or characters that no token has.", "Give it the token alone.")
        return GivenToken(inputs.github_token)
    if reason := job.platform.lacks.get("apps"):
        raise Problem(
            f"No `github_token` is given. {reason}",
            "Set `github_token` to `${{ github.token }}` or to a personal token.",
        )
    permissions = read_permissions(inputs.additional_permissions)
    if names_app:
        from handbell.auth.app import read_app  # cryptography is slow to load

        app = read_app(inputs.github_app_id, inputs.github_app_private_key)
        return MintedToken(partial(app.mint, job, services.http, permissions), services)
    check_exchange(job)
    # The exchange has the same defaults, and gets no body unless the user changes them.
    asked = permissions if permissions != DEFAULT_PERMISSIONS else None
    return MintedToken(partial(exchange, services, asked), services, CLAUDE_APP)


def read_permissions(additional: str) -> dict[str, str]:
    """The defaults, overlaid with `name: level` lines. Names may be spelled as a workflow does or as the API does."""
    permissions = dict(DEFAULT_PERMISSIONS)
    for line in additional.lower().splitlines():
        name, _, level = (part.strip().strip("\"'") for part in line.partition("#")[0].partition(":"))
        if not name or not level:
            continue
        if level not in LEVELS:
            raise Problem(
                f"`additional_permissions` gives `{name}` the level `{level}`.",
                "Write one `name: level` a line, where the level is `read`, `write` or `none`.",
            )
        permissions[name.replace("-", "_")] = level
    return {name: level for name, level in permissions.items() if level != "none"}


def exchange_url(job: Job) -> str:
    """A GitHub on this machine, as in a rehearsal, serves the exchange too."""
    return job.server_url + EXCHANGE_PATH if Origin.of(job.server_url).is_loopback else EXCHANGE_URL


def check_exchange(job: Job) -> None:
    """Raises if it is already clear that the exchange cannot serve this job."""
    if job.host != "github.com" and not Origin.of(job.server_url).is_loopback:
        raise Problem(
            f"No `github_token` is given, and the Claude app, which would stand in, does not serve {job.host}.",
            f"On GitHub Enterprise, {_ALTERNATIVES}.",
        )
    if not can_prove_identity(job):
        raise Problem(
            "No `github_token` is given, and the job may not ask for the identity token that the Claude app needs.",
            f"{GRANT_IDENTITY}, or {_ALTERNATIVES}.",
        )


async def exchange(services: Services, permissions: Mapping[str, str] | None) -> Grant:
    async def attempt() -> Grant:
        headers = {"Authorization": f"Bearer {await identity_token(services, AUDIENCE)}"}
        body = None if permissions is None else {"permissions": permissions}
        request = services.http.build_request("POST", exchange_url(services.job), headers=headers, json=body)
        return _read_grant(await transmit(services.http, request, _SERVICE), services.job)

    return await with_retries(_SERVICE, attempt)


def _read_grant(response: httpx2.Response, job: Job) -> Grant:
    body = json_object(response)
    token = body.get("token") or body.get("app_token")
    if response.is_success and isinstance(token, str):
        return Grant(token)
    if _workflow_is_declined(response):
        raise Skip(
            "workflow_validation",
            "The Claude app serves a workflow only as it stands on the default branch, and this run's differs. "
            "That is expected when a pull request adds or changes the workflow: it will run once that is merged. "
            f"To run it before then, {_ALTERNATIVES}.",
            surprising=True,
        )
    raise_if_transient(response, _SERVICE)
    raise Problem(
        f"{_SERVICE} gave no GitHub token (HTTP {response.status_code}: {detail_of(response)}).",
        f"Install the Claude app (https://github.com/apps/claude) on {job.repository}, or {_ALTERNATIVES}.",
    )


def _workflow_is_declined(response: httpx2.Response) -> bool:
    match json_object(response):
        case {"error": {"details": {"error_code": "workflow_not_found_on_default_branch"}}}:
            return True
    return response.status_code == 401 and "workflow validation failed" in detail_of(response).lower()
