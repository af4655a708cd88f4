"""Admit: inputs, event, trigger and who may ask. Nothing is written before this passes."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from handbell.agent.command import find_claude
from handbell.auth.github import GivenToken, Token, choose_token
from handbell.auth.model import model_secrets
from handbell.delivery.debts import Debts, OwedComment, OwedReport
from handbell.delivery.reply import Reply
from handbell.domain.errors import Problem, Skip
from handbell.domain.event import Event
from handbell.domain.inputs import Inputs
from handbell.domain.thread import Account, Thread
from handbell.events.access import Lookups, check_access
from handbell.events.numbered import about_number, issue_number, with_description
from handbell.events.parse import parse_event, read_payload
from handbell.events.trigger import mentions_elsewhere
from handbell.forge.connect import connect
from handbell.forge.errors import Forbidden, Invalid, NotFound
from handbell.forge.protocol import Forge
from handbell.forge.write_gate import WriteGate
from handbell.mode import AgentMode, Mode, choose_mode, unused_inputs
from handbell.request import Request, validate
from handbell.runner.inputs import base_action_inputs, given_inputs, readable_inputs
from handbell.runner.retired import check_retired
from handbell.runner.services import Services
from handbell.workspace.checkout import find_directory, find_root


@dataclass(frozen=True)
class Connection:
    """The services that reach the forge. The base action has a token and a gate at most."""

    token: Token | None = None
    gate: WriteGate | None = None
    forge: Forge | None = None
    reply: Reply | None = None
    thread: asyncio.Task[Thread] | None = None


async def admit(services: Services, debts: Debts) -> tuple[Request, Connection]:
    job, log = services.job, services.log
    given = given_inputs(job.environment)
    inputs, mistakes = readable_inputs(given)
    job_tokens = (job.token, job.variable("ACTIONS_ID_TOKEN_REQUEST_TOKEN"))
    for secret in (*inputs.secrets, *job_tokens, *model_secrets(job.environment)):
        log.mask(secret)
    if job.variable("HANDBELL_ACTION") == "base":
        _raise_first(mistakes.values())
        return _admit_base_action(services, debts, base_action_inputs(inputs, job))

    retired_warnings, retired_restriction = check_retired(given)
    for warning in retired_warnings:
        log.warning(warning)
    payload = await connect(services.http, job, GivenToken(job.token)).translate_event(read_payload(job.event_path))
    event = about_number(parse_event(job.event_name, payload, job.actor), inputs)
    try:
        mode = choose_mode(event, inputs)
    except Skip:
        _raise_first(mistakes.values())
        if mentions_elsewhere(event, payload, inputs.trigger_phrase):
            log.warning(
                f"The agent does not answer a mention in a `{event.name}` event, unless the step has a `prompt`."
            )
        raise
    # An unreadable `dry_run` may have meant that nothing is to be written.
    asking = _Asking(services, debts, replace(inputs, dry_run=inputs.dry_run or "dry_run" in mistakes), event, mode)
    try:
        _raise_first([*mistakes.values(), retired_restriction])
        request = _request(services, inputs, event, mode)
        token = debts.token = choose_token(inputs, job, services.http, log)
    except Problem:
        await asking.owe_reason()
        raise
    gate = _gate(services, token, inputs)
    forge = connect(services.http, job, token, gate=gate)
    thread = _read_ahead(services, request, token, forge)
    untrusted = await asking.check_actors(token, forge)
    try:
        await token.token()
    except Problem:
        await asking.owe_reason()
        raise
    debts.report = OwedReport(mode, inputs, can_comment=event.subject is not None)
    connection = Connection(token, gate, forge, thread=thread)
    if event.is_by_number:
        request, connection = await _look_up_number(services, request, connection)
    connection = _with_thread(services, debts, request, connection)
    return replace(request, untrusted_actor=bool(untrusted)), connection


def _admit_base_action(services: Services, debts: Debts, inputs: Inputs) -> tuple[Request, Connection]:
    """The agent alone. It reaches GitHub only with a token that the workflow put in the environment."""
    job = services.job
    if token := job.variable("GH_TOKEN") or job.variable("GITHUB_TOKEN"):
        services.log.mask(token)
    event = Event(name=job.event_name, actor=Account(job.actor))
    request = _request(services, inputs, event, AgentMode("the base action", None, inputs.prompt))
    debts.report = OwedReport(request.mode, inputs, can_comment=False)
    connection = Connection(GivenToken(token), _gate(services, GivenToken(token), inputs)) if token else Connection()
    return replace(request, is_base_action=True), connection


def _gate(services: Services, token: Token, inputs: Inputs) -> WriteGate:
    reader = connect(services.http, services.job, token)
    return WriteGate(reader, services.ledger, services.log.redact, dry_run=inputs.dry_run, warn=services.log.warning)


def _request(services: Services, inputs: Inputs, event: Event, mode: Mode) -> Request:
    job, log = services.job, services.log
    log.info(f"Mode: {mode.name}, because of {mode.why}.")
    directory = find_directory(job, inputs.working_directory)
    root = find_root(job, directory)
    if root is None and (mode.has_working_branch or inputs.commits_by_api):
        raise Problem(
            f"There is no git checkout in {directory}.",
            "Add an `actions/checkout` step before this one; if it has a `path`, give that as `working_directory`.",
        )
    args = validate(job, inputs, event)
    for warning in (*args.warnings, *unused_inputs(mode, event, inputs, job.platform)):
        log.warning(warning)
    claude = find_claude(inputs.path_to_claude_code_executable, job)
    return Request(inputs=inputs, args=args, event=event, mode=mode, claude=claude, directory=directory, root=root)


def _raise_first(problems: Iterable[Problem | None]) -> None:
    for problem in filter(None, problems):
        raise problem


@dataclass(frozen=True)
class _Asking:
    """Who is behind the event."""

    services: Services
    debts: Debts
    inputs: Inputs
    event: Event
    mode: Mode

    async def check_actors(self, token: Token, forge: Forge) -> list[Account]:
        """Asks with the job's own token, so that a refusal mints nothing and a member's token is minted meanwhile."""
        job, clients = self.services.job, [forge]
        if job.token and not token.current:
            clients.insert(0, connect(self.services.http, job, GivenToken(job.token)))
            if self.event.actor_is_member:
                minting = asyncio.create_task(token.token())
                minting.add_done_callback(
                    lambda task: task.cancelled() or task.exception()
                )  # met again at its next use

        async def may_write(login: str) -> bool | None:
            for client in clients:
                if (answer := await client.can_write(login)) is not None:
                    return answer
            return None

        lookups = Lookups(may_write, clients[0].find_account, job.platform.establish_access)
        untrusted = await check_access(self.event, self.mode.trigger, self.inputs, lookups)
        for account in untrusted:
            self.services.log.warning(
                f"{account.login} has no write access, and is let in by `allowed_non_write_users`."
            )
        return untrusted

    async def owe_reason(self) -> None:
        """A person with write access who asked is told why the workflow cannot run, by any token that works."""
        services, job, inputs, subject = self.services, self.services.job, self.inputs, self.event.subject
        if not (subject and self.mode.asker) or inputs.dry_run:
            return
        token: Token = GivenToken(job.token)
        with suppress(Problem, Skip):
            own = self.debts.token = self.debts.token or choose_token(inputs, job, services.http, services.log)
            if await self.check_actors(own, connect(services.http, job, own)):
                return
            await own.token()
            token = own
        with suppress(Problem):
            forge = connect(services.http, job, token, gate=_gate(services, token, inputs))
            if token.current and not await self.check_actors(token, forge):
                reply = Reply(forge, self.event, services.journal, services.log.redact)
                self.debts.comment = OwedComment(reply, subject, self.mode, inputs, is_required=False)


async def _look_up_number(services: Services, request: Request, connection: Connection) -> tuple[Request, Connection]:
    job, forge, number = services.job, connection.forge, issue_number(request.inputs)
    assert forge
    as_job = connect(services.http, job, GivenToken(job.token)) if job.token else forge
    try:
        is_pull, began = await asyncio.gather(forge.is_pull(number), as_job.run_created_at())
        fetching = asyncio.create_task(forge.thread(number, is_pull=is_pull))
        thread = await fetching
    except NotFound as error:
        cause = f"The input `issue_number` is {number}, and {job.repository} has no such issue or pull request."
        raise Problem(cause, "Check the number, and that the token may read issues.") from error
    if began is None:
        began = datetime.fromtimestamp(int(job.event_path.stat().st_mtime), UTC)  # the runner has just written it
        remedy = job.platform.remedy("actions: read")
        services.log.info(f"It is not known when the run began, so the start of this step stands for that. {remedy}")
    return replace(request, event=with_description(request.event, thread, began)), replace(connection, thread=fetching)


def _read_ahead(services: Services, request: Request, token: Token, forge: Forge) -> asyncio.Task[Thread] | None:
    """For a member's request the thread is read while access is checked and the token is minted."""
    job, subject, own = services.job, request.event.subject, token.account
    if not (subject and request.event.actor_is_member and (request.mode.gives_context or subject.is_pull)):
        return None

    async def read() -> Thread:
        if own and job.token and not token.current:
            with suppress(Forbidden, NotFound, Invalid):  # the job's token need not have the right to read it all
                as_job = connect(services.http, job, GivenToken(job.token), strict=True)
                return (await as_job.thread(subject.number, is_pull=subject.is_pull)).as_seen_by(own)
        return await forge.thread(subject.number, is_pull=subject.is_pull)

    return asyncio.create_task(read())


def _with_thread(services: Services, debts: Debts, request: Request, connection: Connection) -> Connection:
    subject, mode, forge = request.event.subject, request.mode, connection.forge
    if subject is None or forge is None:
        return connection
    # An answer to a person's comment is never overwritten by the answer to the next.
    is_sticky = request.inputs.use_sticky_comment and not (mode.trigger and request.event.post)
    sticky = services.job.identity if is_sticky else ""
    summary_of = services.job.identity if request.is_summary else ""
    reply = Reply(forge, request.event, services.journal, services.log.redact, sticky, summary_of)
    thread = connection.thread
    if mode.gives_context or subject.is_pull or is_sticky:
        thread = thread or asyncio.create_task(forge.thread(subject.number, is_pull=subject.is_pull))
        if is_sticky:
            reply.adopt(thread)
    debts.comment = OwedComment(reply, subject, mode, request.inputs, is_required=mode.has_tracking_comment)
    return replace(connection, reply=reply, thread=thread)
