"""The variables that the agent's processes get."""

import re
from collections.abc import Callable, Collection, Mapping

from handbell import __version__
from handbell.auth.providers import CLOUD_SECRETS
from handbell.domain.job import TOKEN_VARIABLES, Job
from handbell.runner import command_files
from handbell.runner.services import Services
from handbell.secrets.guessing import looks_secret
from handbell.secrets.matcher import Matcher

# Claude Code's own scrubbing needs bubblewrap, overrides the permission mode and leaves files in the checkout.
# A workflow that asks for it gets ours.
_SCRUB = "CLAUDE_CODE_SUBPROCESS_ENV_SCRUB"
_RUNNER_TOKENS = ("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "ACTIONS_RUNTIME_TOKEN")
_WITHHELD = {*TOKEN_VARIABLES, *_RUNNER_TOKENS, "ACTIONS_ID_TOKEN_REQUEST_URL", *command_files.VARIABLES, _SCRUB}
# git refuses to start when one of its numbered variables is missing, so those are made harmless instead.
_GIT_SETTING = re.compile(r"GIT_CONFIG_(?:KEY|VALUE)_(\d+)")


def agent_environment(
    job: Job,
    secrets: Collection[str],
    *,
    placeholder: Callable[[str], str] | None = None,
    untrusted_actor: bool,
    keep: Collection[str] = (),
) -> dict[str, str]:
    """The job's variables without `secrets` and, for an untrusted actor, without what looks like a secret.

    A variable that holds one of `secrets` gets its `placeholder` if it can, and is dropped otherwise.
    """
    known = Matcher([*secrets, *map(job.variable, _RUNNER_TOKENS)])
    given = {
        name: known.replace(value, placeholder) if placeholder else value for name, value in job.environment.items()
    }
    scrubs = untrusted_actor or job.variable(_SCRUB).lower() in ("1", "true", "yes", "on")
    dropped = {
        name
        for name, value in given.items()
        if name.upper().startswith("HANDBELL_")
        or name.upper() in _WITHHELD
        or known.within(value)
        or (scrubs and name not in keep and looks_secret(name, value))
    }
    # By default Claude Code uses one folder in /tmp for all runs, and does not start if another user made it.
    own_temp = {"CLAUDE_CODE_TMPDIR": str(job.scratch / "tmp")}
    return (
        own_temp
        | without_variables(given, dropped)
        | {
            "GITHUB_STEP_SUMMARY": str(job.agent_summary),
            "CLAUDE_CODE_ACTION": "1",  # hooks and scripts test for it
            # These two go into the User-Agent of every request to the model.
            "CLAUDE_CODE_ENTRYPOINT": "sdk-py",
            "CLAUDE_AGENT_SDK_CLIENT_APP": f"handbell/{__version__}",
        }
    )


def without_variables(env: Mapping[str, str], dropped: Collection[str]) -> dict[str, str]:
    kept = {name: value for name, value in env.items() if name not in dropped}
    for setting in filter(None, map(_GIT_SETTING.fullmatch, dropped)):
        kept |= {f"GIT_CONFIG_KEY_{setting[1]}": "handbell.hidden", f"GIT_CONFIG_VALUE_{setting[1]}": "true"}
    return kept


def withheld_variables(services: Services, given: Collection[str]) -> dict[str, str]:
    """The job's variables that only look like secrets. Claude Code and MCP servers get those that they need."""
    job = services.job
    without_credentials = agent_environment(
        job, credentials_to_hide(services), untrusted_actor=False, keep=job.environment
    )
    return {name: value for name, value in without_credentials.items() if name not in given}


def credentials_to_hide(services: Services) -> set[str]:
    """All that is masked, but for the clouds' keys: the relay does not hold those, so Claude Code must."""
    return services.secrets.credentials - {services.job.variable(name) for name in CLOUD_SECRETS}
