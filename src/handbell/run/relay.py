"""The environment of every child process: no credential in reach, and a relay that holds them all."""

from contextlib import AsyncExitStack

from handbell.auth.tokens import Token
from handbell.events.request import Request
from handbell.forge.write_gate import WriteGate
from handbell.git.signing import ssh_signer
from handbell.relay.git_config import as_variables, only_in_clones, write_git_settings
from handbell.relay.route import Route
from handbell.relay.server import Relay
from handbell.runner.processes import Processes
from handbell.runner.services import Services
from handbell.sandbox.confinement import private_home
from handbell.sandbox.environment import agent_environment, credentials_to_hide
from handbell.secrets.hiding import hide_credentials

# A workflow can set each of these otherwise.
_CLAUDE_DEFAULTS = {
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",  # a task that outlives the last turn loses its result
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",  # the runner forgets, and a reused one must
    "CLAUDE_CODE_DISABLE_TERMINAL_TITLE": "1",  # two calls to the model, for a title that nobody sees
    "CLAUDE_CODE_SILENT_TURN_REMINDER": "0",  # it asks for words between calls, which nobody reads
    "DISABLE_AUTOUPDATER": "1",
}


async def start_relay(
    services: Services, request: Request, token: Token | None, gate: WriteGate | None, cleanup: AsyncExitStack
) -> tuple[Relay, Processes]:
    """The relay, read-only for now, and the means to start children that use it."""
    job, inputs, root = services.job, request.inputs, request.root
    secrets, found = services.secrets, None
    # Past the relay a placeholder is worth nothing, so there the forge's tokens stay where they stand.
    exposed = {await token.token(), job.token} if token and "github" in inputs.bypass_relay else set()
    if token:
        git_dir = root / ".git" if root and (root / ".git").is_dir() else None
        hiding = hide_credentials(job, git_dir, secrets, services.journal, services.log.warning, exposed=exposed)
        found = cleanup.enter_context(hiding)
    env = _CLAUDE_DEFAULTS | agent_environment(
        job,
        credentials_to_hide(services) - exposed,
        placeholder=secrets.placeholders.of,
        untrusted_actor=request.untrusted_actor,
    )
    if request.untrusted_actor:
        env |= private_home(job)

    processes = Processes(dict(env))
    cleanup.push_async_callback(processes.end_all)
    relay = Relay(
        job,
        services.http,
        token=token,
        gate=gate,
        log=services.log,
        processes=processes,
        secrets=secrets,
        bypass=inputs.bypass_relay,
    )
    await cleanup.enter_async_context(relay)
    if relay.forge and found:
        relay.forge.tokens.add(found.tokens, found.by_repository, "\n".join([*env.values(), found.logins]))
    route, checkout = await relay.forge_route(has_checkout=bool(root)), root or request.directory
    if inputs.ssh_signing_key:
        signer = await cleanup.enter_async_context(ssh_signer(inputs.ssh_signing_key, processes, job))
        route |= Route(signer.env, git_overrides=only_in_clones(job, checkout, "signing", [*signer.git_config.items()]))
    env |= await write_git_settings(job, processes, checkout, route.git_config)
    outside = route | relay.outside_route()
    processes.env.update(env | outside.env | as_variables(outside.git_overrides, env))
    inside = env | relay.trust.variables(in_sandbox=True)
    relay.sandbox_env = inside | route.env | as_variables(route.git_overrides, env)
    return relay, processes
