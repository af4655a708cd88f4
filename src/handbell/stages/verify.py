"""Verify: the checks run on the work, while the agent's session is still open for a repair."""

from typing import TYPE_CHECKING

from handbell.checks.final import FinalChecks
from handbell.delivery.debts import Debts
from handbell.delivery.receipt import Receipt
from handbell.delivery.saving import Saving
from handbell.delivery.steps import Steps
from handbell.domain.outcome import Outcome
from handbell.request import Request
from handbell.runner.services import Services

if TYPE_CHECKING:
    from handbell.agent.session import Session


async def verify(services: Services, debts: Debts, request: Request, session: "Session", outcome: Outcome) -> Outcome:
    work, commit = debts.work, None
    if work and work.branch:
        commit = Saving(services, work, Steps(services), Receipt(), finished=True).commit_to_push
    checks = FinalChecks(verify=request.inputs.verify, tool=session.checks, agent=session, commit_to_push=commit)
    return await checks.run(outcome)
