"""Deliver: every run ends here, however it went. Each part is tried even if another has failed."""

import asyncio
from contextlib import AsyncExitStack, suppress
from dataclasses import replace

from handbell.delivery.deliverables import Deliverables, Delivery
from handbell.delivery.publication import publish
from handbell.delivery.summary import summarise
from handbell.domain.errors import Skip
from handbell.domain.outcome import Outcome, Outputs, Result
from handbell.runner.services import Services
from handbell.runner.steps import REVOKE_FROM, TIDY_BY, DeliverySteps


async def deliver(services: Services, deliverables: Deliverables, outcome: Outcome, cleanup: AsyncExitStack) -> Result:
    outcome = replace(outcome, answer=outcome.answer or deliverables.transcript.answer)
    steps = DeliverySteps(services)
    delivery = Delivery(services=services, run=deliverables, agents_outcome=outcome, steps=steps)

    async def publish_with_journal() -> None:
        deliverables.transcript.complete()
        with suppress(OSError):  # delivery matters more than its journal
            services.journal.note_answer(services.secrets.redact(outcome.answer))
        await publish(delivery)
        if delivery.has_commented:
            with suppress(OSError):
                services.journal.note_delivered()

    async def revoke() -> None:
        """The exit stack would revoke the token last, which may be too late after a cancel."""
        await services.deadlines.wait(publishing, after_cancel=REVOKE_FROM)
        if deliverables.token:
            await steps.attempt("Revoking the token", deliverables.token.revoke(), after_cancel=TIDY_BY, matters=False)

    async def clean_up() -> None:
        await steps.attempt("Delivery", publishing, after_cancel=TIDY_BY, seconds=None)  # each part has its limit
        await _clean_up(cleanup, steps)

    publishing = asyncio.create_task(publish_with_journal())
    await asyncio.gather(revoke(), clean_up())
    for text in dict.fromkeys(steps.messages(delivery.outcome)):
        services.log.error(text)
    return summarise(delivery)


async def deliver_nothing(services: Services, skip: Skip, cleanup: AsyncExitStack) -> Result:
    (services.log.warning if skip.surprising else services.log.info)(str(skip))
    await _clean_up(cleanup, DeliverySteps(services))
    outputs = Outputs(conclusion="skipped", skip_reason=skip.reason, findings=skip.findings)
    return Result(outputs, str(skip) if skip.surprising else "")


async def _clean_up(cleanup: AsyncExitStack, steps: DeliverySteps) -> None:
    await steps.attempt("Putting back the credentials", cleanup.aclose(), after_cancel=TIDY_BY, matters=False)
