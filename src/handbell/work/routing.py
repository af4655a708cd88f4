"""Where the agent's commits go: to the working branch, or to a side branch. What gets to neither becomes a patch."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from handbell.domain.errors import Problem
from handbell.domain.event import Subject
from handbell.domain.ledger import Entry, Ledger, Pushed
from handbell.domain.plan import Branch
from handbell.domain.thread import PullRequest
from handbell.forge.errors import ForgeError
from handbell.forge.protocol import Forge
from handbell.policy.refs import HEADS
from handbell.work.collector import Work
from handbell.work.push import Deleted, Pusher, Rewritten

Kind = Literal["unfinished", "uncommitted", "commits", "other"]


@dataclass(frozen=True, kw_only=True)
class RoutingFacts:
    branch: Branch
    number: int  # of the issue or pull request
    finished: bool
    asked: bool  # by a person, and not only by the workflow's prompt

    @property
    def pushes_unfinished_work(self) -> bool:
        """Whether uncommitted and unfinished work goes to a branch. That of a review nobody asked for does not."""
        return self.asked or (self.branch.is_own and not self.branch.stands_in_for_fork)


@dataclass(frozen=True)
class SideBranch:
    name: str
    kind: Kind


@dataclass
class Delivered:
    """Filled in as the forge confirms each step, so that it is true whenever time runs out."""

    work: Work
    last_pushed: str  # the newest commit of the working branch that needs no more saving
    unsaved: list[str]  # the newest commit of each line of work that no branch on the forge holds
    on_branch: bool = False  # the working branch holds work of this run or of an earlier one
    conflicts: list[str] = field(default_factory=list)  # files with conflict markers
    closed_as: Literal["", "merged", "closed"] = ""  # the branch's pull request, during the run
    was_rebased: bool = False
    side_branches: list[SideBranch] = field(default_factory=list)
    refusals: list[Problem] = field(default_factory=list)

    @property
    def has_own_commit(self) -> bool:
        """Whether a branch got a commit that handbell made."""
        return self.work.head_with_edits != self.work.head and self.work.head_with_edits not in self.unsaved


@dataclass
class PullWatch:
    """Asks whether the pull request is open as soon as the agent has pushed to it, so that delivery need not wait."""

    after_last_push: asyncio.Task[PullRequest] | None = None
    is_over: bool = False  # the pushes are handbell's own by now


def watch_pull(forge: Forge, subject: Subject | None, branch: Branch | None, ledger: Ledger) -> PullWatch:
    watch = PullWatch()

    def look(entry: Entry) -> None:
        is_pull_branch = branch and not branch.is_own and isinstance(entry, Pushed) and entry.ref == HEADS + branch.name
        if subject and is_pull_branch and not watch.is_over:
            watch.after_last_push = asyncio.create_task(forge.pull_request(subject.number))

    ledger.listeners.append(look)
    return watch


@dataclass(frozen=True)
class Router:
    delivered: Delivered
    facts: RoutingFacts
    pusher: Pusher
    last_seen_tip: str  # where the working branch was last seen, or nothing if the forge lacks it
    pull_watch: PullWatch

    async def deliver(self) -> None:
        delivered = self.delivered
        tip = await self._check_branch()
        try:
            if not delivered.closed_as:
                await self._to_working_branch()
            if self.facts.pushes_unfinished_work or delivered.refusals or delivered.closed_as:
                for commit in list(delivered.unsaved):
                    await self._to_side_branch(commit, tip)
        except Rewritten as refusal:
            delivered.refusals.append(refusal)

    async def _check_branch(self) -> str:
        """Notes a pull request that has ended. Returns the working branch's tip, or nothing if git has to be asked."""
        branch, forge = self.facts.branch, self.pusher.clone.forge
        with suppress(ForgeError):  # the push then compares the branch by itself
            if not branch.is_own:
                self.pull_watch.is_over = True
                seen = None if self.delivered.unsaved else self.pull_watch.after_last_push
                pull = await (seen or forge.pull_request(self.facts.number))
                if not pull.is_open:
                    self.delivered.closed_as = "merged" if pull.is_merged else "closed"
                return pull.head_sha
            if branch.tip and self.delivered.unsaved and await forge.was_merged(branch.name):
                self.delivered.closed_as = "merged"
        return self.last_seen_tip if branch.is_own else ""

    async def _to_working_branch(self) -> None:
        delivered, work, branch = self.delivered, self.delivered.work, self.facts.branch
        takes_all = branch.is_own and self.facts.pushes_unfinished_work
        is_ready = self.facts.finished and not delivered.conflicts
        commit = work.head_with_edits if takes_all and work.head == work.branch_tip else work.branch_tip
        if not (takes_all or is_ready) or await self.pusher.clone.history.contains(delivered.last_pushed, commit):
            return
        try:
            rebased = await self.pusher.push(
                commit, branch.name, since=delivered.last_pushed, expected=self.last_seen_tip
            )
        except Rewritten:
            raise
        except Problem as refusal:
            delivered.refusals.append(refusal)
        else:
            delivered.on_branch, delivered.last_pushed, delivered.was_rebased = True, commit, rebased
            delivered.unsaved = [other for other in delivered.unsaved if other != commit]

    async def _to_side_branch(self, commit: str, tip: str) -> None:
        delivered, name = self.delivered, f"{self.facts.branch.side_prefix}-{commit[:7]}"
        to_push = commit if tip == self.last_seen_tip else await self._without_dropped_commits(commit)
        try:
            await self.pusher.push(to_push, name, since=delivered.last_pushed)
        except Problem as refusal:
            delivered.refusals.append(refusal)
        else:
            delivered.side_branches.append(SideBranch(name, self._kind(commit)))
            delivered.unsaved.remove(commit)

    async def _without_dropped_commits(self, commit: str) -> str:
        name, contains = self.facts.branch.name, self.pusher.clone.history.contains
        try:
            tip = await self.pusher.fetch_tip(name)
        except Deleted:  # which removes nothing from its pull request
            return commit
        if await contains(tip, self.last_seen_tip) or not await contains(commit, self.last_seen_tip):
            return commit
        since = self.delivered.last_pushed if await contains(commit, self.delivered.last_pushed) else self.last_seen_tip
        return await self.pusher.fit(commit, name, tip, since=since, expected=self.last_seen_tip)

    def _kind(self, commit: str) -> Kind:
        work = self.delivered.work
        if commit in work.others or (commit == work.head_with_edits and work.head != work.branch_tip):
            return "other"
        if not self.facts.finished:
            return "unfinished"
        return "uncommitted" if work.branch_tip == self.delivered.last_pushed else "commits"
