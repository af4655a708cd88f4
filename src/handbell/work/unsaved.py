"""What saving the agent's work starts from, and what it has achieved so far."""

import asyncio
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from handbell.checkout.clone import Clone
from handbell.domain.errors import Problem
from handbell.domain.ledger import Entry, Ledger, Pushed
from handbell.domain.plan import Branch
from handbell.domain.thread import PullRequest
from handbell.domain.unpushed import LeftOut, Patch
from handbell.events.request import Request
from handbell.forge.protocol import Forge
from handbell.forge.write_gate import WriteGate
from handbell.policy.writes import HEADS
from handbell.work.worktree import Worktree


@dataclass(frozen=True, kw_only=True)
class UnsavedWork:
    clone: Clone
    gate: WriteGate
    worktree: Worktree
    start: str
    branch: Branch | None  # without one, the work stays in the checkout
    request: Request
    may_commit: bool
    pull_lookups: Sequence[Awaitable[PullRequest]] = ()  # from `watch_pull`

    @property
    def known(self) -> list[str]:
        """What needs no saving, as words for `git rev-list`."""
        return ["--remotes", self.start, *(self.clone.committer.published if self.clone.committer else ())]


def watch_pull(
    forge: Forge, gate: WriteGate, number: int, branch: Branch, ledger: Ledger
) -> list[Awaitable[PullRequest]]:
    """Asks whether the pull request is open each time that the agent pushes to it, so that delivery need not wait."""
    lookups: list[Awaitable[PullRequest]] = []

    def look(entry: Entry) -> None:
        if isinstance(entry, Pushed) and entry.ref == HEADS + branch.name and gate.pusher == "agent":
            lookups.append(asyncio.create_task(forge.pull_request(number)))

    if not branch.is_own:
        ledger.listeners.append(look)
    return lookups


@dataclass
class Work:
    branch_tip: str = ""  # of the working branch
    head: str = ""  # the same, unless the agent ended on another branch
    head_with_edits: str = ""  # `head`, or handbell's commit on top of it with what was uncommitted
    others: list[str] = field(default_factory=list)  # other branches, and handbell's commits of stashes and work trees
    own_commits: set[str] = field(default_factory=set)  # those that handbell made
    left_out: list[LeftOut] = field(default_factory=list)
    ignored: tuple[str, ...] = ()  # files that the agent made and git ignores
    failure: Exception | None = None  # why some of what was uncommitted is missing

    @property
    def is_elsewhere(self) -> bool:
        return self.head != self.branch_tip


@dataclass(frozen=True)
class SideBranch:
    name: str
    kind: Literal["unfinished", "uncommitted", "commits", "other"]


@dataclass
class Delivered:
    work: Work
    last_pushed: str  # the newest commit of the working branch that needs no more saving
    unsaved: list[str]  # the newest commit of each line of work that no branch on the forge holds
    on_branch: bool  # the working branch holds work of this run or of an earlier one
    conflicts: list[str]  # files with conflict markers
    closed_as: Literal["", "merged", "closed"] = ""  # the branch's pull request, during the run
    was_rebased: bool = False
    side_branches: list[SideBranch] = field(default_factory=list)
    refusals: list[Problem] = field(default_factory=list)

    @property
    def has_own_commit(self) -> bool:
        """Whether a branch got a commit that handbell made."""
        return self.work.head_with_edits != self.work.head and self.work.head_with_edits not in self.unsaved


@dataclass
class SavedWork:
    """Filled in as git and the forge confirm each part, so that it is true whenever time runs out."""

    delivered: Delivered | None = None
    patches: list[Patch] = field(default_factory=list)  # the work that is on no branch; in a dry run, all of it
    left_out: list[LeftOut] = field(default_factory=list)
    only_in_checkout: bool = False  # neither a branch nor a patch holds the work
    notes: list[str] = field(default_factory=list)
