"""A checkout that a test works in as the agent would, and delivery's own saving of that work, with no model."""

import asyncio
import io
import os
import subprocess
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from fakes import FakeRunner

from handbell.agent.transcript import Transcript
from handbell.auth.tokens import GivenToken
from handbell.checkout.clone import open_clone
from handbell.checkout.revisions import choose_revisions
from handbell.checkout.state import inspect
from handbell.delivery.closing import closing_parts
from handbell.delivery.deliverables import Deliverables, Delivery
from handbell.domain.inputs import Inputs
from handbell.domain.ledger import Ledger
from handbell.domain.outcome import CANCELLED, Ending, Outcome
from handbell.events.parse import parse_event
from handbell.events.request import Request, choose_mode
from handbell.forge.connect import connect
from handbell.forge.write_gate import WriteGate
from handbell.git.command import Git
from handbell.rehearsal import events
from handbell.rehearsal.bare import git_variables
from handbell.runner.deadlines import Deadlines
from handbell.runner.http import open_http
from handbell.runner.job import read_job
from handbell.runner.journal import Journal
from handbell.runner.log import Log
from handbell.runner.processes import Processes
from handbell.runner.services import Services
from handbell.runner.steps import DeliverySteps
from handbell.secrets.store import Secrets
from handbell.work.hook_watch import HookWatch
from handbell.work.new_files import edited
from handbell.work.saving import Saving
from handbell.work.unsaved import UnsavedWork
from handbell.work.worktree import Worktree

SECRET = "the-runs-own-secret-0123456789"


@dataclass
class Saved:
    status: Delivery
    comment: str
    failures: list

    @property
    def patch(self):
        return "".join(file.text for patch in self.status.patches for file in patch.files)

    @property
    def named(self):
        return {each.path: each.reason for each in self.status.left_out}


class Working:
    def __init__(self, services, unsaved, watch, env):
        self.services, self.unsaved, self.watch, self.env = services, unsaved, watch, env
        self.root, self.branch = unsaved.clone.checkout.root, unsaved.branch.name

    def write(self, name, content):
        """As the editing tools do."""
        path = self.root / name
        created = not path.exists()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        self.services.ledger.add(edited(path, created=created))

    async def run(self, command):
        code = await asyncio.to_thread(shell, command, self.root, self.env | self.watch.variables)
        await self.watch.after_command()
        return code

    async def save(self, *, finished=True):
        services, unsaved, steps = self.services, self.unsaved, DeliverySteps(self.services)
        run = Deliverables(Transcript(self.root / "../transcript", services.log), request=unsaved.request, work=unsaved)
        outcome = replace(Outcome(Ending.SUCCESS) if finished else CANCELLED, answer="The answer.")
        status = Delivery(services=services, run=run, agents_outcome=outcome, steps=steps)
        await Saving(services, unsaved, steps, status, finished).save()
        await unsaved.worktree.leave(keep_work=status.only_in_checkout)
        return Saved(status, "\n\n".join(closing_parts(status)), steps.failures)


def shell(command, root, env):
    return subprocess.run(["sh", "-ec", command], cwd=root, env=env, capture_output=True, check=False).returncode


@asynccontextmanager
async def working(github, folder, *, on=None, earlier="", policy=None, commits_by_api=False):
    """`earlier` is the script of an earlier step, and `policy` changes the push policy."""
    delivery = events.mention(github, "@claude fix it", on)
    local = FakeRunner(folder, github).job(delivery)
    job = read_job(local.variables | {"HANDBELL_FOLDER": str(local.temp / "handbell")})
    job.scratch.mkdir(parents=True)
    env = git_variables("Agent", "agent@example.com") | {"HOME": str(local.home), "PATH": os.environ["PATH"]}
    assert shell(f"git config user.email agent@example.com\n{earlier}", job.workspace, env) == 0
    async with open_http() as http:
        secrets = Secrets()
        services = Services(
            job, secrets, Log(io.StringIO(), secrets.redact), http, Deadlines(), Ledger(), Journal(job.folder)
        )
        services.secrets.add(SECRET)
        token, inputs, event = (
            GivenToken(job.token),
            Inputs(),
            parse_event(delivery.name, delivery.payload, delivery.actor),
        )
        gate = WriteGate(connect(http, job, token), services.ledger, services.secrets, dry_run=False)
        forge, mode = connect(http, job, token, gate=gate), choose_mode(event, inputs)
        checkout = await inspect(Git(Processes(env), job.workspace))
        clone = open_clone(checkout, forge, gate, source="", commits_by_api=commits_by_api)
        thread = await forge.thread(event.subject.number, is_pull=event.subject.is_pull)
        revisions = await choose_revisions(clone, event, inputs, thread, "main", needs_branch=True)
        if thread.pull:
            await clone.history.merge_base("main", thread.pull.head_sha)
        worktree = Worktree(checkout, revisions.branch, services.journal)
        await worktree.enter(job.hidden)
        push = replace(mode.push_policy(revisions.branch, "main"), earlier=worktree.unpublishable, **(policy or {}))
        await asyncio.sleep(0.02)  # as in a run, the agent's files are newer than the clock that stamps files is coarse
        unsaved = UnsavedWork(
            clone=clone,
            gate=gate,
            worktree=worktree,
            start=revisions.start,
            branch=revisions.branch,
            request=Request(inputs=inputs, event=event, mode=mode),
            may_commit=True,
        )
        with gate.allowing(push):
            yield Working(services, unsaved, HookWatch(checkout.git, job.scratch / "trace", services.ledger), env)


def published(github):
    """All that any commit on any branch ever held."""
    return github.git.raw("log", "--branches", "--patch", "--text", "--no-renames", "-m").decode(errors="replace")


def files_on(github, branch):
    return set(github.git("ls-tree", "-r", "--name-only", branch).splitlines())
