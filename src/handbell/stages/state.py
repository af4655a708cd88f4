"""A run's services, and what its stages have reached so far, which is what delivery has to settle."""

from __future__ import annotations

import asyncio
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import httpx2

from handbell.agent.transcript import FILE_NAME, Transcript
from handbell.auth.model import ModelAccess
from handbell.auth.tokens import Token
from handbell.claude.args import ClaudeArgs
from handbell.delivery.reply import Reply
from handbell.domain.event import Event
from handbell.domain.inputs import Inputs
from handbell.domain.job import Job
from handbell.domain.ledger import Ledger
from handbell.domain.plan import Plan
from handbell.domain.thread import Thread
from handbell.forge.github.client import GitHub
from handbell.modes.mode import Mode
from handbell.runner.deadlines import Deadlines
from handbell.runner.journal import Journal
from handbell.runner.log import Log
from handbell.sandbox.processes import Processes

if TYPE_CHECKING:  # loaded while the first requests are in flight
    from handbell.stages.gather import Facts
    from handbell.workspace.worktree import Worktree


@dataclass(frozen=True, kw_only=True)
class Request:
    """An event that is for us, from someone who may ask."""

    inputs: Inputs
    args: ClaudeArgs
    event: Event
    mode: Mode
    model: ModelAccess
    claude: Path
    directory: Path  # where the agent starts
    root: Path | None  # of the checkout, if there is one
    is_base_action: bool = False
    untrusted_actor: bool = False
    github: GitHub | None = None
    thread: asyncio.Task[Thread] | None = None  # on its way
    reply: Reply | None = None


@dataclass
class Run:
    job: Job
    log: Log
    http: httpx2.AsyncClient
    deadlines: Deadlines
    ledger: Ledger = field(default_factory=Ledger)
    processes: Processes = field(default_factory=lambda: Processes({}))
    resources: AsyncExitStack = field(default_factory=AsyncExitStack)  # closed once the work is safe

    token: Token | None = None
    request: Request | None = None
    facts: Facts | None = None
    plan: Plan | None = None
    arrangement: Worktree | None = None

    def __post_init__(self) -> None:
        self.journal = Journal(self.job.folder)
        self.transcript = Transcript(self.job.temp / FILE_NAME, self.log)
