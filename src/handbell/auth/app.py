"""Tokens of the user's own GitHub App, limited to this repository and to the permissions asked for."""

import re
import textwrap
import time
from collections.abc import Mapping
from dataclasses import dataclass

import httpx2
import jwt
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from handbell.auth.tokens import GivenToken
from handbell.domain.errors import Problem
from handbell.domain.job import Job
from handbell.forge.connect import connect
from handbell.forge.errors import Forbidden, Invalid, NotFound, Unauthorized
from handbell.forge.protocol import Grant

CLOCK_SLACK = 60
JWT_SECONDS = 540  # GitHub allows ten minutes

_PEM = re.compile(r"-----BEGIN ((?:RSA )?PRIVATE KEY)-----([^-]+)-----END \1-----")


@dataclass(frozen=True)
class App:
    id: str
    key: RSAPrivateKey

    async def mint(self, job: Job, http: httpx2.AsyncClient, permissions: Mapping[str, str]) -> Grant:
        try:
            return await connect(http, job, GivenToken(self._jwt())).mint_token(permissions)
        except Unauthorized as error:
            raise Problem(
                f"GitHub does not accept `github_app_private_key` as a key of the app {self.id} ({error.detail}).",
                "Check that it and `github_app_id` belong to the same app, and that the runner's clock is right.",
            ) from error
        except NotFound as error:
            raise Problem(
                f"The app {self.id} does not exist, or is not installed on {job.repository}.",
                "Check `github_app_id`, and install the app on this repository.",
            ) from error
        except (Forbidden, Invalid) as error:
            wanted = ", ".join(f"`{name.replace('_', '-')}: {level}`" for name, level in permissions.items())
            raise Problem(
                f"GitHub gave the app {self.id} no token with {wanted} ({error.detail}).",
                "Grant these in the app's settings and accept the change for its installation, "
                "or lower them with `additional_permissions`.",
            ) from error

    def _jwt(self) -> str:
        now = int(time.time())
        return jwt.encode({"iss": self.id, "iat": now - CLOCK_SLACK, "exp": now + JWT_SECONDS}, self.key, "RS256")


def read_app(app_id: str, key: str) -> App:
    if not key:
        raise Problem(
            "`github_app_id` is given without `github_app_private_key`.",
            "Set it to a secret that holds the app's key. Pull requests from forks and from Dependabot get no secrets.",
        )
    if not app_id:
        raise Problem(
            "`github_app_private_key` is given without `github_app_id`.",
            "Set it to the App ID from the app's settings.",
        )
    return App(app_id, _read_key(key))


def _read_key(pasted: str) -> RSAPrivateKey:
    """Accepts a key whose line ends became CRLF, a literal `\\n` or spaces when it was pasted into a secret."""
    problem = Problem(
        "`github_app_private_key` is not an unencrypted RSA private key.",
        "Give it the whole `.pem` file from the app's settings, with its BEGIN and END lines.",
    )
    if not (found := _PEM.search(pasted)):
        raise problem
    label, body = found[1], re.sub(r"\\[rn]|\s", "", found[2])
    pem = f"-----BEGIN {label}-----\n{textwrap.fill(body, 64)}\n-----END {label}-----\n"
    try:
        key = load_pem_private_key(pem.encode(), password=None)
    except (ValueError, UnsupportedAlgorithm):
        raise problem from None
    if not isinstance(key, RSAPrivateKey):
        raise problem
    return key
