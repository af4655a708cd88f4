"""Delivery for a run that was killed. `recover` starts it, with the run's journal on standard input.

The agent may have written that journal. So it never decides which token is used or what the write gate allows, and the
only branches that it can name are handbell's own for that issue or pull request. An unfinished review approves nothing.
"""

import json
import sys
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from handbell import main as process
from handbell.agent.transcript import FILE_NAME, Transcript
from handbell.auth.github import choose_token
from handbell.auth.model import model_secrets
from handbell.auth.tokens import GivenToken, Token
from handbell.boot.recover import KILLED, SALVAGE_SUFFIX
from handbell.checkout.clone import open_clone
from handbell.checkout.revisions import is_own_branch, side_prefix
from handbell.checkout.state import reopen
from handbell.delivery.deliverables import Deliverables, ReviewTarget
from handbell.delivery.pending import Pending, read_pending
from handbell.delivery.reply import Reply
from handbell.domain.errors import Problem, Skip
from handbell.domain.inputs import Inputs
from handbell.domain.job import Job
from handbell.domain.outcome import Ending, Outcome, Result
from handbell.domain.policy import PushPolicy
from handbell.domain.thread import GHOST, Comment, Subject
from handbell.events.parse import parse_event, read_payload
from handbell.events.request import Request, TagMode
from handbell.events.trigger import find_trigger
from handbell.forge.connect import connect
from handbell.forge.protocol import Forge
from handbell.forge.write_gate import WriteGate
from handbell.git.command import Git
from handbell.relay.git_config import set_git_identity
from handbell.run.connection import open_gate
from handbell.run.deliver import deliver
from handbell.run.relay import start_relay
from handbell.runner.inputs import given_inputs, parse_inputs
from handbell.runner.services import Services
from handbell.runner.steps import outcome_of_stop
from handbell.sandbox.confinement import confine
from handbell.secrets.matcher import Matcher
from handbell.text.marker import read_marker
from handbell.trusted.overlay import undo_overlay
from handbell.work.backup import read_backup
from handbell.work.unsaved import UnsavedWork
from handbell.work.worktree import BACKUP_FOLDER, Worktree

_KILLED = Outcome(Ending.KILLED, KILLED, "Ask the agent to go on, if need be on a larger runner.")


class _AnyTokenGate(WriteGate):
    """This step is not given the run's other credentials, so whatever is shaped like a token counts as one."""

    @property
    def matcher(self) -> Matcher:
        return self.secrets.redacted


def main() -> NoReturn:
    process.main(partial(_salvage, json.load(sys.stdin)))


async def _salvage(journal: dict[str, Any], services: Services) -> Result:
    job, cleanup = services.job, AsyncExitStack()
    deliverables = Deliverables(Transcript(job.folder / FILE_NAME, services.log))  # the execution file is whole already
    outcome = replace(_KILLED, answer=str(journal.get("answer", "")))
    try:
        async with services.deadlines.limit(None, after_cancel=0):
            inputs, pending = parse_inputs(given_inputs(job.environment)), read_pending(journal)
            services.secrets.add(*inputs.secrets, job.token, *model_secrets(job.environment))
            token = await _token(inputs, services)
            deliverables = replace(deliverables, token=token)
            gate = open_gate(services, token, inputs, _AnyTokenGate)
            forge = connect(services.http, job, token, gate=gate)
            request = await _request(job, inputs, forge, pending)
            if pending.checkout:
                work = await _reopen(services, request, pending, token, forge, gate, cleanup)
                deliverables = replace(deliverables, work=work)
            if request.event.subject and (pending.work or "id" in journal.get("comment", {})):
                reply = _noted_reply(services, request, forge, journal.get("comment", {}))
                deliverables = replace(deliverables, request=request, reply=reply)
                await _keep_taken_requests(forge, request.event.subject, reply)
            if review := pending.review:
                for entry in filter(None, (*review.findings, review.verdict)):
                    services.ledger.add(entry)
                thread = await forge.thread(review.number, is_pull=True)
                deliverables = replace(deliverables, review=ReviewTarget(forge, thread, review.commit))
    except Exception as error:
        outcome = outcome_of_stop(error, services)
    return await deliver(services, deliverables, outcome, cleanup)


