"""The facts that a prompt is written from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from handbell.checkout.survey import Survey
from handbell.domain.checks import FailedJob
from handbell.domain.event import Event
from handbell.domain.inputs import Inputs
from handbell.domain.job import Job
from handbell.domain.plan import Branch, FileChange
from handbell.domain.policy import ToolPolicy
from handbell.domain.sandbox import SandboxPolicy
from handbell.domain.thread import PullRequest
from handbell.prompt.discussion import Discussion


@dataclass(frozen=True, kw_only=True)
class EarlierReview:
    commit: str  # empty when only other jobs have reviewed
    changes: tuple[FileChange, ...] | None  # since then; None when that commit is gone
    findings: frozenset[int]  # ids of the comments that opened handbell's own threads


@dataclass(frozen=True, kw_only=True)
class Briefing:
    job: Job
    inputs: Inputs
    event: Event
    tools: ToolPolicy
    nonce: str  # ends every tag of the prompt, so that no text in it can close or forge a section
    discussion: Discussion | None = None
    state: str = "open"
    pull: PullRequest | None = None
    changes: tuple[FileChange, ...] | None = None  # None when git could not tell
    earlier_review: EarlierReview | None = None
    branch: Branch | None = None
    diff: Mapping[str, str] = field(default_factory=dict)  # the hunks of each file that is shown
    listing: Sequence[str] = ()
    survey: Survey = field(default_factory=Survey)
    failed_jobs: Sequence[FailedJob] = ()
    pull_template: str = ""
    has_leftovers: bool = False  # earlier steps left changes in the checkout
    may_force: bool = False
    sandbox: SandboxPolicy = field(default_factory=SandboxPolicy)
    images: Mapping[str, Path] = field(default_factory=dict)
