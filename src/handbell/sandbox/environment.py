"""The variables that the agent's processes get, and those of the job that are kept from its commands."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from handbell import __version__
from handbell.auth.model import CLOUD_SECRETS
from handbell.checkout.revisions import Revisions
from handbell.checkout.state import Checkout
from handbell.domain.job import TOKEN_VARIABLES, Job
from handbell.domain.policy import SandboxPolicy
from handbell.runner.log import COMMAND_FILE_VARIABLES
from handbell.runner.services import Services
from handbell.sandbox.committed import leaves, read_files
from handbell.secrets.guessing import looks_secret, needs_withholding
from handbell.secrets.matcher import Matcher

# Claude Code's own scrubbing needs bubblewrap, overrides the permission mode and leaves files in the checkout.
# A workflow that asks for it gets ours.
_SCRUB = "CLAUDE_CODE_SUBPROCESS_ENV_SCRUB"
_RUNNER_TOKENS = ("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "ACTIONS_RUNTIME_TOKEN")
_WITHHELD = {*TOKEN_VARIABLES, *_RUNNER_TOKENS, "ACTIONS_ID_TOKEN_REQUEST_URL", *COMMAND_FILE_VARIABLES, _SCRUB}
# git refuses to start when one of its numbered variables is missing, so those are made harmless instead.
_GIT_SETTING = re.compile(r"GIT_CONFIG_(?:KEY|VALUE)_(\d+)")
_WORKFLOWS = (".github/workflows/*", ".github/actions/**/action.y*ml", ".gitea/workflows/*")
_EXPRESSION = re.compile(r"\$\{\{\s*(.*?)\s*\}\}")


def agent_environment(
    job: Job, secrets: Collection[str], placeholder: Callable[[str], str] | None = None, *, untrusted_actor: bool
) -> dict[str, str]:
    """The job's variables without `secrets` and, for an untrusted actor, without what looks like a secret.

    A variable that holds one of `secrets` gets its `placeholder` if it can, and is dropped otherwise.
    """
    known = Matcher([*secrets, *map(job.variable, _RUNNER_TOKENS)])
    given = {name: known.replace(text, placeholder) if placeholder else text for name, text in job.environment.items()}
    scrubs = untrusted_actor or job.variable(_SCRUB).lower() in ("1", "true", "yes", "on")
    dropped = [pair[0] for pair in given.items() if _is_handbells(*pair, known) or (scrubs and looks_secret(*pair))]
    return {
        # By default Claude Code uses one folder in /tmp for all runs, and does not start if another user made it.
        "CLAUDE_CODE_TMPDIR": str(job.scratch / "tmp"),
        **without_variables(given, dropped),
        "GITHUB_STEP_SUMMARY": str(job.agent_summary),
        "CLAUDE_CODE_ACTION": "1",  # hooks and scripts test for it
        # These two go into the User-Agent of every request to the model.
        "CLAUDE_CODE_ENTRYPOINT": "sdk-py",
        "CLAUDE_AGENT_SDK_CLIENT_APP": f"handbell/{__version__}",
    }


def _is_handbells(name: str, value: str, known: Matcher) -> bool:
    return name.upper().startswith("HANDBELL_") or name.upper() in _WITHHELD or known.within(value)


def without_variables(env: Mapping[str, str], dropped: Collection[str]) -> dict[str, str]:
    kept = {name: value for name, value in env.items() if name not in dropped}
    for setting in filter(None, map(_GIT_SETTING.fullmatch, dropped)):
        kept |= {f"GIT_CONFIG_KEY_{setting[1]}": "handbell.hidden", f"GIT_CONFIG_VALUE_{setting[1]}": "true"}
    return kept


def held_back(services: Services, given: Collection[str]) -> dict[str, str]:
    """The job's variables that were not `given` only because they look like secrets."""
    known = Matcher([*credentials_to_hide(services), *map(services.job.variable, _RUNNER_TOKENS)])
    others = ((name, value) for name, value in services.job.environment.items() if name not in given)
    return {name: value for name, value in others if not _is_handbells(name, value, known)}


def credentials_to_hide(services: Services) -> set[str]:
    """All that is masked, but for the clouds' keys: the relay does not hold those, so Claude Code must."""
    return services.secrets.credentials - {services.job.variable(name) for name in CLOUD_SECRETS}


async def withhold_variables(
    services: Services,
    policy: SandboxPolicy,
    env: Mapping[str, str],
    settings: Mapping[str, Any],
    checkout: Checkout | None,
    revisions: Revisions | None,
) -> tuple[SandboxPolicy, dict[str, str]]:
    """The policy with their names, and the job's values, which Claude Code and MCP servers may still need."""
    job, of_job, of_settings = services.job, held_back(services, env), {}
    if policy.withholds_secrets:  # a value that handbell has set holds no secret
        of_job |= {name: value for name, value in env.items() if job.environment.get(name) == value}
        of_settings = {name: str(value) for name, value in settings.get("env", {}).items() if policy.applies}
    guessed = [pair for pair in (*of_job.items(), *of_settings.items()) if needs_withholding(*pair)]
    texts: list[str] = []
    if guessed and checkout and revisions:  # all workflows count, since the job may be in one that another calls
        trusted = revisions.trusted or ("" if policy.fork else revisions.start)
        commits = {job.variable("GITHUB_WORKFLOW_SHA"), trusted} - {""}
        texts = [text for at in commits for text in (await read_files(checkout.git, at, _WORKFLOWS, ":")).values()]
    workflows = workflow_values(texts) if texts else []
    names = sorted({name for name, value in guessed if not is_written_out(name, value, workflows, job)})
    return replace(policy, withheld_variables=tuple(names)), {name: of_job[name] for name in names if name in of_job}


def workflow_values(texts: Iterable[str]) -> list[tuple[str, str]]:
    """Each value with its own key."""
    import yaml  # slow to load, and few runs need it

    values: list[tuple[str, str]] = []
    for text in texts:
        with suppress(yaml.YAMLError, RecursionError):
            values += ((keys[-1], value.strip()) for keys, value in leaves(yaml.load(text, yaml.BaseLoader)))
    return values


def is_written_out(name: str, value: str, workflows: Sequence[tuple[str, str]], job: Job) -> bool:
    """Whether anyone can read the variable's value in the workflows."""

    def meanings(expression: str) -> list[str]:
        if expression.startswith(("matrix.", "inputs.")):
            return [text for _, text in workflows]
        variable = expression.replace(".", "_").upper()
        is_public = variable.startswith(("GITHUB_", "RUNNER_")) and not looks_secret(variable, job.variable(variable))
        return [job.variable(variable)] if is_public else re.findall(r"'([^']*)'", expression)

    def pattern(template: str) -> str:
        if re.fullmatch(r"\d+(\.\d+)?", template):  # the runner drops a number's needless zeros
            return "|".join(map(re.escape, (template, f"{float(template):.15g}")))
        parts = (meanings(part) if index % 2 else [part] for index, part in enumerate(_EXPRESSION.split(template)))
        return "".join(f"(?:{'|'.join(map(re.escape, part))})" for part in parts)

    # One that these files do not define may be set by another repository's workflow, from an input.
    templates = [text for key, text in workflows if key == name] or ["${{ inputs.any }}"]
    in_script = rf"""(?<![\w-]){re.escape(name)}["']?(=|: *)["']?{re.escape(value)}(?=["',;}}\s]|$)"""
    is_defined = any(re.fullmatch(pattern(template), value.strip()) for template in templates)
    return is_defined or any(re.search(in_script, text) for _, text in workflows)
