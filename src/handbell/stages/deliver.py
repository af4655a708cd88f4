"""Deliver: the one way out of a run, however it ended. Each part is tried whatever became of the others."""

import asyncio
from dataclasses import replace

from handbell.delivery.debts import Debts
from handbell.delivery.publication import Publication
from handbell.delivery.receipt import Receipt
from handbell.delivery.steps import REVOKE_FROM, TIDY_BY, Steps
from handbell.delivery.summary import summarise
from handbell.domain.outcome import Outcome
from handbell.domain.outputs import Result
from handbell.runner.services import Services


async def deliver(services: Services, debts: Debts, outcome: Outcome) -> Result:
    steps, receipt = Steps(services), Receipt()
    outcome = replace(outcome, answer=outcome.answer or debts.transcript.answer)
    if debts.processes:
        await debts.processes.end_all()
    if debts.gate:
        debts.gate.pusher = "handbell"

    async def publish() -> None:
        if not debts.transcript.messages:
            debts.transcript.discard_earlier()
        await Publication(services, debts, outcome, steps, receipt).publish()

    async def revoke() -> None:
        await services.deadlines.wait(publishing, after_cancel=REVOKE_FROM)
        if debts.token:
            await steps.attempt("Revoking the token", debts.token.revoke(), after_cancel=TIDY_BY, matters=False)

    async def clean_up() -> None:
        await steps.attempt("Delivery", publishing, after_cancel=TIDY_BY, seconds=None)  # each part has its limit
        await steps.attempt("Putting back the credentials", debts.cleanup.aclose(), after_cancel=TIDY_BY, matters=False)

    publishing = asyncio.create_task(publish())
    await asyncio.gather(revoke(), clean_up())
    verdict = steps.verdict(outcome)
    for text in dict.fromkeys(steps.messages(verdict)):
        services.log.error(text)
    return summarise(services, debts, verdict, receipt)
