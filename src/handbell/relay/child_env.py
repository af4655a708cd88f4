"""The environment of every child process: no credential in reach, and a relay that holds them all."""

import json
from collections.abc import Collection, Sequence
from contextlib import AsyncExitStack
from pathlib import Path

from handbell.auth.providers import CLOUD_SECRETS
from handbell.auth.tokens import Token
from handbell.credentials.hiding import hide_credentials
from handbell.credentials.placeholders import Placeholders
from handbell.domain.job import Job
from handbell.domain.thread import Account
from handbell.forge.write_gate import WriteGate
from handbell.relay.server import Relay
from handbell.request import Request
from handbell.runner.services import Services
from handbell.sandbox.confinement import private_home
from handbell.sandbox.environment import agent_environment
from handbell.sandbox.processes import Processes
from handbell.sandbox.signing import ssh_signer

# A workflow can set each of these otherwise.
_CLAUDE_DEFAULTS = {
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",  # a task that outlives the last turn loses its result
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",  # the runner forgets, and a reused one must
    "CLAUDE_CODE_DISABLE_TERMINAL_TITLE": "1",  # two calls to the model, for a title that nobody sees
    "DISABLE_AUTOUPDATER": "1",
}


async def start_relay(
    services: Services, request: Request, token: Token | None, gate: WriteGate | None, cleanup: AsyncExitStack
) -> tuple[Relay, Processes]:
    """The relay, read-only for now, and the means to start children that use it."""
    job, inputs, root = services.job, request.inputs, request.root
    placeholders, found = Placeholders(), None
    # Past the relay a placeholder is worth nothing, so there the forge's tokens stay where they stand.
    exposed = {await token.token(), job.token} if token and "github" in inputs.bypass_relay else set()
    if token:
        git_dir = root / ".git" if root and (root / ".git").is_dir() else None
        hiding = hide_credentials(job, git_dir, services.log, services.journal, placeholders, exposed=exposed)
        found = cleanup.enter_context(hiding)
    secrets = _credentials(services) - exposed
    env = _CLAUDE_DEFAULTS | agent_environment(
        job, secrets, placeholder=placeholders.of, untrusted_actor=request.untrusted_actor
    )
    git_config = [("push.default", "current"), ("include.path", str(_identity_file(job)))]
    git_config.append(("safe.directory", str(root or request.directory)))  # in a container job it is another user's
    if request.untrusted_actor:
        env |= private_home(job)

    processes = Processes(env)
    cleanup.push_async_callback(processes.end_all)
    relay = Relay(
        job,
        services.http,
        token=token,
        gate=gate,
        log=services.log,
        processes=processes,
        placeholders=placeholders,
        bypass=inputs.bypass_relay,
    )
    await cleanup.enter_async_context(relay)
    if relay.forge and found:
        relay.forge.tokens.add(found.tokens, found.by_repository, "\n".join([*env.values(), found.logins]))
    route = await relay.forge_route(has_checkout=bool(root))
    if inputs.ssh_signing_key:
        signer = await cleanup.enter_async_context(ssh_signer(inputs.ssh_signing_key, processes, job))
        env |= signer.env
        git_config += signer.git_config.items()
    first = int(env.get("GIT_CONFIG_COUNT") or 0)
    processes.env = env | route.env | _numbered([*git_config, *route.git_config], first)
    return relay, processes


def set_git_identity(job: Job, author: Account) -> None:
    """In a file that the environment names, since the account is known only after the first children have started."""
    name, email = (json.dumps(text, ensure_ascii=False) for text in (author.login, job.email(author)))
    _identity_file(job).write_text(f"[user]\n\tname = {name}\n\temail = {email}\n", encoding="utf-8")


def withheld_variables(services: Services, given: Collection[str]) -> dict[str, str]:
    """The job's variables that only look like secrets. Claude Code and MCP servers get those that they need."""
    job = services.job
    without_credentials = agent_environment(job, _credentials(services), untrusted_actor=False, keep=job.environment)
    return {name: value for name, value in without_credentials.items() if name not in given}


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
