"""What delivery works with."""

from dataclasses import dataclass

from handbell.agent.transcript import Transcript
from handbell.auth.tokens import Token
from handbell.delivery.reply import Reply
from handbell.domain.plan import Plan
from handbell.domain.thread import Thread
from handbell.events.request import Request
from handbell.forge.protocol import Forge
from handbell.forge.write_gate import WriteGate
from handbell.work.unsaved import UnsavedWork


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
