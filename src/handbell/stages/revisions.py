"""Which commit the agent works on, which one is trusted, and where the work goes."""

import asyncio
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import count

from handbell.domain.errors import Problem
from handbell.domain.event import Subject
from handbell.domain.inputs import Inputs
from handbell.domain.plan import Branch
from handbell.domain.thread import PullRequest, Thread
from handbell.github.client import GitHub
from handbell.github.refs import branch_tip, was_merged
from handbell.plan.branch import branch_name, is_own_branch, side_prefix
from handbell.stages.state import Request
from handbell.text.marker import read_marker
from handbell.workspace.checkout import Checkout
from handbell.workspace.git import GitError
from handbell.workspace.history import History


@dataclass(frozen=True, kw_only=True)
class Revisions:
    history: History
    github: GitHub  # for the repository that gets the work
    start: str
    trusted: str = ""  # empty where the checkout is trusted as it stands
    branch: Branch | None = None
    has_pull: bool = False  # the pull request's head and base have been fetched


async def choose_revisions(request: Request, checkout: Checkout, thread: Thread | None, default: str) -> Revisions:
    assert request.github
    event, github, job = request.event, request.github, request.github.job
    pull = thread.pull if thread else None
    source = pull.head_repository if pull else event.upstream.head_repository if event.upstream else ""
    is_ours = checkout.repository.lower() == job.repository.lower()
    is_foreign = not is_ours and checkout.repository.lower() not in ("", source.lower())
    remote = "origin" if is_ours or is_foreign else f"{job.repository_url}.git"
    history = History(checkout.git, remote, is_shallow=checkout.is_shallow)
    as_it_stands = Revisions(history=history, github=github, start=checkout.head)
    base = request.inputs.base_branch.removeprefix("refs/heads/") or default

    if is_foreign:
        return await _in_another_repository(request, checkout, as_it_stands)
    if pull and pull.is_open:
        return await _on_pull(request, checkout, pull, as_it_stands)
    if thread and request.mode.comments:
        return await _on_own_branch(request, thread, base, as_it_stands)
    if pull or event.upstream:
        await history.fetch(branches=[default])
        return replace(as_it_stands, trusted=await history.tip(default))
    return as_it_stands


async def _on_pull(request: Request, checkout: Checkout, pull: PullRequest, revisions: Revisions) -> Revisions:
    history, subject, at = revisions.history, _subject(request), request.event.at
    # A comment's payload does not say which commit its author was looking at.
    if request.mode.comments and not subject.pull and at and pull.fork_pushed_at and pull.fork_pushed_at > at:
        raise Problem(
            "The fork was pushed to after this request was made, so its code may not be what was seen then.",
            "Look at the pull request as it is now, and ask again.",
        )
    await history.fetch(branches=[pull.base_ref], commits=[pull.head_sha], ahead=pull.commit_count)
    revisions = replace(revisions, trusted=await history.tip(pull.base_ref), has_pull=True)
    if not request.mode.comments:
        return revisions
    start = pull.head_sha
    if pull.is_fork:
        branch = replace(await _new_branch(request, revisions.github, pull.base_ref, start), stands_in_for_fork=True)
        return replace(revisions, start=start, branch=branch)
    if checkout.ref == f"refs/heads/{pull.head_ref}" and await history.contains(checkout.head, start):
        start = checkout.head  # an earlier step has committed on it
    side = side_prefix(request.inputs, subject, datetime.now())
    branch = Branch(name=pull.head_ref, start=start, base=pull.base_ref, side_prefix=side, is_own=False, exists=True)
    return replace(revisions, start=start, branch=branch)


async def _on_own_branch(request: Request, thread: Thread, base: str, revisions: Revisions) -> Revisions:
    history, github, subject = revisions.history, revisions.github, _subject(request)
    earlier = await _earlier_branch(github, thread, request.inputs, subject, base)
    try:
        await history.fetch(branches=[base, *filter(None, [earlier])])
    except GitError as error:
        if "couldn't find remote ref" not in error.stderr:
            raise
        raise Problem(f"The repository has no branch `{base}`.", "Correct `base_branch`, or remove it.") from error
    trusted = await history.tip(base)
    if earlier and not await history.contains(trusted, start := await history.tip(earlier)):
        side = side_prefix(request.inputs, subject, datetime.now())
        branch = Branch(name=earlier, start=start, base=base, side_prefix=side, is_own=True, exists=True)
    else:
        branch = await _new_branch(request, github, base, trusted)
    return replace(revisions, start=branch.start, trusted=trusted, branch=branch)


async def _in_another_repository(request: Request, checkout: Checkout, revisions: Revisions) -> Revisions:
    """The workflow chose this code, so it is trusted, and the work goes to the repository that it came from."""
    github = revisions.github.of_repository(checkout.repository)
    if not request.mode.comments:
        return replace(revisions, github=github)
    base = checkout.ref.removeprefix("refs/heads/") or "HEAD"
    return replace(revisions, github=github, branch=await _new_branch(request, github, base, checkout.head))


async def _earlier_branch(github: GitHub, thread: Thread, inputs: Inputs, subject: Subject, base: str) -> str:
    """The branch that handbell's last word on branches here names, unless it has been merged or deleted since."""
    markers = (read_marker(post.body) for post in reversed(thread.comments) if post.is_own)
    marker = next((marker for marker in markers if marker and marker.branch), None)
    if marker is None or marker.base != base or not is_own_branch(marker.branch, inputs, subject):
        return ""
    tip, merged = await asyncio.gather(branch_tip(github, marker.branch), was_merged(github, marker.branch))
    return marker.branch if tip and not merged else ""


async def _new_branch(request: Request, github: GitHub, base: str, start: str) -> Branch:
    subject, now = _subject(request), datetime.now()
    name = wanted = branch_name(request.inputs, subject, now, start)
    suffixes = count(2)
    while await branch_tip(github, name):
        name = f"{wanted}-{next(suffixes)}"
    return Branch(name=name, start=start, base=base, side_prefix=side_prefix(request.inputs, subject, now), is_own=True)


def _subject(request: Request) -> Subject:
    assert request.event.subject
    return request.event.subject
