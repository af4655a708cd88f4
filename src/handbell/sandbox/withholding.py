"""Asks the checkout what decides which of the job's variables and files are kept from the agent's commands."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from handbell.checkout.revisions import Revisions
from handbell.checkout.state import Checkout
from handbell.domain.job import Job
from handbell.domain.sandbox import SandboxPolicy
from handbell.runner.services import Services
from handbell.sandbox.environment import withheld_variables
from handbell.secrets.credential_files import list_folder
from handbell.secrets.guessing import needs_withholding

_WORKFLOW_FOLDERS = (".github/workflows", ".github/actions", ".gitea/workflows")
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
    guessed = [pair for pair in (*of_job.items(), *of_settings.items()) if needs_withholding(*pair, "")]
    workflows = await _trusted_workflows(job, checkout, revisions) if guessed else ""
    names = sorted({name for name, value in guessed if needs_withholding(name, value, workflows)})
    return replace(policy, withheld_variables=tuple(names)), {name: of_job[name] for name in names if name in of_job}


async def _trusted_workflows(job: Job, checkout: Checkout | None, revisions: Revisions | None) -> str:
    """The text of all of them, since the job may be in one that another calls."""
    if not (checkout and revisions):
        return ""
    commits = {job.variable("GITHUB_WORKFLOW_SHA"), revisions.trusted or revisions.start} - {""}
    search = ("grep", "-hI", "--no-color", "--no-line-number", "--no-column", "-e", "")
    return "\n".join(
        await asyncio.gather(*(checkout.git.find(*search, at, "--", *_WORKFLOW_FOLDERS) for at in commits))
    )


async def untracked_in_workspace(job: Job, checkout: Checkout | None) -> tuple[list[Path], set[Path]]:
    """The topmost files and folders that git does not track, and those among or in them that it ignores."""
    if not checkout:
        return [*map(Path, list_folder(job.workspace))], set()
    root, lines = checkout.root, await checkout.git.paths("status", *_STATUS)
    around = (folder for folder in root.parents if folder.is_relative_to(job.workspace))
    beside = [Path(entry) for folder in around for entry in list_folder(folder) if not root.is_relative_to(entry)]
    untracked = [root / line[3:] for line in lines if line.startswith(("??", "!!"))]
    return [*beside, *untracked], {root / line[3:] for line in lines if line.startswith("!!")}
