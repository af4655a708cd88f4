"""Where the agent's commits go: to the working branch, or to a side branch. What gets to neither becomes a patch."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from handbell.delivery.push import Deleted, Pusher, Rewritten
from handbell.domain.errors import Problem
from handbell.domain.event import Subject
from handbell.domain.ledger import Entry, Ledger, Pushed
from handbell.domain.plan import Branch
from handbell.domain.thread import PullRequest
from handbell.forge.errors import ForgeError
from handbell.forge.protocol import Forge
from handbell.policy.refs import HEADS
from handbell.workspace.work import Work

Kind = Literal["unfinished", "uncommitted", "commits", "other"]


@dataclass(frozen=True, kw_only=True)
class Terms:
    branch: Branch
    number: int  # of the issue or pull request
    finished: bool
    asked: bool  # by a person, and not only by the workflow's prompt

    @property
    def keeps_everything(self) -> bool:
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
    safe: str  # the newest commit of the working branch that needs no more saving
    unsaved: list[str]  # the ends of those lines of work that no branch of the forge's holds
    on_branch: bool = False  # the working branch holds work of this run or of an earlier one
    conflicts: list[str] = field(default_factory=list)  # files with conflict markers
    closed_as: Literal["", "merged", "closed"] = ""  # the branch's pull request, during the run
    was_rebased: bool = False
    side_branches: list[SideBranch] = field(default_factory=list)
    refusals: list[Problem] = field(default_factory=list)

    @property
    def has_own_commit(self) -> bool:
        """Whether a branch got a commit that handbell made."""
        return self.work.top != self.work.head and self.work.top not in self.unsaved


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
    terms: Terms
    pusher: Pusher
    expected: str  # where the working branch was last seen, or nothing if the forge lacks it
    pull_watch: PullWatch

    async def deliver(self) -> None:
        delivered = self.delivered
        tip = await self._look()
        try:
            if not delivered.closed_as:
                await self._to_working_branch()
            if self.terms.keeps_everything or delivered.refusals or delivered.closed_as:
                for end in list(delivered.unsaved):
                    await self._to_side_branch(end, tip)
        except Rewritten as refusal:
            delivered.refusals.append(refusal)

    async def _look(self) -> str:
        """Notes a pull request that has ended. Returns the working branch's tip, or nothing if git has to be asked."""
        branch, forge = self.terms.branch, self.pusher.clone.forge
        with suppress(ForgeError):  # the push then compares the branch by itself
            if not branch.is_own:
                self.pull_watch.is_over = True
                seen = None if self.delivered.unsaved else self.pull_watch.after_last_push
                pull = await (seen or forge.pull_request(self.terms.number))
                if not pull.is_open:
                    self.delivered.closed_as = "merged" if pull.is_merged else "closed"
                return pull.head_sha
            if branch.tip and self.delivered.unsaved and await forge.was_merged(branch.name):
                self.delivered.closed_as = "merged"
        return self.expected if branch.is_own else ""

    async def _to_working_branch(self) -> None:
        delivered, work, branch = self.delivered, self.delivered.work, self.terms.branch
        takes_all = branch.is_own and self.terms.keeps_everything
        is_ready = self.terms.finished and not delivered.conflicts
        commit = work.top if takes_all and work.head == work.tip else work.tip
        if not (takes_all or is_ready) or await self.pusher.clone.history.contains(delivered.safe, commit):
            return
        try:
            rebased = await self.pusher.push(commit, branch.name, since=delivered.safe, expected=self.expected)
        except Rewritten:
            raise
        except Problem as refusal:
            delivered.refusals.append(refusal)
        else:
            delivered.on_branch, delivered.safe, delivered.was_rebased = True, commit, rebased
            delivered.unsaved = [end for end in delivered.unsaved if end != commit]

    async def _to_side_branch(self, end: str, tip: str) -> None:
        delivered, name = self.delivered, f"{self.terms.branch.side_prefix}-{end[:7]}"
        commit = end if tip == self.expected else await self._without_dropped_commits(end)
        try:
            await self.pusher.push(commit, name, since=delivered.safe)
        except Problem as refusal:
            delivered.refusals.append(refusal)
        else:
            delivered.side_branches.append(SideBranch(name, self._kind(end)))
            delivered.unsaved.remove(end)

    async def _without_dropped_commits(self, end: str) -> str:
        name, contains = self.terms.branch.name, self.pusher.clone.history.contains
        try:
            tip = await self.pusher.fetch_tip(name)
        except Deleted:  # which removes nothing from its pull request
            return end
        if await contains(tip, self.expected) or not await contains(end, self.expected):
            return end
        since = self.delivered.safe if await contains(end, self.delivered.safe) else self.expected
        return await self.pusher.fit(end, name, tip, since=since, expected=self.expected)

    def _kind(self, end: str) -> Kind:
        work = self.delivered.work
        if end in work.others or (end == work.top and work.head != work.tip):
            return "other"
        if not self.terms.finished:
            return "unfinished"
        return "uncommitted" if work.tip == self.delivered.safe else "commits"
