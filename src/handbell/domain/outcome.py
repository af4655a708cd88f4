"""How a run ended, and the action's outputs, from which action.yml and the reference are generated."""

from dataclasses import dataclass, field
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


def _output(description: str, *, base: bool = False) -> str:
    return field(default="", metadata={"description": description, "base": base})


@dataclass(frozen=True, kw_only=True)
class Outputs:
    conclusion: str = _output("`success`, `failure` or `skipped`.", base=True)
    skip_reason: str = _output("Why nothing ran: `no_trigger`, `handed_over`, `unchanged` or `workflow_validation`.")
    result: str = _output("The agent's final message.", base=True)
    structured_output: str = _output("The result of `--json-schema`, as compact JSON.", base=True)
    execution_file: str = _output("The path of the transcript, a JSON array.", base=True)
    session_id: str = _output("The session, for `--resume` in a later step.", base=True)
    branch_name: str = _output("The branch of handbell's that holds the work, if GitHub has it.")
    pull_request_url: str = _output(
        "The pull request that the agent opened, or `create_pull_request` opened or updated."
    )
    verified: str = _output("Whether `verify` passed on the work: `true`, `false`, or empty if nothing was checked.")
    findings: str = _output(
        "How many findings stand: the run's own, and the job's earlier ones that are not resolved or dismissed and "
        "whose line is unchanged. With `skip_reason: unchanged`, the last run's number."
    )
    comment_url: str = _output("The comment that holds the answer.")
    num_turns: str = _output("How many turns the agent took.", base=True)
    cost_usd: str = _output("What the run cost, as Claude Code estimates it.", base=True)
    github_token: str = _output("The token used. An app's token is revoked before later steps start.")


@dataclass(frozen=True)
class Result:
    outputs: Outputs
    summary: str = ""
