"""Delivery for a run that was killed. `recover` starts it, with the run's journal on standard input.

The agent may have written that journal. So it never decides which token is used or what the write gate allows, and the
only branches that it can name are handbell's own for that issue or pull request.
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
from handbell.delivery.debts import Debts, OwedComment, OwedWork
from handbell.delivery.pending import Pending, read_pending
from handbell.delivery.reply import Reply
from handbell.delivery.steps import settle
from handbell.domain.errors import Problem, Skip
from handbell.domain.event import Event
from handbell.domain.inputs import Inputs
from handbell.domain.outcome import Ending, Outcome
from handbell.domain.outputs import Result
from handbell.domain.policy import PushPolicy
from handbell.domain.thread import Comment
from handbell.events.parse import parse_event, read_payload
from handbell.events.trigger import find_trigger
from handbell.forge.connect import connect
from handbell.forge.protocol import Forge
from handbell.forge.write_gate import WriteGate
from handbell.mode import TagMode
from handbell.relay.child_env import set_git_identity, start_relay
from handbell.request import Request
from handbell.runner.inputs import given_inputs, parse_inputs
from handbell.runner.services import Services
from handbell.sandbox.confinement import confine
from handbell.stages.deliver import deliver
from handbell.text.secret_finder import RedactedFinder, SecretFinder
from handbell.workspace.branch_names import is_own_branch, side_prefix
from handbell.workspace.clone import open_clone
from handbell.workspace.git import Git
from handbell.workspace.worktree import Worktree

_KILLED = Outcome(Ending.KILLED, KILLED, "Ask the agent to go on, if need be on a larger runner.")


class _WaryGate(WriteGate):
    """This step is not given the run's other credentials, so whatever is shaped like a token counts as one."""

    @property
    def secrets(self) -> SecretFinder:
        return RedactedFinder(self.redact)


def main() -> NoReturn:
    process.main(partial(_salvage, json.load(sys.stdin)))


async def _salvage(journal: dict[str, Any], services: Services) -> Result:
    # Not the execution file, which the killed run has left whole.
    debts = Debts(Transcript(services.job.folder / FILE_NAME, services.log))
    return await deliver(services, debts, await settle(services, _take_over(journal, services, debts)))


async def _take_over(journal: dict[str, Any], services: Services, debts: Debts) -> Outcome:
    job, log, ledger = services.job, services.log, services.ledger
    inputs, pending = parse_inputs(given_inputs(job.environment)), read_pending(journal["work"])
    for secret in (*inputs.secrets, job.token, *model_secrets(job.environment)):
        log.mask(secret)
    root = Path(pending.root).resolve()
    if not root.is_relative_to(job.workspace):
        raise Problem("The journal names a checkout outside the workspace.")
    token = debts.token = await _token(inputs, services)
    gate = open_gate(services, token, inputs, _WaryGate)
    forge = connect(services.http, job, token, gate=gate)
    event = parse_event(job.event_name, await forge.translate_event(read_payload(job.event_path)), job.actor)
    subject = event.subject or pending.subject
    event = replace(event, subject=subject)
    mode = TagMode("a killed run", find_trigger(event, inputs), "")

    request = Request(
        inputs=inputs, args=ClaudeArgs(), event=event, mode=mode, claude=Path(), directory=root, root=root
    )
    _, processes = await start_relay(services, request, token, gate, debts.cleanup)
    debts.processes, debts.gate = processes, gate
    confine(processes, job, may_sudo=False, untrusted_actor=False, writable=[root])
    if pending.author:
        set_git_identity(job, pending.author)
    for entry in pending.entries:
        ledger.add(entry)

    await _owe_work(services, debts, request, pending, Git(processes, root), forge, gate)
    reply = _noted_reply(services, forge, event, journal.get("comment", {}))
    debts.comment = OwedComment(reply, subject, mode, inputs, is_required=True)
    return replace(_KILLED, answer=str(journal.get("answer", "")))


async def _owe_work(
    services: Services, debts: Debts, request: Request, pending: Pending, git: Git, forge: Forge, gate: WriteGate
) -> None:
    inputs, subject = request.inputs, request.event.subject or pending.subject
    is_own = pending.branch.is_own and is_own_branch(pending.branch.name, inputs, subject)
    branch = replace(pending.branch, is_own=is_own, side_prefix=side_prefix(inputs, subject, datetime.now()))
    gate.policy = PushPolicy(
        scope="working_branch",
        working_branch=branch.name if is_own else "",
        protected_paths=services.job.platform.protecting(inputs.protected_paths),
    )
    found = await pending.found.checkout(git)
    source = "" if pending.is_foreign else found.repository
    debts.worktree = Worktree(found, branch, services.journal)
    debts.worktree.baseline = await pending.baseline.checkout(git)
    debts.work = OwedWork(
        clone=open_clone(found, forge, gate, source=source, commits_by_api=inputs.commits_by_api),
        gate=gate,
        worktree=debts.worktree,
        start=branch.start,
        branch=branch,
        subject=subject,
        mode=request.mode,
        inputs=inputs,
        may_commit=pending.may_commit,
    )


def _noted_reply(services: Services, forge: Forge, event: Event, noted: dict[str, Any]) -> Reply:
    reply = Reply(forge, event, services.journal, services.log.redact, str(noted.get("sticky", "")))
    if "id" in noted:
        reply.comment = Comment(int(noted["id"]), "inline" if noted["kind"] == "inline" else "comment", "")
    return reply


async def _token(inputs: Inputs, services: Services) -> Token:
    """An app's private key is not given to this step, so there the job's token stands in."""
    if not inputs.github_app_id:
        with suppress(Problem, Skip):
            token = choose_token(inputs, services.job, services.http, services.log)
            await token.token()
            return token
    return GivenToken(services.job.token)
