"""A run, from the event to the delivery."""

import asyncio

from handbell.delivery.steps import settle
from handbell.domain.errors import Skip
from handbell.domain.outcome import Outcome
from handbell.domain.outputs import Outputs, Result
from handbell.stages import later
from handbell.stages.acknowledge import acknowledge
from handbell.stages.admit import admit
from handbell.stages.state import Run


async def perform(run: Run) -> Result:
    try:
        outcome = await settle(run, _stages(run))
    except Skip as skip:
        (run.log.warning if skip.surprising else run.log.info)(str(skip))
        return Result(Outputs(conclusion="skipped", skip_reason=skip.reason), str(skip) if skip.surprising else "")
    return await later.deliver(run, outcome)


async def _stages(run: Run) -> Outcome:
    request = run.request = await admit(run)
    async with run.deadlines.within(request.inputs.timeout_minutes):
        acknowledged = asyncio.create_task(acknowledge(request))
        facts = run.facts = await later.gather(run, request)
        plan = run.plan = later.make_plan(run.job, request, facts)
        await later.apply(run, request, facts, plan)
        await acknowledged
    return await later.agent(run, request, facts, plan)
