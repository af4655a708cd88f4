"""The facts that a prompt is written from: the commands that the agent may run, and what it sees of the repository."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path

from handbell.checkout.survey import Survey
from handbell.claude.instructions import is_instructions
from handbell.domain.checks import FailedJob
from handbell.domain.inputs import Inputs
from handbell.domain.job import Job
from handbell.domain.plan import Branch, FileChange
from handbell.domain.policy import Effect, SandboxPolicy, ToolPolicy
from handbell.domain.rules import Rule
from handbell.domain.thread import Event, PullRequest
from handbell.policy.writes import protected_by
from handbell.prompt.discussion import Discussion
from handbell.text.sanitise import sanitise_line, strip_invisible
from handbell.trusted.revision import Trusted

CHARACTER_LIMIT = 20_000
LISTING_LIMIT = 1_200  # characters
LINE_LIMIT = 300
NAMES_IN_FOLDER = 25
_ANCHOR = re.compile(r"^(~?/+|(\.\.?/)+)")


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
    tools: ToolPolicy = field(default_factory=ToolPolicy)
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
        return _patterns([rule for rule in self._rules("allow", "inherited") if rule not in own])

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
        return [rule for rule in self.tools.rules_that(*effects) if rule.tool == "Bash"]


def _patterns(rules: list[Rule]) -> list[str]:
    return [rule.scope.replace(":*", " *") for rule in rules if rule.scope]


def shown_diff(diff: Mapping[str, str], trusted: Trusted, tools: ToolPolicy) -> dict[str, str]:
    """Without the files that the agent may not read, and those that are written to instruct it."""
    is_denied = _denied_to_read(trusted, tools)
    configuration = {*trusted.differences, *(each.path for each in trusted.instructions.supplied)}
    shown = {
        path: _visible(hunks)
        for path, hunks in diff.items()
        if not (is_instructions(path) or path in configuration or is_denied(path))
    }
    return shown if sum(map(len, shown.values())) <= CHARACTER_LIMIT else {}


def listing(paths: Iterable[str], trusted: Trusted, tools: ToolPolicy) -> list[str]:
    """A line for each folder, from the top down while there is room. Hidden folders come last."""
    is_denied, folders = _denied_to_read(trusted, tools), defaultdict[str, list[str]](list)
    for path in paths:
        folder, slash, name = path.rpartition("/")
        folders[folder + slash].append(name)
    lines: list[str] = []
    left_out: dict[str, None] = {}
    for folder in sorted(folders, key=lambda folder: (folder.startswith("."), folder.count("/"))):
        names = [name for name in folders[folder][:NAMES_IN_FOLDER] if not is_denied(folder + name)]
        if not names:
            continue
        line = _line(f"{folder or './'}:", names, len(folders[folder]))
        if sum(map(len, lines)) + len(line) <= LISTING_LIMIT:
            lines.append(line)
        else:
            left_out[folder.partition("/")[0] + "/"] = None
    return [*lines, _line("Not all is listed of", list(left_out), len(left_out))] if left_out else lines


def _line(heading: str, names: list[str], total: int) -> str:
    """With as many names as fit, so that one folder cannot take the room of all."""
    fitting = sum(length <= LINE_LIMIT for length in accumulate(len(name) + 1 for name in names))
    return sanitise_line(" ".join([heading, *names[:fitting], f"[{total - fitting} more]" if total > fitting else ""]))


def _denied_to_read(trusted: Trusted, tools: ToolPolicy) -> Callable[[str], bool]:
    denials = [rule for rule in tools.rules_that("deny", "ask") if rule.tool == "Read"]
    # A rule is taken to match at any depth, whatever it is anchored to: too little is shown, never too much.
    matches = protected_by("\n".join(f"**/{_ANCHOR.sub('', rule.scope or '*') or '*'}" for rule in denials))
    return lambda path: matches((trusted.root / path).as_posix())


def _visible(hunks: str) -> str:
    """Invisible characters can carry orders for a model, and can also be the very fault that a review is to find."""
    lines = hunks.replace("\r\n", "\n").removesuffix("\n").split("\n")
    return "\n".join(
        line if (clean := strip_invisible(line)) == line else f"{clean} [invisible characters left out]"
        for line in lines
    )
