"""Deliver: the one way out of a run, however it ended. Each part is tried whatever became of the others."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from handbell.delivery.debts import Debts
from handbell.delivery.publication import Publication
from handbell.delivery.receipt import Receipt
from handbell.delivery.steps import REVOKE_FROM, TIDY_BY, Steps
from handbell.delivery.summary import summarise
from handbell.domain.errors import Skip
from handbell.domain.outcome import DISK_FULL, Ending, Outcome
from handbell.domain.outputs import Outputs, Result
from handbell.runner.services import Services
from handbell.runner.spare_space import is_disk_full


async def deliver(services: Services, debts: Debts, outcome: Outcome) -> Result:
    steps, receipt = Steps(services), Receipt()
    outcome = replace(outcome, answer=outcome.answer or debts.transcript.answer)
    if debts.processes:
        await debts.processes.end_all()
    if outcome.ending in (Ending.CRASH, Ending.BUG) and is_disk_full([services.job.temp, services.job.workspace]):
        outcome = replace(DISK_FULL, answer=outcome.answer)
    debts.spare_space.close()
    if debts.gate:
        debts.gate.pusher = "handbell"

    async def publish() -> None:
        debts.transcript.complete()
        with suppress(OSError):  # delivery matters more than its journal
            services.journal.note_answer(services.secrets.redact(outcome.answer))
        await Publication(services, debts, outcome, steps, receipt).publish()
        if receipt.has_commented:
            with suppress(OSError):
                services.journal.note_delivered()

    async def revoke() -> None:
        await services.deadlines.wait(publishing, after_cancel=REVOKE_FROM)
        await _revoke(debts, steps)

    async def clean_up() -> None:
        await steps.attempt("Delivery", publishing, after_cancel=TIDY_BY, seconds=None)  # each part has its limit
        await _clean_up(debts, steps)

    publishing = asyncio.create_task(publish())
    await asyncio.gather(revoke(), clean_up())
    verdict = steps.verdict(outcome)
    for text in dict.fromkeys(steps.messages(verdict)):
        services.log.error(text)
    return summarise(services, debts, verdict, receipt)


async def deliver_nothing(services: Services, debts: Debts, skip: Skip) -> Result:
    steps, log = Steps(services), services.log
    (log.warning if skip.surprising else log.info)(str(skip))
    if debts.processes:
        await debts.processes.end_all()
    debts.spare_space.close()
    await asyncio.gather(_revoke(debts, steps), _clean_up(debts, steps))
    outputs = Outputs(conclusion="skipped", skip_reason=skip.reason, findings=skip.findings)
    return Result(outputs, str(skip) if skip.surprising else "")


async def _revoke(debts: Debts, steps: Steps) -> None:
    if debts.token:
        await steps.attempt("Revoking the token", debts.token.revoke(), after_cancel=TIDY_BY, matters=False)


async def _clean_up(debts: Debts, steps: Steps) -> None:
    await steps.attempt("Putting back the credentials", debts.cleanup.aclose(), after_cancel=TIDY_BY, matters=False)
