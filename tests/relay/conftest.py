"""`start(…)` runs a relay and gives the `Agent` behind it. `tagged` and `prompted`: one in each mode, in a clone."""

from contextlib import AsyncExitStack
from dataclasses import dataclass, replace

import httpx2
import pytest

from handbell.auth.github import GivenToken
from handbell.auth.model import choose_model_access
from handbell.domain.inputs import Inputs
from handbell.domain.ledger import Ledger
from handbell.domain.policy import PushPolicy
from handbell.forge.connect import connect
from handbell.forge.write_gate import WriteGate
from handbell.rehearsal.bare import git_variables
from handbell.relay.route import Route
from handbell.relay.server import Relay
from handbell.sandbox.processes import Processes

TAG_MODE = PushPolicy(scope="working_branch", working_branch="work", default_branch="main")
AGENT_MODE = PushPolicy(scope="any_branch", default_branch="main")
COMMIT = 'commit() { echo "$1" >> "$1.txt"; git add -A; git commit -qm "$1"; }'


@dataclass
class Agent:
    relay: Relay
    route: Route
    gate: WriteGate
    ledger: Ledger
    http: httpx2.AsyncClient

    async def sh(self, script, *, fails=False):
        """All that a shell script prints. It may use `commit NAME`."""
        argv = ["sh", "-ec", f"exec 2>&1; {COMMIT}\n{script}"]
        done = await self.relay.processes.run(argv, cwd=self.relay.job.workspace, timeout=60)
        assert bool(done.code) == fails, done.stdout.decode()
        return done.stdout.decode()

    async def api(self, method, path, body=None, *, headers=(), **how):
        """Sends the path exactly as written. `~` is the repository."""
        target = "/api/v3" + path.replace("~", "/repos/acme/widgets")
        headers = {"authorization": f"token {self.route.env['GITHUB_TOKEN']}", **dict(headers)}
        extensions = {"target": target.encode()}
        return await self.http.request(method, self.relay.url, json=body, headers=headers, extensions=extensions, **how)

    async def graphql(self, query, **variables):
        return await self.api("POST", "/graphql", {"query": query, "variables": variables})


class Renewing:
    """A credential that the local GitHub replaces."""

    def __init__(self, github):
        self.github, self.current = github, github.issue_token()

    async def token(self):
        return self.current

    async def renew(self, rejected):
        if rejected == self.current:
            self.current = self.github.issue_token()
        return True


@pytest.fixture
def renewing(github):
    return Renewing(github)


@pytest.fixture
async def start(job, http, log, tmp_path):
    # `git lfs install` replaces the global configuration's file, so that must not be the null device.
    home = {"HOME": str(tmp_path), "GIT_CONFIG_GLOBAL": str(tmp_path / ".gitconfig")}

    async def start(policy=TAG_MODE, *, credential=None, variables=(), settings=(), **given):
        inputs = Inputs(**given) if variables else Inputs(anthropic_api_key="made-up-key", **given)
        own = replace(job, environment={**job.environment, **dict(variables)})
        model = choose_model_access(inputs, own, dict(settings), http, log)
        log.mask(job.token)
        ledger, processes = Ledger(), Processes(git_variables() | home)
        processes.env |= {name: value for name, value in dict(variables).items() if value not in model.secrets}
        credential = credential or GivenToken(job.token)
        gate = WriteGate(connect(http, own, credential), ledger, log.redact, dry_run=inputs.dry_run, warn=log.warning)
        relay = Relay(
            own,
            http,
            github=credential,
            gate=gate,
            log=log,
            processes=processes,
            checkout=job.workspace,
            bypass=inputs.bypass_relay,
        )
        await relays.enter_async_context(relay)
        gate.policy = policy
        route = await relay.route() | relay.serve_model(model)
        processes.env |= route.env | {"GIT_CONFIG_COUNT": str(len(route.git_config))}
        for index, (key, value) in enumerate(route.git_config):
            processes.env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        return Agent(relay, route, gate, ledger, http)

    async with AsyncExitStack() as relays:
        yield start


@pytest.fixture
async def tagged(start, clone):
    clone()
    return await start()


@pytest.fixture
async def prompted(start, clone):
    clone()
    return await start(AGENT_MODE)
