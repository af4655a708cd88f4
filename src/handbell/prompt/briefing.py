"""The facts that a prompt is written from, and what follows from them about the commands that the agent may run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from handbell.checkout.survey import Survey
from handbell.claude.rules import Rule
from handbell.domain.checks import FailedJob
from handbell.domain.event import Event
from handbell.domain.inputs import Inputs
from handbell.domain.job import Job
from handbell.domain.plan import Branch, FileChange
from handbell.domain.policy import Effect, SandboxPolicy, ToolPolicy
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


@dataclass(frozen=True)
class AllowedCommands:
    tools: ToolPolicy

    @property
    def has_shell(self) -> bool:
        return self.tools.offers("Bash")

    @property
    def is_unrestricted(self) -> bool:
        needs_no_rule = self.tools.permission_mode in ("bypassPermissions", "auto")
        return needs_no_rule or any(rule.covers_tool("Bash") for rule in self._rules("allow", "inherited"))

    @property
    def named(self) -> list[str]:
        """The patterns of the allow rules, but for tag mode's own, which are for committing."""
        own = {entry.rule for entry in self.tools.rules if entry.source == "tag mode"}
        return _patterns([rule for rule in self._rules("allow", "inherited") if str(rule) not in own])

    @property
    def can_run_code(self) -> bool:
        return self.has_shell and (
            self.is_unrestricted or any(not each.startswith(("gh ", "git ")) for each in self.named)
        )

    @property
    def denied(self) -> list[str]:
        return _patterns(self._rules("deny", "ask"))

    def allow(self, command: str) -> bool:
        def is_covered(*effects: Effect) -> bool:
            return any(rule.covers_command(command) for rule in self._rules(*effects))

        is_allowed = self.is_unrestricted or is_covered("allow", "inherited")
        return self.has_shell and is_allowed and not is_covered("deny", "ask")

    def _rules(self, *effects: Effect) -> list[Rule]:
        return [rule for rule in map(Rule.parse, self.tools.rules_that(*effects)) if rule.tool == "Bash"]


def _patterns(rules: list[Rule]) -> list[str]:
    return [rule.scope.replace(":*", " *") for rule in rules if rule.scope]
