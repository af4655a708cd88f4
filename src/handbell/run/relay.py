"""The environment of every child process: no credential in reach, and a relay that holds them all."""

import sys
from contextlib import AsyncExitStack

from handbell.auth.tokens import Token
from handbell.domain.job import TOKEN_VARIABLES
from handbell.events.request import Request
from handbell.forge.write_gate import WriteGate
from handbell.git.signing import ssh_signer
from handbell.relay import git_config, route
from handbell.relay.server import Relay
from handbell.runner.processes import Processes
from handbell.runner.services import Services
from handbell.sandbox.confinement import private_home
from handbell.sandbox.environment import agent_environment, credentials_to_hide
from handbell.secrets.hiding import hide_credentials

# A workflow can override each of these.
_CLAUDE_DEFAULTS = {
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",  # a task that outlives the last turn loses its result
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",  # a hosted runner loses it, and a reused one must not keep it
    "CLAUDE_CODE_DISABLE_TERMINAL_TITLE": "1",  # two calls to the model, for a title that nobody sees
    "CLAUDE_CODE_SILENT_TURN_REMINDER": "0",  # it asks for words between calls, which nobody reads
    "DISABLE_AUTOUPDATER": "1",
}


async def start_relay(
    services: Services, request: Request, token: Token | None, gate: WriteGate | None, cleanup: AsyncExitStack
) -> tuple[Relay, Processes, dict[str, str]]:
    """The relay, read-only for now, the means to start children that use it, and their variables in a sandbox."""
    job, secrets, root, found = services.job, services.secrets, request.root, None
    bypassed, checkout = "github" in request.inputs.bypass_relay, root or request.directory
    # A placeholder works only through the relay, so the forge's tokens are not replaced when it is bypassed.
    exposed = {await token.token(), job.token} if token and bypassed else set()
    if token:
        git_dir = root / ".git" if root and (root / ".git").is_dir() else None
        hiding = hide_credentials(job, git_dir, secrets, services.journal, services.log.warning, exposed=exposed)
        found = cleanup.enter_context(hiding)
    hidden, untrusted = credentials_to_hide(services) - exposed, request.untrusted_actor
    env = _CLAUDE_DEFAULTS | agent_environment(job, hidden, secrets.placeholders.of, untrusted_actor=untrusted)
    env |= private_home(job) if untrusted else {}

    processes = Processes(dict(env))
    cleanup.push_async_callback(processes.end_all)
    relay = Relay(services, token, gate, processes, bypassed=bypassed)
    await relay.start(cleanup)
    settings: git_config.Settings = []
    overrides: list[tuple[str, str]] = []  # these outrank a repository's own settings
    if relay.forge and found:
        tokens = relay.forge.tokens
        tokens.add(found.tokens, found.by_repository, "\n".join([*env.values(), found.logins]))
        if bypassed:
            env |= dict.fromkeys(TOKEN_VARIABLES, own := await tokens.run.token()) | {"GH_HOST": job.host}
            overrides += git_config.past_relay(job, own, found.by_repository)
        else:
            env |= route.to_api(job, tokens.placeholder, has_checkout=bool(root))
            settings = git_config.through_relay(job, relay.url, tokens.placeholder, relay.trust.bundle)
    if key := request.inputs.ssh_signing_key:
        signer = await cleanup.enter_async_context(ssh_signer(key, processes, job))
        env |= signer.env
        overrides += git_config.only_in_clones(job, checkout, "signing", [*signer.git_config.items()])
    env |= await git_config.write_git_settings(job, processes, checkout, settings)

    inside = env | git_config.as_variables(overrides, env) | relay.trust.variables(in_sandbox=True)
    if relay.forge_origins:
        if sys.platform == "win32":
            services.log.notice("On Windows gh cannot use the relay. If it is needed, set `bypass_relay: github`.")
        env |= route.from_outside(relay) | await relay.listen_for_gh(cleanup, in_sandbox=False)
        # Some programs run git without its system's settings.
        overrides.append((f"http.{job.server_url}/.sslCAInfo", str(relay.trust.bundle)))
    processes.env.update(env | git_config.as_variables(overrides, env))
    return relay, processes, inside
