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
    unsaved: list[str]  # the ends of those lines of work that no branch on GitHub holds
    on_branch: bool = False  # the working branch on GitHub holds work of handbell's
    was_rebased: bool = False
    side_branches: list[str] = field(default_factory=list)
    refusals: list[Problem] = field(default_factory=list)


async def survey(work: Work, terms: Terms, pusher: Pusher, pushed: str) -> Delivered:
    """Where things stand before handbell pushes anything. `pushed` is the agent's last push to the working branch."""
    branch, git = terms.branch, pusher.clone.checkout.git
    safe = pushed or branch.start
    published = list(pusher.clone.committer.published) if pusher.clone.committer else []
    ends = [work.top]
    if work.tip != work.head and not await pusher.clone.history.contains(work.head, work.tip):
        ends.append(work.tip)  # the agent left the working branch, and commits on it
    lacking = ("rev-list", "-1", "--ignore-missing")
    unsaved = [
        end
        for end in ends
        if end not in (safe, branch.start) and await git(*lacking, end, "--not", "--remotes", safe, *published)
    ]
    if published:  # local commits that went through the API are on GitHub under other names
        safe = published[-1] if await pusher.clone.history.contains(work.tip, published[-1]) else safe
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
        and not await pusher.clone.history.contains(delivered.safe, commit)
    ):
        try:
            delivered.was_rebased = await pusher.push(commit, branch.name, since=delivered.safe)
        except Problem as refusal:
            delivered.refusals.append(refusal)
        else:
            delivered.on_branch, delivered.safe = True, commit
            delivered.unsaved = [end for end in delivered.unsaved if end != commit]
    if terms.keeps_everything or delivered.refusals:
        for end in list(delivered.unsaved):
            await _to_side_branch(delivered, end, f"{branch.side_prefix}-{end[:7]}", pusher)


async def _to_side_branch(delivered: Delivered, end: str, name: str, pusher: Pusher) -> None:
    try:
        await pusher.push(end, name, since=delivered.safe)
    except Problem as refusal:
        delivered.refusals.append(refusal)
    else:
        delivered.side_branches.append(name)
        delivered.unsaved.remove(end)


async def patch_of(delivered: Delivered, pusher: Pusher) -> str:
    """The work that is on no branch."""
    work, patch = delivered.work, ""
    for end in delivered.unsaved:
        # Against the working branch, what was done on another would seem to undo the working branch's commits.
        is_elsewhere = end == work.top and work.head != work.tip
        fork = await pusher.clone.checkout.git.find("merge-base", delivered.safe, end) if is_elsewhere else ""
        patch += await pusher.clone.history.diff(fork or delivered.safe, end)
    return patch
