"""What the tests of reviews and of API commits share: one run's client, git, ledger and tools."""

import io
import json
from contextlib import ExitStack

from handbell.auth.tokens import GivenToken
from handbell.delivery.deliverables import ReviewTarget
from handbell.delivery.review import resolve_threads, submit_review
from handbell.domain.inputs import Inputs
from handbell.domain.job import Job
from handbell.domain.ledger import Ledger
from handbell.domain.policy import PushPolicy
from handbell.domain.thread import GHOST, Event
from handbell.events.request import AgentMode, Request, TagMode
from handbell.forge.connect import connect
from handbell.forge.platforms import GITHUB
from handbell.forge.write_gate import WriteGate
from handbell.git.command import Git
from handbell.rehearsal import bare
from handbell.runner.deadlines import Deadlines
from handbell.runner.journal import Journal
from handbell.runner.log import Log
from handbell.runner.processes import Processes
from handbell.runner.services import Services
from handbell.secrets.store import Secrets
from handbell.tools.review import FindingChecker, Review

SECRET = "a-secret-of-the-workflow"


class Run:
    """One run's view of the local GitHub, with its tools as methods."""

    def __init__(self, github, http, root, *, token=None, dry_run=False, **variables):
        self.job = Job(
            platform=GITHUB,
            repository=github.name, server_url=github.url, api_url=github.api_url, graphql_url=github.graphql_url,
            event_name="pull_request", event_path=root, actor="maintainer", run_id="1", identity="review",
            workspace=root, temp=root, folder=root, token=token or github.issue_token(), environment=variables,
        )  # fmt: skip
        secrets = Secrets()
        secrets.add(SECRET)
        self.ledger, self.redact, self.tools = Ledger(), secrets.redact, {}
        log = Log(io.StringIO(), secrets.redact)
        self.services = Services(self.job, secrets, log, http, Deadlines(), self.ledger, Journal(root))
        token = GivenToken(self.job.token)
        self.gate = WriteGate(connect(http, self.job, token), self.ledger, secrets, dry_run=dry_run)
        self.scope = ExitStack()
        self.scope.enter_context(self.gate.allowing(PushPolicy(scope="any_branch")))
        self.client = connect(http, self.job, token, gate=self.gate)
        self.git = Git(Processes(bare.git_variables()), root)

    def offer(self, tools):
        self.tools = {tool.name: tool for tool in tools}
        return self

    async def call(self, name, **arguments):
        return json.loads(await self.tools[name].call(arguments))


class ReviewRun(Run):
    async def start(self, github, pull, *, cwd="", tag_mode=False, **inputs):
        async def diff_text():
            return github.git.diff(pull.base, self.commit)

        self.commit = pull.head_sha
        self.thread = await self.client.thread(pull.number, is_pull=True)
        checker = FindingChecker(self.thread, diff_text, self.commit, self.git, self.git.root / cwd)
        mode = (TagMode if tag_mode else AgentMode)("a test", None, "")
        request = Request(inputs=Inputs(**inputs), event=Event(name="pull_request", actor=GHOST), mode=mode)
        review = Review(self.services, request, self.client, self.thread, checker)
        await review.count_earlier_findings()
        return self.offer(review.tools())

    async def find(self, line, body, path="calc.py", **more):
        return await self.call("create_inline_comment", path=path, line=line, body=body, **more)

    async def submit(self, *, finished=True):
        await resolve_threads(self.client, self.ledger)
        target = ReviewTarget(self.client, self.thread, self.commit)
        return await submit_review(target, self.ledger, self.redact, finished=finished)
