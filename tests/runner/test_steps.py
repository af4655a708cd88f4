"""No failure of one step keeps delivery from the next."""

import asyncio
import errno

from handbell.domain.ledger import Ledger
from handbell.domain.outcome import DISK_FULL, Ending, Outcome
from handbell.runner.deadlines import Deadlines
from handbell.runner.journal import Journal
from handbell.runner.services import Services
from handbell.runner.steps import DeliverySteps


async def failing(error):
    raise error


async def test_a_bug_a_full_disk_and_a_hang_each_become_a_failure_and_show_no_secret(job, log, secrets, logged, http):
    secret = "the-runs-own-secret-0123456789"
    secrets.add(secret)
    steps = DeliverySteps(Services(job, secrets, log, http, Deadlines(), Ledger(), Journal(job.folder)))
    await steps.attempt("Pushing", failing(KeyError(secret)), after_cancel=1)
    await steps.attempt("Writing", failing(OSError(errno.ENOSPC, "No space")), after_cancel=1)
    await steps.attempt("Posting", asyncio.Event().wait(), after_cancel=1, seconds=0)

    bug, full, late = steps.failures
    assert steps.verdict(Outcome(Ending.SUCCESS)).ending == bug.ending == Ending.BUG
    assert (full.remedy, late.cause) == (DISK_FULL.remedy, "Posting failed. It did not end in time.")
    assert "KeyError" in logged() and secret not in logged().removeprefix(f"::add-mask::{secret}")
