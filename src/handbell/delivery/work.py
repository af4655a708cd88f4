"""Where the agent's work goes: to its branch, to a side branch, or into a patch."""

from dataclasses import dataclass, field

from handbell.delivery.push import Pusher
from handbell.domain.errors import Problem
from handbell.domain.plan import Branch
from handbell.workspace.work import Work


@dataclass(frozen=True, kw_only=True)
class Terms:
    branch: Branch
    finished: bool
    asked: bool  # by a person, and not only by the workflow's prompt
    may_commit: bool

    @property
    def keeps_everything(self) -> bool:
        """Whether leftovers and unfinished work belong on a branch. Of a review that nobody asked for, they do not."""
        return self.asked or (self.branch.is_own and not self.branch.stands_in_for_fork)


@dataclass
class Delivered:
    """Filled in as GitHub confirms each step, so that it is true whenever time runs out."""

    work: Work
    safe: str  # the newest of the work's commits that needs no more saving
    unsaved: str = ""  # the commit that only a patch can carry now
    on_branch: bool = False  # the working branch on GitHub holds work of handbell's
    was_rebased: bool = False
    side_branch: str = ""
    refusals: list[Problem] = field(default_factory=list)


async def survey(work: Work, terms: Terms, pusher: Pusher, pushed: str) -> Delivered:
    """Where things stand before handbell pushes anything. `pushed` is the agent's last push to the working branch."""
    branch, git = terms.branch, pusher.checkout.git
    safe = pushed or branch.start
    published = list(pusher.committer.published) if pusher.committer else []
    unsaved = ""
    for commit in dict.fromkeys((work.top, work.tip)):
        is_known = commit in (safe, branch.start)
        if not is_known and await git(
            "rev-list", "-1", "--ignore-missing", commit, "--not", "--remotes", safe, *published
        ):
            unsaved = unsaved or commit
    if published:  # local commits that went through the API are on GitHub under other names
        safe = published[-1] if await pusher.history.contains(work.tip, published[-1]) else safe
    return Delivered(work, safe, unsaved, on_branch=safe != branch.start or (branch.is_own and branch.exists))


async def deliver_work(delivered: Delivered, terms: Terms, pusher: Pusher) -> None:
    work, branch = delivered.work, terms.branch
    if not terms.may_commit:
        return
    takes_all = branch.is_own and terms.keeps_everything
    commit = work.top if takes_all and work.head == work.tip else work.tip
    if (
        (terms.finished or takes_all)
        and commit != delivered.safe
        and not await pusher.history.contains(delivered.safe, commit)
    ):
        try:
            delivered.was_rebased = await pusher.push(commit, branch.name, since=delivered.safe)
        except Problem as refusal:
            delivered.refusals.append(refusal)
        else:
            delivered.on_branch, delivered.safe = True, commit
            delivered.unsaved = "" if delivered.unsaved == commit else delivered.unsaved
    if delivered.unsaved and (terms.keeps_everything or delivered.refusals):
        name = f"{branch.side_prefix}-{delivered.unsaved[:7]}"
        try:
            await pusher.push(delivered.unsaved, name, since=delivered.safe)
        except Problem as refusal:
            delivered.refusals.append(refusal)
        else:
            delivered.side_branch, delivered.unsaved = name, ""
