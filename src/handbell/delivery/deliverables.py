"""What delivery works with, and what it has achieved so far."""

from dataclasses import dataclass, field

from handbell.agent.transcript import Transcript
from handbell.auth.tokens import Token
from handbell.delivery.reply import Reply
from handbell.domain.plan import Plan
from handbell.domain.thread import Thread
from handbell.events.request import Request
from handbell.forge.protocol import Forge
from handbell.forge.write_gate import WriteGate
from handbell.work.unsaved import SavedWork, UnsavedWork


@dataclass(frozen=True)
class ReviewTarget:
    forge: Forge
    thread: Thread
    commit: str
    diff: str = ""  # its fingerprint, if the next run may be skipped by it


@dataclass(frozen=True)
class Deliverables:
    """What the stages have returned. A run that ends early lacks the later parts."""

    transcript: Transcript
    request: Request | None = None
    token: Token | None = None
    gate: WriteGate | None = None
    reply: Reply | None = None
    thread: Thread | None = None
    review: ReviewTarget | None = None
    plan: Plan | None = None
    work: UnsavedWork | None = None


@dataclass
class DeliveryStatus(SavedWork):
    """Filled in as git and the forge confirm each part. The comment, the summary and the outputs are made from it."""

    has_changes: bool = False  # that are not pushed; looked for only if a resolution or a warning depends on it
    branch_name: str = ""  # the output
    review_url: str = ""
    work_title: str = ""
    closes: list[str] = field(default_factory=list)  # other issues, by a keyword in a commit message
    evidence: str = ""  # what was checked, in a line or two
    pull_request_url: str = ""
    comment_url: str = ""
    has_commented: bool = False
    unposted: str = ""  # the answer, until a comment with it has been posted
    failure_output: str = ""  # the end of what a check printed, if it did not pass
    obstacles: str = ""  # Markdown: the commands and hosts that the agent was kept from
