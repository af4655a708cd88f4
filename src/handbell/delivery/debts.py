"""What delivery owes. The stage that creates a debt registers it here, and delivery settles those that it finds."""

from contextlib import AsyncExitStack, ExitStack
from dataclasses import dataclass, field

from handbell.agent.transcript import Transcript
from handbell.auth.tokens import Token
from handbell.delivery.reply import Reply
from handbell.delivery.routing import PullWatch
from handbell.domain.event import Subject
from handbell.domain.inputs import Inputs
from handbell.domain.plan import Branch
from handbell.domain.sandbox import SandboxPolicy
from handbell.domain.thread import Thread
from handbell.forge.protocol import Forge
from handbell.forge.write_gate import WriteGate
from handbell.mode import Mode
from handbell.sandbox.processes import Processes
from handbell.workspace.clone import Clone
from handbell.workspace.worktree import Worktree


@dataclass(frozen=True)
class OwedReport:
    mode: Mode
    inputs: Inputs
    can_comment: bool


@dataclass(frozen=True)
class OwedComment:
    reply: Reply
    subject: Subject
    mode: Mode
    inputs: Inputs
    is_required: bool  # the job fails if it cannot be posted
    thread: Thread | None = None  # with the summaries that it outdates


@dataclass(frozen=True)
class OwedReview:
    forge: Forge
    thread: Thread
    commit: str
    diff: str = ""  # its fingerprint, if the next run may be skipped by it


@dataclass(frozen=True, kw_only=True)
class OwedWork:
    clone: Clone
    gate: WriteGate
    worktree: Worktree
    start: str
    branch: Branch | None  # without one, the work stays in the checkout
    subject: Subject | None
    mode: Mode
    inputs: Inputs
    may_commit: bool
    pull_watch: PullWatch = field(default_factory=PullWatch)


@dataclass(frozen=True)
class OwedEvidence:
    has_verify: bool
    sandbox: SandboxPolicy
    may_get_shell: bool  # some runs of this workflow get the sandbox's shell, which an allow list would end


@dataclass
class Debts:
    transcript: Transcript
    report: OwedReport | None = None
    comment: OwedComment | None = None
    review: OwedReview | None = None
    work: OwedWork | None = None
    evidence: OwedEvidence | None = None
    processes: Processes | None = None  # to end, before anything is read from the checkout
    gate: WriteGate | None = None  # to tell that what is pushed from then on is handbell's
    worktree: Worktree | None = None  # to put back, once the work is safe
    token: Token | None = None  # to revoke
    spare_space: ExitStack = field(default_factory=ExitStack)  # to free, before anything is written
    cleanup: AsyncExitStack = field(default_factory=AsyncExitStack)  # closed last
