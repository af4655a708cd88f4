"""Chooses the run's token for the forge: `github_token`, else the user's own app, else the Claude app."""

import re
from functools import partial

import httpx2

from handbell.auth.exchange import CLAUDE_APP, check_exchange, exchange
from handbell.auth.tokens import GivenToken, MintedToken, Token
from handbell.domain.errors import Problem
from handbell.domain.inputs import Inputs
from handbell.domain.job import Job
from handbell.runner.log import Log
from handbell.secrets.store import Secrets

DEFAULT_PERMISSIONS = {"contents": "write", "pull_requests": "write", "issues": "write"}
LEVELS = ("none", "read", "write", "admin")


def choose_token(inputs: Inputs, job: Job, http: httpx2.AsyncClient, secrets: Secrets, log: Log) -> Token:
    """Sends nothing: a token is minted when it is first used."""
    names_app = bool(inputs.github_app_id or inputs.github_app_private_key)
    if inputs.github_token:
        if names_app:
            log.warning(
                "`github_token` is used, and `github_app_id` and `github_app_private_key` are ignored. "
                "Remove `github_token` to act as the app."
            )
        secrets.add(inputs.github_token)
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
        return MintedToken(partial(app.mint, job, http, permissions), job, http, secrets)
    check_exchange(job)
    # The exchange has the same defaults, and gets no body unless the user changes them.
    asked = permissions if permissions != DEFAULT_PERMISSIONS else None
    return MintedToken(partial(exchange, job, http, secrets, asked), job, http, secrets, CLAUDE_APP)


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
