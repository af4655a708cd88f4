"""What happened during a run. Tools and the write gate append; delivery reads."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeVar

from handbell.domain.thread import ReviewThread, Side
from handbell.domain.write import Author

Source = Literal["verify", "agent"]
VerdictName = Literal["comment", "request_changes", "approve"]


class Entry:
    """Anything that the ledger can hold."""


@dataclass(frozen=True)
class ScriptResult:
    code: int | None  # None if a time limit or a cancel ended it
    output: str  # its end, redacted
    restored: tuple[str, ...] = ()  # files that it changed, and that were put back
    lost: tuple[str, ...] = ()  # files that it changed, and of which there was no copy

    @property
    def passed(self) -> bool:
        return self.code == 0


@dataclass(frozen=True)
class Checked(Entry):
    source: Source
    script: str
    result: ScriptResult
    tree: str = ""  # the work that it ran on, if there is a checkout
    without_change: ScriptResult | None = None
    is_final: bool = False  # the agent had stopped, and `tree` was what would be delivered


@dataclass(frozen=True)
class Progress(Entry):
    """The agent's text for the tracking comment."""

    body: str


@dataclass(frozen=True)
class Edited(Entry):
    """A file that the agent wrote with its editing tools."""

    path: Path
    digest: str  # of its content after the edit, so that the file is recognised if it is moved
    created: bool


@dataclass(frozen=True)
class HookRefused(Entry):
    """What the agent tried to commit when the repository's pre-commit hook failed."""

    files: frozenset[tuple[str, str | None]]  # each path, with its blob unless it was deleted


@dataclass(frozen=True)
class Pushed(Entry):
    """GitHub confirmed that a ref moved."""

    repository: str
    ref: str
    sha: str
    replaced: str = ""  # the commit to go back to, if a pull request's branch was forced


@dataclass(frozen=True)
class Published(Entry):
    """The agent put words where people will read them: a comment, review, issue or pull request."""

    what: str
    url: str = ""
    opens_pull: bool = False


@dataclass(frozen=True)
class Refused(Entry):
    """A write that the forge or the write gate turned down."""

    what: str
    reason: str
    publishes: bool = False  # it would have been `Published`
    author: Author = "agent"
    paths: Mapping[str, str] = field(default_factory=dict, hash=False)  # each refused path, with the reason


@dataclass(frozen=True)
class HostRefused(Entry):
    """A host that the sandbox kept the agent from, as it would stand in `allowed_hosts`."""

    host: str


@dataclass(frozen=True)
class Withheld(Entry):
    """A write that did not reach the forge, and that the summary shows instead."""

    what: str
    text: str = ""
    by_gate: bool = True  # and not because the forge failed


@dataclass(frozen=True, kw_only=True)
class Finding(Entry):
    """A remark on the code, held for the run's one review unless it `is_posted` by itself."""

    path: str
    body: str
    line: int
    start_line: int | None = None
    side: Side = "RIGHT"
    in_diff: bool = True
    fingerprint: str = ""
    line_fingerprint: str = ""
    is_posted: bool = False

    @property
    def ends(self) -> list[int]:
        """The one line, or the first and the last."""
        return sorted({self.start_line or self.line, self.line})

    @property
    def place(self) -> str:
        return f"{self.path}:{'-'.join(map(str, self.ends))}{' (old text)' if self.side == 'LEFT' else ''}"


@dataclass(frozen=True)
class EarlierFinding(Entry):
    """A finding of this job's earlier runs. It is not posted again, so it is counted for as long as it applies."""

    thread_id: str
    stands: bool


@dataclass(frozen=True)
class Resolution(Entry):
    """A thread that delivery is to resolve, if the run's changes reach the pull request."""

    thread: ReviewThread


@dataclass(frozen=True)
class Verdict(Entry):
    name: VerdictName
    summary: str


@dataclass(frozen=True)
class CommitDenied(Entry):
    """Claude Code forbids the agent to commit or push, so handbell does neither."""

    reason: str


E = TypeVar("E", bound=Entry)


class Ledger:
    def __init__(self) -> None:
        self._entries: list[Entry] = []
        self.listeners: list[Callable[[Entry], None]] = []

    def add(self, entry: Entry) -> None:
        self._entries.append(entry)
        for listener in self.listeners:
            listener(entry)

    def all(self, kind: type[E]) -> list[E]:
        return [entry for entry in self._entries if isinstance(entry, kind)]

    def last(self, kind: type[E]) -> E | None:
        return next((entry for entry in reversed(self._entries) if isinstance(entry, kind)), None)

    @property
    def gate_withheld(self) -> bool:
        return any(write.by_gate for write in self.all(Withheld))

    @property
    def has_pushed_every_edit(self) -> bool:
        """Whether a push came after the last use of an editing tool."""
        return next((isinstance(e, Pushed) for e in reversed(self._entries) if isinstance(e, Edited | Pushed)), False)

    def count_findings(self) -> int:
        earlier = {entry.thread_id: entry.stands for entry in self.all(EarlierFinding)}
        return len(self.all(Finding)) + sum(earlier.values())

    def replaced_on(self, branch: str) -> str:
        """Where a pull request's branch was before this run first forced it, or nothing if it never did."""
        return next((p.replaced for p in self.all(Pushed) if p.replaced and p.ref == f"refs/heads/{branch}"), "")

    def pushed_to(self, branch: str) -> str | None:
        """The commit of the last push to a branch, if there was one."""
        return next((push.sha for push in reversed(self.all(Pushed)) if push.ref == f"refs/heads/{branch}"), None)
