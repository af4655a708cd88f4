"""What handbell said in its earlier reviews and summaries, and how people responded.

Other workflows and tools may post under the same identity, so a post is handbell's only if it also has the marker.
"""

import asyncio
import hashlib
import re
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import replace
from itertools import zip_longest
from urllib.parse import quote

from handbell.domain.ledger import Finding
from handbell.domain.thread import Post, ReviewThread, Thread
from handbell.text.marker import Marker, read_marker

FINGERPRINT_LENGTH = 12
LOOKUP_LIMIT = 40  # people whose access is looked up, since anyone can give a thumbs-down
FOLD_LIMIT = 12  # as many comments as one summary can take
TASK_LIMIT = 600  # characters, so that the address stays short enough for a browser

_LINK = re.compile(r"\[[^][]*\]\(https://claude\.ai/code\?[^\s)]*\)")


def fingerprint(path: str, code: str, text: str = "") -> str:
    """Identifies a finding by its file, code and text, whatever the line number, the spacing and any fix link."""
    parts = (path, "".join(code.split()), "".join(without_fix_links(text).casefold().split()))
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:FINGERPRINT_LENGTH]


def marked_body(finding: Finding, job: str) -> str:
    return f"{finding.body}\n\n{Marker('finding', fingerprint=finding.fingerprint, job=job)}"


def own_posts(posts: Iterable[Post]) -> list[tuple[Post, Marker]]:
    return [(post, marker) for post in posts if post.is_own and (marker := read_marker(post.body))]


def is_finding(post: Post) -> bool:
    return (marker := read_marker(post.body)) is not None and marker.kind == "finding"


def own_findings(thread: Thread, job: str | None = None) -> list[ReviewThread]:
    """The threads that handbell opened, resolved or not, in one job or in all."""
    marked = ((opened, marker) for opened in thread.review_threads for _, marker in own_posts(opened.posts[:1]))
    return [opened for opened, marker in marked if marker.kind == "finding" and job in (None, marker.job)]


def open_findings(thread: Thread, job: str) -> list[ReviewThread]:
    """This job's threads that are not resolved, outdated or dismissed."""
    return [
        each for each in own_findings(thread, job) if not (each.is_resolved or each.is_outdated or each.is_dismissed)
    ]


def findings_in_text(thread: Thread) -> Iterator[tuple[Post, str, str]]:
    """Findings without a thread: each with its review, its fingerprint, and its line's if the marker has that."""
    in_threads = {marker.fingerprint for _, marker in own_posts(each.posts[0] for each in own_findings(thread))}
    for post, marker in own_posts((*thread.reviews, *thread.comments)):
        listed = zip_longest(marker.fingerprint.split("."), marker.lines.split("."), fillvalue="")
        yield from ((post, words, line) for words, line in listed if words and words not in in_threads)


def last_reviewed_commit(thread: Thread, job: str) -> str:
    """Empty if this job has not reviewed the pull request. Another job's review may have looked for other things."""
    posts = own_posts([*(opened.posts[0] for opened in own_findings(thread)), *thread.reviews])
    ours = [post for post, marker in posts if post.commit and marker.job == job]
    return max(ours, key=lambda post: post.created_at).commit if ours else ""


async def with_dismissals(thread: Thread, can_write: Callable[[str], Awaitable[bool | None]]) -> Thread:
    """Makes no request unless a finding has a thumbs-down. Someone whose access is not known dismisses nothing."""
    threads = thread.review_threads
    votes = {each.id: each.thumbs_down for each in threads if is_finding(each.posts[0]) and not each.is_resolved}
    logins = list(dict.fromkeys(login for given in votes.values() for login in given))[:LOOKUP_LIMIT]
    answers = await asyncio.gather(*map(can_write, logins), return_exceptions=True)
    writers = {login for login, answer in zip(logins, answers, strict=True) if answer is True}
    judged = (replace(each, is_dismissed=not writers.isdisjoint(votes.get(each.id, ()))) for each in threads)
    return replace(thread, review_threads=tuple(judged))


def outdated_summaries(thread: Thread, job: str, run: str, *, before: float) -> list[Post]:
    """The comments that the one with the id `before` replaces. A comment that points to a branch is never outdated."""
    return [
        post
        for post, marker in _of_job(thread.comments, job, run)
        if post.id < before and not (post.is_hidden or marker.branch or marker.kind == "review")
    ][-FOLD_LIMIT:]


def finished_on(thread: Thread, job: str, run: str, diff: str) -> Marker | None:
    """The marker of the job's latest post, if that ended a finished run on this diff, and all its steps agree."""
    posts = [pair for pair in _of_job((*thread.comments, *thread.reviews), job, run) if pair[1].kind != "part"]
    written = [(post.edited_at or post.created_at, marker) for post, marker in posts]
    newest = max((time for time, _ in written), default=None)
    last = [marker for time, marker in written if time == newest]  # the forge counts whole seconds
    runs = {marker.run for marker in last}
    results = {(marker.diff, marker.findings) for _, marker in posts if marker.run in runs}
    if not (last and results == {(diff, last[0].findings)}):
        return None
    if not any(each.is_dismissed for each in own_findings(thread, job)):
        return last[0]
    # A finding may have been dismissed since that run counted them.
    of_last_run = [post for post, marker in posts if marker.run in runs]
    standing = len(open_findings(thread, job)) + sum(post in of_last_run for post, _, _ in findings_in_text(thread))
    return replace(last[0], findings=str(min(standing, int(last[0].findings))))


def _of_job(posts: tuple[Post, ...], job: str, run: str) -> list[tuple[Post, Marker]]:
    """Leaves out this run's posts, which come from another step or another call of a reusable workflow."""
    return [(post, marker) for post, marker in own_posts(posts) if marker.job == job and marker.run != run]


def with_fix_link(finding: Finding, repository: str, number: int) -> str:
    task = f"In pull request #{number}, fix {finding.place}: {finding.body}"[:TASK_LIMIT]
    link = f"[Fix this](https://claude.ai/code?q={quote(task, safe='')}&repo={repository})"
    return finding.body if _LINK.search(finding.body) else f"{finding.body}\n\n{link}"


def without_fix_links(text: str) -> str:
    """For the agent, which would otherwise read each finding twice, and imitate the link."""
    return _LINK.sub("", text)
