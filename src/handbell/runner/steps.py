"""Turns whatever goes wrong into an `Outcome`, so that every run reaches delivery."""

import errno
import traceback
from collections.abc import Awaitable, Iterator
from dataclasses import replace
from typing import TypeVar

from handbell.domain.errors import Problem
from handbell.domain.outcome import CANCELLED, DISK_FULL, Ending, Outcome, out_of_time
from handbell.runner.deadlines import OutOfTime
from handbell.runner.log import Log
from handbell.runner.services import Services

T = TypeVar("T")

STEP_SECONDS = 600

# Delivery's timetable, in seconds after a cancel. The runner kills the step at ten.
EARLY_COMMENT_AT = 1.0  # how long the comment waits for the work to be pushed
PUSH_BY = 6.5
REVOKE_FROM = 6.7
LOCAL_BY = 8.5
COMMENT_BY = 9.0
TIDY_BY = 9.3
_CUT_SHORT = "The cancel left no time for it."


def outcome_of_stop(error: Exception, services: Services) -> Outcome:
    """For whatever ends a stage early: a failure, the time limit or a cancel."""
    if services.deadlines.is_cancelled:
        return CANCELLED
    return out_of_time(error.minutes) if isinstance(error, OutOfTime) else outcome_of_error(error, services.log)


def outcome_of_error(error: Exception, log: Log) -> Outcome:
    if isinstance(error, Problem):
        return Outcome(Ending.PROBLEM, error.cause, error.remedy)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return DISK_FULL
    log.group("Traceback", "".join(traceback.format_exception(error)))
    cause = f"handbell has a bug: {type(error).__name__}: {error}"
    return Outcome(Ending.BUG, cause, "Please report it, with the traceback from the job's log.")


class DeliverySteps:
    """Runs delivery's steps, each of them even if another has failed, and keeps their failures."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self.failures: list[Outcome] = []

    def fail(self, error: Exception, what: str = "") -> None:
        failure = outcome_of_error(error, self._services.log)
        self.failures.append(replace(failure, cause=f"{what} failed. {failure.cause}") if what else failure)

    async def attempt(
        self,
        what: str,
        step: Awaitable[T],
        *,
        after_cancel: float,
        seconds: float | None = STEP_SECONDS,
        matters: bool = True,
    ) -> T | None:
        """A step that `matters` fails the job by failing. Any other only warns."""
        try:
            async with self._services.deadlines.limit(seconds, after_cancel=after_cancel):
                return await step
        except TimeoutError:
            failure = Outcome(
                Ending.PROBLEM, _CUT_SHORT if self._services.deadlines.is_cancelled else "It did not end in time."
            )
        except Exception as error:
            failure = outcome_of_error(error, self._services.log)
        failure = replace(failure, cause=f"{what} failed. {failure.cause}")
        if matters:
            self.failures.append(failure)
        else:
            self._services.log.warning(failure.message)
        return None

    def verdict(self, outcome: Outcome) -> Outcome:
        """A run succeeds only if its result arrived."""
        if not outcome.succeeded or not self.failures:
            return outcome
        first = self.failures[0]
        return replace(outcome, ending=first.ending, cause=first.cause, remedy=first.remedy)

    def messages(self, outcome: Outcome) -> Iterator[str]:
        """One for each distinct failure."""
        if not outcome.succeeded:
            yield outcome.message
        yield from (failure.message for failure in self.failures if not failure.cause.endswith(outcome.cause))
