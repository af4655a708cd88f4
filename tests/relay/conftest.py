"""`start(…)` runs a relay and gives the `Agent` behind it. `tagged` and `prompted`: one in each mode, in a clone."""

import json
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace

import httpx2
import pytest

from handbell.auth.model import choose_model_access
from handbell.auth.tokens import GivenToken
from handbell.domain.inputs import Inputs
from handbell.domain.ledger import Ledger
from handbell.domain.policy import PushPolicy
from handbell.domain.thread import Account
from handbell.events.request import Request
from handbell.forge.connect import connect
from handbell.forge.write_gate import WriteGate
from handbell.relay.git_config import set_git_identity
from handbell.relay.route import Route, to_model
from handbell.relay.server import Relay
from handbell.run.relay import start_relay
from handbell.runner.journal import Journal
from handbell.runner.services import Services
from handbell.secrets.credential_files import read_text

TAG_MODE = PushPolicy(scope="working_branch", working_branch="work", default_branch="main")
AGENT_MODE = PushPolicy(scope="any_branch", default_branch="main")
COMMIT = 'commit() { echo "$1" >> "$1.txt"; git add -A; git commit -qm "$1"; }'


@dataclass
class Agent:
    relay: Relay
    route: Route  # Claude Code's
    gate: WriteGate
    ledger: Ledger
    http: httpx2.AsyncClient

    @property
    def env(self):
        return self.relay.processes.env | self.route.env

    async def sh(self, script, *, fails=False):
        """All that a shell script prints. It may use `commit NAME`."""
        argv = ["sh", "-ec", f"exec 2>&1; {COMMIT}\n{script}"]
        done = await self.relay.processes.run(argv, cwd=self.relay.job.workspace, timeout=60)
        assert bool(done.code) == fails, done.stdout.decode()
        return done.stdout.decode()

    async def api(self, method, path, body=None, *, headers=(), **how):
        """Sends the path exactly as written. `~` is the repository."""
        target = "/api/v3" + path.replace("~", "/repos/acme/widgets")
        headers = {"authorization": f"token {self.env['GITHUB_TOKEN']}", **dict(headers)}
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
async def start(github, job, http, log, secrets):
    async def start(
        policy=TAG_MODE, *, credential=None, variables=(), settings=(), job=job, http=http, private=False, **given
    ):
        inputs = Inputs(**given) if variables else Inputs(anthropic_api_key="made-up-key", **given)
        dead_end = {"HTTPS_PROXY": github.url}  # so that no tunnel leaves the machine
        own = replace(job, environment={**job.environment, **dead_end, **dict(variables)})
        credential = credential or GivenToken(job.token)
        secrets.add(job.token)
        secrets.add(credential.current)
        ledger = Ledger()
        gate = WriteGate(connect(http, own, credential), ledger, secrets, dry_run=inputs.dry_run, warn=log.warning)
        services = Services(own, secrets, log, http, None, ledger, Journal(job.folder))
        model = choose_model_access(services, inputs, dict(settings))
        unused = dict.fromkeys(("args", "event", "mode", "claude"))
        request = Request(inputs=inputs, directory=job.workspace, root=job.workspace, **unused)
        relay, *_ = await start_relay(services, request, credential, gate, relays)
        set_git_identity(own, Account("agent"))
        relays.enter_context(gate.allowing(policy))
        planted = json.loads(read_text(job.workspace / ".claude/settings.json") or "{}").get("env", {})
        return Agent(
            relay, to_model(relay, model, relays, in_sandbox=private, settings_env=planted), gate, ledger, http
        )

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
