"""Verify: the workflow's script checks the work, while the agent's session is still open for a repair."""

from typing import TYPE_CHECKING

from handbell.agent.verify import Verifier
from handbell.delivery.debts import Debts
from handbell.domain.outcome import Outcome
from handbell.request import Request
from handbell.runner.services import Services
from handbell.stages.gather import Local

if TYPE_CHECKING:
    from handbell.agent.session import Session


async def verify(
    services: Services, debts: Debts, request: Request, local: Local, session: "Session", outcome: Outcome
) -> Outcome:
    verifier = Verifier(
        script=request.inputs.verify,
        services=services,
        session=session,
        processes=local.processes,
        cwd=request.directory,
        found=debts.worktree.baseline if debts.worktree else None,
    )
    return await verifier.verify(outcome)
