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
from handbell.forge.github.client import GitHub
from handbell.forge.github.refs import branch_tip, was_merged
from handbell.stages.state import Request
from handbell.text.marker import read_marker
from handbell.workspace.branch_names import branch_name, is_own_branch, side_prefix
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
    base = _named_base(request) or default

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
    start = pull.head_sha
    fetching = history.fetch(branches=[pull.base_ref], commits=[start], ahead=pull.commit_count)
    if request.mode.comments and pull.is_fork:
        _, branch = await asyncio.gather(fetching, _new_branch(request, revisions.github, pull.base_ref, start))
        revisions = replace(revisions, start=start, branch=replace(branch, stands_in_for_fork=True))
    else:
        await fetching
    revisions = replace(revisions, trusted=await history.tip(pull.base_ref), has_pull=True)
    if revisions.branch or not request.mode.comments:
        return revisions
    if checkout.ref == f"refs/heads/{pull.head_ref}" and await history.contains(checkout.head, start):
        start = checkout.head  # an earlier step has committed on it
    side = side_prefix(request.inputs, subject, datetime.now())
    branch = Branch(name=pull.head_ref, start=start, base=pull.base_ref, side_prefix=side, is_own=False, exists=True)
    return replace(revisions, start=start, branch=branch)


async def _on_own_branch(request: Request, thread: Thread, base: str, revisions: Revisions) -> Revisions:
    history, github, subject = revisions.history, revisions.github, _subject(request)
    earlier = _earlier_branch(thread, request.inputs, subject, base)
    trusted, goes_on, branch = await asyncio.gather(
        # As a pattern, which unlike a name does not fail the fetch when the branch has been deleted.
        _fetch_base(history, base, *([f"{earlier}*"] if earlier else [])),
        _is_unmerged(github, earlier),
        _new_branch(request, github, base, revisions.start),  # the checkout is nearly always of the base's tip
    )
    if goes_on and not await history.contains(trusted, start := await history.tip(earlier)):
        branch = replace(branch, name=earlier, start=start, exists=True)
    else:
        branch = await _starting_at(trusted, branch, request, github)
    return replace(revisions, start=branch.start, trusted=trusted, branch=branch)


async def _in_another_repository(request: Request, checkout: Checkout, revisions: Revisions) -> Revisions:
    """The workflow chose this code, so it is trusted, and the work goes to the repository that it came from."""
    github = revisions.github.of_repository(checkout.repository)
    if not request.mode.comments:
        return replace(revisions, github=github)
    current, named = checkout.ref.removeprefix("refs/heads/"), _named_base(request)
    naming = _new_branch(request, github, named or current or "HEAD", checkout.head)
    if named in ("", current):
        return replace(revisions, github=github, branch=await naming)
    start, branch = await asyncio.gather(_fetch_base(revisions.history, named), naming)
    return replace(revisions, github=github, start=start, branch=await _starting_at(start, branch, request, github))


def _named_base(request: Request) -> str:
    return request.inputs.base_branch.removeprefix("refs/heads/")


async def _fetch_base(history: History, base: str, *others: str) -> str:
    """Returns its tip."""
    try:
        await history.fetch(branches=[base, *others])
    except GitError as error:
        if "couldn't find remote ref" not in error.stderr:
            raise
        raise Problem(f"The repository has no branch `{base}`.", "Correct `base_branch`, or remove it.") from error
    return await history.tip(base)


def _earlier_branch(thread: Thread, inputs: Inputs, subject: Subject, base: str) -> str:
    """The branch that handbell's last word on branches here names."""
    markers = (read_marker(post.body) for post in reversed(thread.comments) if post.is_own)
    marker = next((marker for marker in markers if marker and marker.branch), None)
    if marker is None or marker.base != base or not is_own_branch(marker.branch, inputs, subject):
        return ""
    return marker.branch


async def _is_unmerged(github: GitHub, branch: str) -> bool:
    if not branch:
        return False
    tip, merged = await asyncio.gather(branch_tip(github, branch), was_merged(github, branch))
    return bool(tip) and not merged


async def _starting_at(start: str, guess: Branch, request: Request, github: GitHub) -> Branch:
    """A name that was chosen before the start was known stands, unless it holds the wrong `{{sha}}`."""
    if guess.start != start and guess.start[:8] in guess.name:
        return await _new_branch(request, github, guess.base, start)
    return replace(guess, start=start)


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
