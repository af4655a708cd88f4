"""The world that every child process lives in: no credential in reach, and a relay that holds them all."""

from collections.abc import Sequence

from handbell.auth.model import ModelAccess
from handbell.auth.providers import CLOUD_SECRETS
from handbell.domain.thread import Account
from handbell.relay.route import Route
from handbell.relay.server import Relay
from handbell.sandbox.confinement import private_home
from handbell.sandbox.environment import agent_environment
from handbell.sandbox.hiding import hide_credentials
from handbell.sandbox.signing import ssh_signer
from handbell.stages.state import Request, Run

# A workflow can set each of these otherwise.
_CLAUDE_DEFAULTS = {
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",  # a task that outlives the last turn loses its result
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",  # the runner forgets, and a reused one must
    "DISABLE_AUTOUPDATER": "1",
}


class Surroundings:
    def __init__(self, run: Run, request: Request) -> None:
        self._run, self._request = run, request
        self._git_config = [("push.default", "current")]
        self._variables: dict[str, str] = {}
        inputs = request.inputs
        self.relay = Relay(
            run.job,
            run.http,
            github=run.token,
            model=request.model,
            ledger=run.ledger,
            log=run.log,
            processes=run.processes,
            checkout=request.root,
            bypass=inputs.bypass_relay,
            dry_run=inputs.dry_run,
        )

    async def open(self) -> None:
        """The relay starts read-only."""
        run, request = self._run, self._request
        if run.token:
            git_dir = request.root / ".git" if request.root and (request.root / ".git").is_dir() else None
            run.resources.enter_context(hide_credentials(run.job, git_dir, run.log, run.journal))
        run.resources.push_async_callback(run.processes.end_all)
        await run.resources.enter_async_context(self.relay)
        if request.untrusted_actor:
            self._variables |= private_home(run.job)
            # A container job has said so in the home that is left behind.
            self._git_config.append(("safe.directory", str(request.root or request.directory)))
        await self.use(request.model)
        if key := request.inputs.ssh_signing_key:
            signer = await run.resources.enter_async_context(ssh_signer(key, run.processes, run.job))
            self._variables |= signer.env
            self._git_config += signer.git_config.items()

    async def use(self, model: ModelAccess, committer: Account | None = None) -> Route:
        run, job = self._run, self._run.job
        route = await self.relay.route(model)
        base = agent_environment(
            job, self.credentials(), untrusted_actor=self._request.untrusted_actor, keep=model.needs
        )
        identity = [("user.name", committer.login), ("user.email", committer.email(job.host))] if committer else []
        git_config = _numbered(
            [*self._git_config, *identity, *route.git_config], int(base.get("GIT_CONFIG_COUNT") or 0)
        )
        run.processes.env = _CLAUDE_DEFAULTS | base | self._variables | route.env | git_config
        return route

    def credentials(self) -> set[str]:
        """All that is masked, but for the clouds' keys: the relay does not hold those, so Claude Code must."""
        return self._run.log.redact.secrets - {self._run.job.variable(name).strip() for name in CLOUD_SECRETS}

    def withheld_variables(self) -> dict[str, str]:
        """The job's variables that only look like secrets: an MCP server gets those that its configuration names."""
        job = self._run.job
        harmless = agent_environment(job, self.credentials(), untrusted_actor=False, keep=job.environment)
        return {name: value for name, value in harmless.items() if name not in self._run.processes.env}


def _numbered(settings: Sequence[tuple[str, str]], first: int) -> dict[str, str]:
    """git's configuration as variables, after any that the job has."""
    variables = {"GIT_CONFIG_COUNT": str(first + len(settings))}
    for index, (key, value) in enumerate(settings, start=first):
        variables |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return variables
