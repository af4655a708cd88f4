"""Asks the checkout what decides which of the job's variables and files are kept from the agent's commands."""

import asyncio
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from handbell.checkout.revisions import Revisions
from handbell.checkout.state import Checkout
from handbell.domain.job import Job
from handbell.domain.sandbox import SandboxPolicy
from handbell.runner.services import Services
from handbell.sandbox.committed import leaves, read_files
from handbell.sandbox.environment import withheld_variables
from handbell.secrets.credential_files import list_folder
from handbell.secrets.guessing import looks_secret, needs_withholding

_WORKFLOWS = (".github/workflows/*", ".github/actions/**/action.y*ml", ".gitea/workflows/*")
_EXPRESSION = re.compile(r"\$\{\{\s*(.*?)\s*\}\}")
_STATUS = ("--porcelain", "--no-renames", "--ignore-submodules=all", "--untracked-files=normal", "--ignored=matching")


async def withhold_variables(
    services: Services,
    policy: SandboxPolicy,
    env: Mapping[str, str],
    settings: Mapping[str, Any],
    checkout: Checkout | None,
    revisions: Revisions | None,
) -> tuple[SandboxPolicy, dict[str, str]]:
    """The policy with their names, and the job's values, which Claude Code and MCP servers may still need."""
    job, of_job, of_settings = services.job, withheld_variables(services, env), {}
    if policy.withholds_secrets:  # a value that handbell has set holds no secret
        of_job |= {name: value for name, value in env.items() if job.environment.get(name) == value}
        of_settings = {name: str(value) for name, value in settings.get("env", {}).items() if policy.applies}
    guessed = [pair for pair in (*of_job.items(), *of_settings.items()) if needs_withholding(*pair)]
    workflows = await _trusted_workflows(job, checkout, revisions) if guessed else []
    names = sorted({name for name, value in guessed if not is_written_out(name, value, workflows, job)})
    return replace(policy, withheld_variables=tuple(names)), {name: of_job[name] for name in names if name in of_job}


async def _trusted_workflows(job: Job, checkout: Checkout | None, revisions: Revisions | None) -> list[tuple[str, str]]:
    """The values of all of them, since the job may be in one that another calls."""
    if not (checkout and revisions):
        return []
    commits = {job.variable("GITHUB_WORKFLOW_SHA"), revisions.trusted or revisions.start} - {""}
    found = await asyncio.gather(*(read_files(checkout.git, at, _WORKFLOWS, containing=":") for at in commits))
    return workflow_values(text for files in found for text in files.values())


def workflow_values(texts: Iterable[str]) -> list[tuple[str, str]]:
    """Each value with its own key."""
    import yaml  # slow to load, and few runs need it

    values: list[tuple[str, str]] = []
    for text in texts:
        with suppress(yaml.YAMLError):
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


async def untracked_in_workspace(job: Job, checkout: Checkout | None) -> tuple[list[Path], set[Path]]:
    """The topmost files and folders that git does not track, and those among or in them that it ignores."""
    if not checkout:
        return [*map(Path, list_folder(job.workspace))], set()
    root, lines = checkout.root, await checkout.git.paths("status", *_STATUS)
    around = (folder for folder in root.parents if folder.is_relative_to(job.workspace))
    beside = [Path(entry) for folder in around for entry in list_folder(folder) if not root.is_relative_to(entry)]
    untracked = [root / line[3:] for line in lines if line.startswith(("??", "!!"))]
    return [*beside, *untracked], {root / line[3:] for line in lines if line.startswith("!!")}
