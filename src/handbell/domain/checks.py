"""A commit's CI results."""

from dataclasses import dataclass

FAILED = frozenset({"failure", "timed_out", "cancelled", "startup_failure"})


@dataclass(frozen=True, kw_only=True)
class Step:
    name: str
    number: int
    conclusion: str | None
    started_at: str = ""  # in UTC and to the second, as a log's lines begin
    completed_at: str = ""


@dataclass(frozen=True, kw_only=True)
class Check:
    """A workflow run, one of its jobs, or another service's verdict. A pull request's author may choose its texts."""

    name: str
    status: str  # `completed`, or how far it is
    conclusion: str | None  # None until it is completed
    url: str | None
    id: int | None = None
    created_at: str | None = None
    event: str = ""  # that started a run
    description: str = ""
    steps: tuple[Step, ...] = ()


@dataclass(frozen=True, kw_only=True)
class FailedJob:
    """Its texts are redacted and sanitised."""

    id: int
    name: str  # with its workflow's
    step: str  # the first that failed
    log: str  # the end of that step's
    others: tuple[str, ...] = ()  # the name and id of each other job of the run that failed
