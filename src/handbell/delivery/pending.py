"""What a run has yet to deliver, as its journal keeps it for the case that the run is killed."""

from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

from pydantic import TypeAdapter

from handbell.checkout.state import CheckoutState
from handbell.delivery.deliverables import ReviewTarget
from handbell.domain.ledger import CommitDenied, Edited, Entry, Finding, HookRefused, Ledger, Published, Pushed, Verdict
from handbell.domain.plan import Branch
from handbell.domain.thread import Account
from handbell.runner.journal import Journal
from handbell.work.unsaved import UnsavedWork


@dataclass(frozen=True)
class PendingCheckout:
    """Noted by `Worktree`, before it changes anything."""

    root: str
    found: CheckoutState
    branch: Branch | None


@dataclass(frozen=True, kw_only=True)
class PendingWork:
    baseline: CheckoutState
    number: int
    is_pull: bool
    author: Account | None
    is_foreign: bool
    may_commit: bool
    entries: list[Pushed | HookRefused | CommitDenied | Edited]


@dataclass(frozen=True)
class PendingReview:
    number: int
    commit: str
    findings: list[Finding]
    verdict: Verdict | None


@dataclass(frozen=True)
class Pending:
    checkout: PendingCheckout | None = None
    work: PendingWork | None = None
    review: PendingReview | None = None


def keep_in_journal(work: UnsavedWork, author: Account | None, ledger: Ledger, journal: Journal) -> None:
    """From now on, with those of the ledger's entries that decide what is pushed."""
    if not (work.branch and work.request.subject):
        return
    pending = PendingWork(
        baseline=work.worktree.baseline.for_journal(),
        number=work.request.subject.number,
        is_pull=work.request.subject.is_pull,
        author=author,
        is_foreign=work.clone.is_foreign,
        may_commit=work.may_commit,
        entries=[],
    )

    def record(entry: Entry) -> None:
        if isinstance(entry, Pushed | HookRefused | CommitDenied) or (isinstance(entry, Edited) and entry.created):
            pending.entries.append(entry)
            with suppress(OSError):  # a full disk must not fail the push that is being recorded
                journal.note("work", asdict(pending))

    journal.note("work", asdict(pending))
    ledger.listeners.append(record)


def keep_review_in_journal(target: ReviewTarget, ledger: Ledger, journal: Journal) -> None:
    """The findings and the verdict that are held for the review, until it is posted."""

    def record(entry: Entry) -> None:
        with suppress(OSError):
            if isinstance(entry, Finding | Verdict):
                held = [finding for finding in ledger.all(Finding) if not finding.is_posted]
                pending = PendingReview(target.thread.number, target.commit, held, ledger.last(Verdict))
                journal.note("review", asdict(pending))
            elif isinstance(entry, Published) and replace(entry, url="") == Published("a review", ""):
                journal.note("review", None)

    ledger.listeners.append(record)


def read_pending(journal: Any) -> Pending:
    return TypeAdapter(Pending).validate_python(journal)
