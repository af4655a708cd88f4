"""How a run ended."""

from dataclasses import dataclass
from enum import StrEnum

from handbell.domain.errors import sentences


class Ending(StrEnum):
    SUCCESS = "success"
    TURN_LIMIT = "turn limit"
    BUDGET_LIMIT = "budget limit"
    TIME_LIMIT = "time limit"
    CANCELLED = "cancelled"
    STOPPED = "stopped"  # by a person's comment
    UNVERIFIED = "verify failed"
    KILLED = "killed"
    PROVIDER_ERROR = "provider error"
    CRASH = "crash"  # of Claude Code
    PROBLEM = "problem"  # something that the workflow's owner can put right
    BUG = "bug"  # of handbell's


@dataclass(frozen=True)
class Outcome:
    ending: Ending
    cause: str = ""
    remedy: str = ""
    answer: str = ""  # the agent's final message
    structured_output: str = ""  # compact JSON
    failed_before: bool = False  # `verify` failed, and does so without the change too

    @property
    def succeeded(self) -> bool:
        return self.ending is Ending.SUCCESS

    @property
    def is_work_finished(self) -> bool:
        """Whether the work goes to the working branch. A failure that is older than the work does not divert it."""
        return self.succeeded or self.failed_before

    @property
    def gets_wrap_up(self) -> bool:
        """Whether the agent is given one more response, to say where it stands."""
        return self.ending in (Ending.TURN_LIMIT, Ending.TIME_LIMIT)

    @property
    def message(self) -> str:
        return sentences(self.cause, self.remedy)


CANCELLED = Outcome(Ending.CANCELLED, "The job was cancelled.", "Ask again, or run the job again, to go on.")
DISK_FULL = Outcome(
    Ending.PROBLEM, "The runner's disk is full.", "Free some space in an earlier step, or use a larger runner."
)


def stopped(login: str) -> Outcome:
    return Outcome(Ending.STOPPED, f"{login} stopped the run.", "Ask again to go on.")


def out_of_time(minutes: float | None) -> Outcome:
    cause = f"The run reached its time limit of {minutes:g} minutes."
    return Outcome(Ending.TIME_LIMIT, cause, "Ask the agent to go on, or raise `timeout_minutes`.")
