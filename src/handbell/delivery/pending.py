"""The work that a run owes, as its journal keeps it for the case that the run is killed."""

from contextlib import suppress
from dataclasses import asdict, dataclass, fields
from typing import Any

from pydantic import TypeAdapter

from handbell.delivery.debts import OwedWork
from handbell.domain.event import Subject
from handbell.domain.ledger import CommitDenied, Edited, Entry, HookRefused, Ledger, Pushed
from handbell.domain.plan import Branch
from handbell.domain.thread import GHOST, Account
from handbell.runner.journal import Journal
from handbell.workspace.checkout import Checkout
from handbell.workspace.git import Git


@dataclass(frozen=True)
class _State:
    """A `Checkout` without its git. What earlier steps changed inside submodules is not kept."""

    repository: str
    head: str
    ref: str
    is_shallow: bool
    modified: frozenset[str]
    untracked: frozenset[str]
    tree: str
    everything: str
    time: float
    commits: frozenset[str]

    @classmethod
    def of(cls, checkout: Checkout) -> "_State":
        return cls(**{field.name: getattr(checkout, field.name) for field in fields(cls)})

    async def checkout(self, git: Git) -> Checkout:
        git_dir = git.root / await git("rev-parse", "--absolute-git-dir")
        return Checkout(git=git, git_dir=git_dir, submodules={}, **vars(self))


@dataclass(frozen=True, kw_only=True)
class Pending:
    root: str
    found: _State
    baseline: _State
    branch: Branch
    subject: Subject
    author: Account | None
    is_foreign: bool
    may_commit: bool
    entries: list[Pushed | HookRefused | CommitDenied | Edited]


def keep_in_journal(owed: OwedWork, author: Account | None, ledger: Ledger, journal: Journal) -> None:
    """From now on, with those of the ledger's entries that decide what is pushed."""
    if not (owed.branch and owed.subject):
        return
    subject = Subject(number=owed.subject.number, is_pull=owed.subject.is_pull, title="", body="", author=GHOST)
    pending = Pending(
        root=str(owed.clone.checkout.root),
        found=_State.of(owed.clone.checkout),
        baseline=_State.of(owed.worktree.baseline),
        branch=owed.branch,
        subject=subject,
        author=author,
        is_foreign=owed.clone.is_foreign,
        may_commit=owed.may_commit,
        entries=[],
    )

    def record(entry: Entry) -> None:
        if isinstance(entry, Pushed | HookRefused | CommitDenied) or (isinstance(entry, Edited) and entry.created):
            pending.entries.append(entry)
            with suppress(OSError):  # a full disk must not fail the push that is being recorded
                journal.note_work(asdict(pending))

    journal.note_work(asdict(pending))
    ledger.listeners.append(record)


def read_pending(note: Any) -> Pending:
    return TypeAdapter(Pending).validate_python(note)
