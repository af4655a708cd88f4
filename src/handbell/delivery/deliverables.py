"""What delivery works with, and what it has achieved so far."""

from dataclasses import dataclass, field
from functools import cached_property

from handbell.agent.transcript import Transcript
from handbell.auth.tokens import Token
from handbell.delivery.reply import Reply
from handbell.domain.ledger import Progress
from handbell.domain.outcome import Outcome
from handbell.domain.plan import Branch, Plan
from handbell.domain.thread import Thread
from handbell.events.request import Request
from handbell.forge.protocol import Forge
from handbell.forge.write_gate import WriteGate
from handbell.report.analysis import Analysis, analyse
from handbell.runner.services import Services
from handbell.runner.steps import DeliverySteps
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


@dataclass(kw_only=True)
class Delivery(SavedWork):
    """Filled in as git and the forge confirm each part. The comment, the summary and the outputs are made from it."""

    services: Services
    run: Deliverables
    agents_outcome: Outcome
    steps: DeliverySteps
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

    @property
    def outcome(self) -> Outcome:
        """The agent's, unless a step of the delivery has failed."""
        return self.steps.verdict(self.agents_outcome)

    @cached_property
    def analysis(self) -> Analysis:
        return analyse(self.run.transcript.messages, self.services.job.platform.lacks)

    @property
    def answer(self) -> str:
        """The final message is always there. The agent's last update comes before it, unless one holds the other."""
        progress, final = self.services.ledger.last(Progress), self.agents_outcome.answer
        if not progress or progress.body.strip() in final:
            return final
        is_within = not final.strip() or f"\n{final.strip()}\n" in f"\n{progress.body.strip()}\n"
        return progress.body if is_within else f"{progress.body}\n\n---\n\n{final}"

    @property
    def branch(self) -> Branch | None:
        return self.run.work.branch if self.run.work else None

    @property
    def has_pushed(self) -> bool:
        branch, delivered = self.branch, self.delivered
        return bool(branch and delivered and (delivered.last_pushed != branch.start or delivered.side_branches))

    @property
    def branch_to_continue(self) -> tuple[str, str]:
        """The branch of handbell's that holds the work, and the one that it is meant for."""
        branch, delivered = self.branch, self.delivered
        if branch and delivered and branch.is_own and delivered.on_branch and not delivered.closed_as:
            return branch.name, branch.base
        if branch and delivered and delivered.side_branches:
            return delivered.side_branches[0].name, branch.base if branch.is_own or delivered.closed_as else branch.name
        return "", ""
