"""The environment of every child process: no credential in reach, and a relay that holds them all."""

import json
from collections.abc import Collection, Sequence
from contextlib import AsyncExitStack
from pathlib import Path

from handbell.auth.providers import CLOUD_SECRETS
from handbell.auth.tokens import Token
from handbell.domain.job import Job
from handbell.domain.thread import Account
from handbell.forge.write_gate import WriteGate
from handbell.relay.server import Relay
from handbell.request import Request
from handbell.runner.services import Services
from handbell.sandbox.confinement import private_home
from handbell.sandbox.environment import agent_environment
from handbell.sandbox.hiding import hide_credentials
from handbell.sandbox.processes import Processes
from handbell.sandbox.signing import ssh_signer

# A workflow can set each of these otherwise.
_CLAUDE_DEFAULTS = {
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",  # a task that outlives the last turn loses its result
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",  # the runner forgets, and a reused one must
    "DISABLE_AUTOUPDATER": "1",
}


async def start_relay(
    services: Services, request: Request, token: Token | None, gate: WriteGate | None, cleanup: AsyncExitStack
) -> tuple[Relay, Processes]:
    """The relay, read-only for now, and the means to start children that use it."""
    job, inputs, root = services.job, request.inputs, request.root
    if token:
        git_dir = root / ".git" if root and (root / ".git").is_dir() else None
        cleanup.enter_context(hide_credentials(job, git_dir, services.log, services.journal))
    env = _CLAUDE_DEFAULTS | agent_environment(job, _credentials(services), untrusted_actor=request.untrusted_actor)
    git_config = [("push.default", "current"), ("include.path", str(_identity_file(job)))]
    if request.untrusted_actor:
        env |= private_home(job)
        git_config.append(("safe.directory", str(root or request.directory)))  # a container job's home is left behind

    processes = Processes(env)
    cleanup.push_async_callback(processes.end_all)
    relay = Relay(
        job,
        services.http,
        github=token,
        gate=gate,
        log=services.log,
        processes=processes,
        checkout=root,
        bypass=inputs.bypass_relay,
    )
    route = await (await cleanup.enter_async_context(relay)).route()
    if inputs.ssh_signing_key:
        signer = await cleanup.enter_async_context(ssh_signer(inputs.ssh_signing_key, processes, job))
        env |= signer.env
        git_config += signer.git_config.items()
    first = int(env.get("GIT_CONFIG_COUNT") or 0)
    processes.env = env | route.env | _numbered([*git_config, *route.git_config], first)
    return relay, processes


def set_git_identity(job: Job, author: Account) -> None:
    """In a file that the environment names, since the account is known only after the first children have started."""
    name, email = (json.dumps(text, ensure_ascii=False) for text in (author.login, author.email(job.host)))
    _identity_file(job).write_text(f"[user]\n\tname = {name}\n\temail = {email}\n", encoding="utf-8")


def withheld_variables(services: Services, given: Collection[str]) -> dict[str, str]:
    """The job's variables that only look like secrets. Claude Code and MCP servers get those that they need."""
    job = services.job
    harmless = agent_environment(job, _credentials(services), untrusted_actor=False, keep=job.environment)
    return {name: value for name, value in harmless.items() if name not in given}


def _identity_file(job: Job) -> Path:
    return job.folder / "identity.gitconfig"


def _credentials(services: Services) -> set[str]:
    """All that is masked, but for the clouds' keys: the relay does not hold those, so Claude Code must."""
    return services.log.redact.secrets - {services.job.variable(name) for name in CLOUD_SECRETS}


def _numbered(settings: Sequence[tuple[str, str]], first: int) -> dict[str, str]:
    """git's configuration as variables, after any that the job has."""
    variables = {"GIT_CONFIG_COUNT": str(first + len(settings))}
    for index, (key, value) in enumerate(settings, start=first):
        variables |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return variables
