"""The run's connection to the forge: the write gate, the comment, and the thread, which is read early."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from handbell.auth.tokens import Token, connect_as_job
from handbell.delivery.reply import Reply
from handbell.domain.errors import Problem
from handbell.domain.inputs import Inputs
from handbell.domain.thread import Thread
from handbell.events.parse import issue_number, with_description
from handbell.events.request import Request
from handbell.forge.connect import connect
from handbell.forge.errors import Forbidden, Invalid, NotFound
from handbell.forge.protocol import Forge
from handbell.forge.write_gate import WriteGate
from handbell.runner.services import Services


@dataclass(frozen=True)
class Connection:
    """The services that reach the forge. The base action has a token and a gate at most."""

    token: Token | None = None
    gate: WriteGate | None = None
    forge: Forge | None = None
    reply: Reply | None = None
    thread: asyncio.Task[Thread] | None = None


def open_gate(services: Services, token: Token, inputs: Inputs, kind: type[WriteGate] = WriteGate) -> WriteGate:
    reader = connect(services.http, services.job, token)
    return kind(reader, services.ledger, services.secrets, dry_run=inputs.dry_run, warn=services.log.warning)


async def look_up_number(services: Services, request: Request, connection: Connection) -> tuple[Request, Connection]:
    """Fetches the issue or pull request that `issue_number` names, and puts it into the event."""
    job, forge, number = services.job, connection.forge, issue_number(request.inputs)
    assert forge
    as_job = connect_as_job(services.http, job) if job.token else forge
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


def read_ahead(services: Services, request: Request, token: Token, forge: Forge) -> asyncio.Task[Thread] | None:
    """For a member's request the thread is read while access is checked and the token is minted."""
    job, subject, own = services.job, request.event.subject, token.account
    if not (subject and request.event.actor_is_member and request.mode.needs_thread(subject)):
        return None

    async def read() -> Thread:
        if own and job.token and not token.current:
            with suppress(Forbidden, NotFound, Invalid):  # the job's token may not be allowed to read the whole thread
                as_job = connect_as_job(services.http, job, strict=True)
                return (await as_job.thread(subject.number, is_pull=subject.is_pull)).as_seen_by(own)
        return await forge.thread(subject.number, is_pull=subject.is_pull)

    return asyncio.create_task(read())


def ci_readers(services: Services, request: Request, forge: Forge) -> list[Forge]:
    """In the order to try them. An app's token seldom may read CI, and a person's often sees more than the job's."""
    as_job = [connect_as_job(services.http, services.job)] if services.job.token else []
    return [forge, *as_job] if request.inputs.github_token else [*as_job, forge]


async def acknowledge(request: Request, connection: Connection) -> None:
    """Posts the tracking comment, which also proves that the token may write before the model is paid for."""
    if connection.reply and request.mode.has_tracking_comment:
        await connection.reply.show_progress()


def with_reply(services: Services, request: Request, connection: Connection) -> Connection:
    """Adds the reply, and starts reading the thread if it is needed and nothing has yet."""
    subject, mode, forge = request.event.subject, request.mode, connection.forge
    if subject is None or forge is None:
        return connection
    # An answer to a person's comment is never overwritten by the answer to the next.
    is_sticky = request.inputs.use_sticky_comment and not (mode.trigger and request.event.post)
    sticky = services.job.identity if is_sticky else ""
    summary_of = services.job.identity if request.is_summary else ""
    reply = Reply(services, request, forge, sticky, summary_of)
    thread = connection.thread
    if mode.needs_thread(subject) or is_sticky:
        thread = thread or asyncio.create_task(forge.thread(subject.number, is_pull=subject.is_pull))
        if is_sticky:
            reply.adopt(thread)
    return replace(connection, reply=reply, thread=thread)
