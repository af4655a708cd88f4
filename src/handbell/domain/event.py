"""The event that started the job, as its payload has it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from handbell.domain.thread import Account, Post, PullRequest


@dataclass(frozen=True, kw_only=True)
class Subject:
    """The issue or pull request at the moment of the event."""

    number: int
    is_pull: bool
    title: str
    body: str
    author: Account
    labels: tuple[str, ...] = ()
    pull: PullRequest | None = None  # a comment's payload lacks it
    is_withheld: bool = False  # the title and body are left out, since they changed after that moment

    @property
    def noun(self) -> str:
        return "pull request" if self.is_pull else "issue"


@dataclass(frozen=True, kw_only=True)
class DiffPosition:
    """Where in the diff an inline comment sits."""

    path: str
    line: int | None
    hunk: str
    thread_start: int  # id of the thread's first comment, which replies must name


@dataclass(frozen=True, kw_only=True)
class UpstreamRun:
    """The run whose end caused a `workflow_run` event."""

    actor: Account
    head_sha: str
    head_repository: str


@dataclass(frozen=True, kw_only=True)
class Event:
    name: str
    action: str = ""
    actor: Account
    actor_is_member: bool = False  # a hint from the payload; never a reason to admit
    at: datetime | None = None
    default_branch: str = ""
    subject: Subject | None = None
    is_by_number: bool = False  # the subject is the one that `issue_number` names, and not the payload's
    post: Post | None = None
    position: DiffPosition | None = None
    added_labels: tuple[str, ...] = ()
    assignee: str = ""
    before_edit: Mapping[str, str] = field(default_factory=dict)  # the former `title` or `body`
    upstream: UpstreamRun | None = None

    @property
    def is_routine(self) -> bool:
        """Whether a push or the clock caused it, and not a person's request on this thread."""
        return self.action == "synchronize" or self.name in ("push", "schedule", "workflow_run")
