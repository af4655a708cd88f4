"""A run, from the event to the delivery."""

import asyncio

from handbell.agent.transcript import FILE_NAME, Transcript
from handbell.boot.pending_sdk import pending_sdk, stop_sdk_install, wait_for_sdk
from handbell.delivery.debts import Debts
from handbell.delivery.steps import settle
from handbell.domain.errors import Skip
from handbell.domain.outcome import Outcome
from handbell.domain.outputs import Result
from handbell.preload import preload
from handbell.runner.services import Services
from handbell.stages.acknowledge import acknowledge
from handbell.stages.admit import admit
from handbell.stages.agent import agent
from handbell.stages.apply import apply
from handbell.stages.deliver import deliver, deliver_nothing
from handbell.stages.gather import gather
from handbell.stages.plan import make_plan
from handbell.stages.verify import verify


async def perform(services: Services) -> Result:
    log = services.log
    debts = Debts(Transcript(services.job.temp / FILE_NAME, log))
    try:
        outcome = await settle(services, _stages(services, debts))
    except Skip as skip:
        return await deliver_nothing(services, debts, skip)
    finally:
        if services.prefetch:
            services.prefetch.stop()
        if printed := stop_sdk_install(services.job.environment):
            log.group("Installing Claude Code", printed)
    return await deliver(services, debts, outcome)


async def _stages(services: Services, debts: Debts) -> Outcome:
    # After an install the libraries have no bytecode, and compiling them would hold up the first comment.
    libraries = None if pending_sdk(services.job.environment) else preload(services.job)
    request, connection = await admit(services, debts)
    async with services.deadlines.within(request.inputs.timeout_minutes):
        # A run that gather may yet skip must leave no comment.
        early = None if request.may_skip(services.job) else asyncio.create_task(acknowledge(request, connection))
        facts, local = await gather(services, debts, request, connection)
        acknowledged = early or asyncio.create_task(acknowledge(request, connection))
        plan = make_plan(services.job, request, facts)
        await apply(services, debts, request, facts, plan, local)
        await acknowledged
        libraries = libraries or preload(services.job)
        await asyncio.to_thread(wait_for_sdk, services.job.environment)
    async with agent(services, debts, request, facts, plan, connection, local, libraries) as session:
        return await verify(services, debts, request, session, await session.start())
