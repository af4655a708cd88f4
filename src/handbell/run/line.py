"""A run, from the event to the delivery. Each stage returns what it made, and puts on `cleanup` what must be undone."""

import asyncio
from collections.abc import Awaitable
from contextlib import AsyncExitStack
from dataclasses import replace

from handbell.agent.transcript import FILE_NAME, Transcript
from handbell.conversation.handover import after_other_runs, listens, wait_for_other_runs
from handbell.delivery.deliverables import Deliverables
from handbell.domain.errors import Answered, Skip
from handbell.domain.outcome import Ending, Outcome, Result
from handbell.events.request import Request
from handbell.run.admit import ExplainedProblem
from handbell.run.agent import Agent
from handbell.run.apply import apply
from handbell.run.connection import Connection, acknowledge
from handbell.run.deliver import deliver, deliver_nothing
from handbell.run.gather import gather
from handbell.run.plan import make_plan
from handbell.runner.services import Services
from handbell.runner.steps import outcome_of_stop


async def perform(
    services: Services, admitting: Awaitable[tuple[Request, Connection]], cleanup: AsyncExitStack
) -> Result:
    job, deadlines = services.job, services.deadlines
    deliverables = Deliverables(Transcript(job.temp / FILE_NAME, services.log))
    try:
        async with deadlines.limit(None, after_cancel=0):
            request, connection = await admitting
            deliverables = replace(
                deliverables, request=request, token=connection.token, gate=connection.gate, reply=connection.reply
            )
            async with deadlines.within(request.inputs.timeout_minutes):
                request, connection = await _wait_for_turn(services, request, connection)
                # A run that `gather` may yet skip must leave no comment.
                early = None if request.may_skip(job) else asyncio.create_task(acknowledge(request, connection))
                request, facts, runtime = await gather(services, request, connection, cleanup)
                deliverables = replace(deliverables, request=request)
                acknowledged = early or asyncio.create_task(acknowledge(request, connection))
                plan = make_plan(job, request, facts)
                applied = await apply(services, request, facts, plan, runtime, cleanup)
                deliverables = replace(
                    deliverables, thread=facts.thread, review=facts.review, plan=plan, work=applied.work
                )
                await acknowledged
    except Skip as skip:
        return await deliver_nothing(services, skip, cleanup)
    except Answered as answered:
        outcome = Outcome(Ending.SUCCESS, answer=str(answered))
    except Exception as error:
        if isinstance(error, ExplainedProblem):
            deliverables = replace(deliverables, request=error.request, reply=error.reply)
        outcome = outcome_of_stop(error, services)
    else:
        outcome = await Agent(services, request, connection, facts, plan, applied).run(deliverables.transcript, cleanup)
    return await deliver(services, deliverables, outcome, cleanup)


async def _wait_for_turn(services: Services, request: Request, connection: Connection) -> tuple[Request, Connection]:
    """Raises `Skip` if another run has the request. The thread has been loading since the check of access began."""
    reply, forge, reading = connection.reply, connection.forge, connection.thread
    if not (reply and forge and reading and request.mode.has_tracking_comment):
        return request, connection
    if not request.inputs.prompt:
        reply.claim(listens=listens(request))
    if not (request.event.post and request.mode.trigger):
        return request, connection
    thread = await asyncio.shield(reading)
    waiting = asyncio.create_task(wait_for_other_runs(request, forge, thread, services.log))
    return after_other_runs(request, await waiting), replace(connection, thread=waiting)
