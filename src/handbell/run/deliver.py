"""Deliver: every run ends here, however it went. Each part is tried even if another has failed."""

import asyncio
from contextlib import AsyncExitStack, suppress
from dataclasses import replace

from handbell.delivery.deliverables import Deliverables
from handbell.delivery.publication import Publication
from handbell.delivery.receipt import Receipt
from handbell.delivery.summary import summarise
from handbell.domain.errors import Skip
from handbell.domain.outcome import Outcome, Outputs, Result
from handbell.runner.services import Services
from handbell.runner.steps import REVOKE_FROM, TIDY_BY, Steps


async def deliver(services: Services, due: Deliverables, outcome: Outcome, cleanup: AsyncExitStack) -> Result:
    steps, receipt = Steps(services), Receipt()
    outcome = replace(outcome, answer=outcome.answer or due.transcript.answer)

    async def publish() -> None:
        due.transcript.complete()
        with suppress(OSError):  # delivery matters more than its journal
            services.journal.note_answer(services.secrets.redact(outcome.answer))
        await Publication(services, due, outcome, steps, receipt).publish()
        if receipt.has_commented:
            with suppress(OSError):
                services.journal.note_delivered()

    async def revoke() -> None:
        """The exit stack would revoke the token last, which may be too late after a cancel."""
        await services.deadlines.wait(publishing, after_cancel=REVOKE_FROM)
        if due.token:
            await steps.attempt("Revoking the token", due.token.revoke(), after_cancel=TIDY_BY, matters=False)

    async def clean_up() -> None:
        await steps.attempt("Delivery", publishing, after_cancel=TIDY_BY, seconds=None)  # each part has its limit
        await _clean_up(cleanup, steps)

    publishing = asyncio.create_task(publish())
    await asyncio.gather(revoke(), clean_up())
    verdict = steps.verdict(outcome)
    for text in dict.fromkeys(steps.messages(verdict)):
        services.log.error(text)
    return summarise(services, due, verdict, receipt)


async def deliver_nothing(services: Services, skip: Skip, cleanup: AsyncExitStack) -> Result:
    (services.log.warning if skip.surprising else services.log.info)(str(skip))
    await _clean_up(cleanup, Steps(services))
    outputs = Outputs(conclusion="skipped", skip_reason=skip.reason, findings=skip.findings)
    return Result(outputs, str(skip) if skip.surprising else "")


async def _clean_up(cleanup: AsyncExitStack, steps: Steps) -> None:
    await steps.attempt("Putting back the credentials", cleanup.aclose(), after_cancel=TIDY_BY, matters=False)
