"""Delivery for a run that was killed. `recover` starts it, with the run's journal on standard input.

The agent may have written that journal. So it never decides which token is used or what the write gate allows, and the
only branches that it can name are handbell's own for that issue or pull request. An unfinished review approves nothing.
"""

import json
import sys
from contextlib import suppress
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
from handbell.boot.recover import KILLED
from handbell.claude.args import ClaudeArgs
from handbell.connection import open_gate
from handbell.delivery.debts import Debts, OwedComment, OwedReview, OwedWork
from handbell.delivery.pending import PendingWork, read_pending
from handbell.delivery.reply import Reply
from handbell.delivery.steps import settle
from handbell.domain.errors import Problem, Skip
from handbell.domain.event import Event, Subject
from handbell.domain.inputs import Inputs
from handbell.domain.outcome import Ending, Outcome
from handbell.domain.outputs import Result
from handbell.domain.plan import Branch
from handbell.domain.policy import PushPolicy
from handbell.domain.thread import GHOST, Comment
from handbell.events.parse import parse_event, read_payload
from handbell.events.trigger import find_trigger
from handbell.forge.connect import connect
from handbell.forge.protocol import Forge
from handbell.forge.write_gate import WriteGate
from handbell.mode import TagMode
from handbell.relay.child_env import start_relay
from handbell.relay.git_config import set_git_identity
from handbell.request import Request
from handbell.runner.inputs import given_inputs, parse_inputs
from handbell.runner.services import Services
from handbell.sandbox.confinement import confine
from handbell.secrets.matcher import Matcher
from handbell.stages.deliver import deliver
from handbell.workspace.branch_names import is_own_branch, side_prefix
from handbell.workspace.checkout import reopen
from handbell.workspace.clone import Clone, open_clone
from handbell.workspace.git import Git
from handbell.workspace.overlay import undo_overlay
from handbell.workspace.worktree import Worktree

_KILLED = Outcome(Ending.KILLED, KILLED, "Ask the agent to go on, if need be on a larger runner.")


class _AnyTokenGate(WriteGate):
    """This step is not given the run's other credentials, so whatever is shaped like a token counts as one."""

    @property
    def matcher(self) -> Matcher:
        return self.secrets.redacted


def main() -> NoReturn:
    process.main(partial(_salvage, json.load(sys.stdin)))


async def _salvage(journal: dict[str, Any], services: Services) -> Result:
    # Not the execution file, which the killed run has left whole.
    debts = Debts(Transcript(services.job.folder / FILE_NAME, services.log))
    return await deliver(services, debts, await settle(services, _take_over(journal, services, debts)))


async def _take_over(journal: dict[str, Any], services: Services, debts: Debts) -> Outcome:
    job, inputs, pending = services.job, parse_inputs(given_inputs(services.job.environment)), read_pending(journal)
    services.secrets.add(*inputs.secrets, job.token, *model_secrets(job.environment))
    token = debts.token = await _token(inputs, services)
    gate = open_gate(services, token, inputs, _AnyTokenGate)
    forge = connect(services.http, job, token, gate=gate)
    event = parse_event(job.event_name, await forge.translate_event(read_payload(job.event_path)), job.actor)
    if pending.work and not event.subject:
        subject = Subject(number=pending.work.number, is_pull=pending.work.is_pull, title="", body="", author=GHOST)
        event = replace(event, subject=subject)
    mode = TagMode("a killed run", find_trigger(event, inputs), "")

    if pending.checkout:
        root = Path(pending.checkout.root).resolve()
        if not root.is_relative_to(job.workspace):
            raise Problem("The journal names a checkout outside the workspace.")
        request = Request(
            inputs=inputs, args=ClaudeArgs(), event=event, mode=mode, claude=Path(), directory=root, root=root
        )
        _, processes = await start_relay(services, request, token, gate, debts.cleanup)
        debts.processes, debts.gate = processes, gate
        confine(processes, job, may_sudo=False, untrusted_actor=False, writable=[root])
        found = await reopen(Git(processes, root), pending.checkout.found)
        worktree = Worktree(found, pending.checkout.branch, services.journal)
        await worktree.release()
        await undo_overlay(found)
        if pending.work and pending.checkout.branch:
            worktree.baseline = await reopen(found.git, pending.work.baseline)
            source = "" if pending.work.is_foreign else found.repository
            clone = open_clone(found, forge, gate, source=source, commits_by_api=inputs.commits_by_api)
            debts.work = _unsaved_work(services, request, pending.work, pending.checkout.branch, worktree, clone, gate)
        debts.worktree = worktree  # only now, since putting the checkout back discards what is not saved
    if event.subject and (pending.work or "id" in journal.get("comment", {})):
        reply = _noted_reply(services, forge, event, journal.get("comment", {}))
        debts.comment = OwedComment(reply, event.subject, mode, inputs, is_required=True)
    if review := pending.review:
        for entry in filter(None, (*review.findings, review.verdict)):
            services.ledger.add(entry)
        debts.review = OwedReview(forge, await forge.thread(review.number, is_pull=True), review.commit)
    return replace(_KILLED, answer=str(journal.get("answer", "")))


def _unsaved_work(
    services: Services,
    request: Request,
    pending: PendingWork,
    branch: Branch,
    worktree: Worktree,
    clone: Clone,
    gate: WriteGate,
) -> OwedWork:
    inputs, subject = request.inputs, request.event.subject
    assert subject
    if pending.author:
        set_git_identity(services.job, pending.author)
    for entry in pending.entries:
        services.ledger.add(entry)
    is_own = branch.is_own and is_own_branch(branch.name, inputs, subject)
    gate.policy = PushPolicy(
        scope="working_branch",
        working_branch=branch.name if is_own else "",
        protected_paths=services.job.platform.protecting(inputs.protected_paths),
    )
    return OwedWork(
        clone=clone,
        gate=gate,
        worktree=worktree,
        start=branch.start,
        branch=replace(branch, is_own=is_own, side_prefix=side_prefix(inputs, subject, datetime.now())),
        subject=subject,
        mode=request.mode,
        inputs=inputs,
        may_commit=pending.may_commit,
    )


def _noted_reply(services: Services, forge: Forge, event: Event, noted: dict[str, Any]) -> Reply:
    reply = Reply(forge, event, services.journal, services.secrets.redact, str(noted.get("sticky", "")))
    if "id" in noted:
        reply.comment = Comment(int(noted["id"]), "inline" if noted["kind"] == "inline" else "comment", "")
    return reply


async def _token(inputs: Inputs, services: Services) -> Token:
    """An app's private key is not given to this step, so there the job's token stands in."""
    if not inputs.github_app_id:
        with suppress(Problem, Skip):
            token = choose_token(inputs, services.job, services.http, services.secrets, services.log)
            await token.token()
            return token
    return GivenToken(services.job.token)