async def _request(job: Job, inputs: Inputs, forge: Forge, pending: Pending) -> Request:
    event = parse_event(job.event_name, await forge.translate_event(read_payload(job.event_path)), job.actor)
    if pending.work and not event.subject:
        subject = Subject(number=pending.work.number, is_pull=pending.work.is_pull, title="", body="", author=GHOST)
        event = replace(event, subject=subject)
    root = Path(pending.checkout.root).resolve() if pending.checkout else job.workspace
    if not root.is_relative_to(job.workspace):
        raise Problem("The journal names a checkout outside the workspace.")
    mode = TagMode("a killed run", find_trigger(event, inputs), "")
    return Request(inputs=inputs, event=event, mode=mode, directory=root, root=root)


async def _reopen(
    services: Services,
    request: Request,
    pending: Pending,
    token: Token,
    forge: Forge,
    gate: WriteGate,
    cleanup: AsyncExitStack,
) -> UnsavedWork | None:
    """Takes the trusted configuration out of the checkout, and returns the work that is left in it."""
    assert pending.checkout
    job, inputs, subject, branch = services.job, request.inputs, request.event.subject, pending.checkout.branch
    _, processes, _ = await start_relay(services, request, token, gate, cleanup)
    processes, _ = confine(processes, job, may_sudo=False, untrusted_actor=False, writable=[request.directory])
    found = await reopen(Git(processes, request.directory), pending.checkout.found)
    worktree = Worktree(found, branch, services.journal)
    killed = replace(job, folder=Path(str(job.folder).removesuffix(SALVAGE_SUFFIX)))
    worktree.backup = read_backup(killed.hidden / BACKUP_FOLDER)
    await worktree.release()
    await undo_overlay(found)
    if not (pending.work and branch and subject):
        await worktree.leave()
        return None
    worktree.baseline = await reopen(found.git, pending.work.baseline)
    if pending.work.author:
        set_git_identity(job, pending.work.author)
    for entry in pending.work.entries:
        services.ledger.add(entry)
    is_own = branch.is_own and is_own_branch(branch.name, inputs, subject)
    protected = job.platform.protecting(inputs.protected_paths)
    policy = PushPolicy(scope="working_branch", working_branch=branch.name if is_own else "", protected_paths=protected)
    cleanup.enter_context(gate.allowing(replace(policy, earlier=worktree.unpublishable)))
    source = "" if pending.work.is_foreign else found.repository
    return UnsavedWork(
        clone=open_clone(found, forge, gate, source=source, commits_by_api=inputs.commits_by_api),
        gate=gate,
        worktree=worktree,
        start=branch.start,
        branch=replace(branch, is_own=is_own, side_prefix=side_prefix(inputs, subject, datetime.now())),
        request=request,
        may_commit=pending.work.may_commit,
    )


def _noted_reply(services: Services, request: Request, forge: Forge, noted: dict[str, Any]) -> Reply:
    reply = Reply(services, request, forge, str(noted.get("sticky", "")))
    if "id" in noted:
        reply.comment = Comment(int(noted["id"]), "inline" if noted["kind"] == "inline" else "comment", "")
    return reply


async def _keep_taken_requests(forge: Forge, subject: Subject, reply: Reply) -> None:
    """They are read from the comment, since a journal that the agent wrote must make no job skip."""
    reply.claim(listens=False)
    with suppress(Problem):
        thread = await forge.thread(subject.number, is_pull=subject.is_pull)
        for post in thread.posts:
            if reply.comment and post.id == reply.comment.id and (marker := read_marker(post.body)):
                reply.taken = [each for each in thread.posts if each.key in marker.took.split("/")]


async def _token(inputs: Inputs, services: Services) -> Token:
    """An app's private key is not given to this step, so there the job's token stands in."""
    if not inputs.github_app_id:
        with suppress(Problem, Skip):
            token = choose_token(services, inputs)
            await token.token()
            return token
    return GivenToken(services.job.token)
