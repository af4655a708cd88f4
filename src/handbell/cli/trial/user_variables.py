"""The only variables of the user's that a rehearsal gets: those that reach the model and pay for it."""

import os

from handbell.auth.model import CREDENTIAL_VARIABLES
from handbell.auth.providers import Cloud
from handbell.domain.errors import Problem

_NETWORK = ("HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO")
_ENDPOINT = ("ANTHROPIC_BASE_URL", "ANTHROPIC_CUSTOM_HEADERS", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC")


def network_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.upper() in _NETWORK}


def model_variables(cloud: Cloud | None) -> dict[str, str]:
    """A step that uses a cloud is rehearsed there, because its model's name means nothing elsewhere."""
    if cloud:
        return {name: value for name, value in os.environ.items() if name.startswith(cloud.prefixes)}
    variables = {
        name: os.environ[name] for name in (*CREDENTIAL_VARIABLES, *_ENDPOINT) if os.environ.get(name, "").strip()
    }
    if not variables.keys() & CREDENTIAL_VARIABLES:
        raise Problem(
            "A rehearsal uses the real model, and neither ANTHROPIC_API_KEY nor CLAUDE_CODE_OAUTH_TOKEN is set.",
            "Set one of them: `claude setup-token` makes the second. `handbell try --demo` needs neither.",
        )
    return variables
