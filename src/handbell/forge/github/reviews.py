"""Reviews on GitHub: what handbell said in earlier ones, and the requests that make a new one.

Other workflows and tools may post under the same identity, so a post is handbell's only if it also has the marker.
"""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

from handbell.domain.ledger import Finding, VerdictName
from handbell.domain.thread import Post, ReviewThread, Thread
from handbell.forge.github.accounts import from_rest, is_same
from handbell.forge.github.client import GitHub
from handbell.forge.github.errors import Unavailable
from handbell.text.marker import Marker, read_marker

FINGERPRINT_LENGTH = 12


def fingerprint(path: str, code: str, words: str) -> str:
    """Names a remark about a line of code, wherever the line stands and however either is spaced."""
    parts = (path, "".join(code.split()), "".join(words.casefold().split()))
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:FINGERPRINT_LENGTH]


def review_marker(findings: Iterable[Finding], job: str) -> Marker:
    return Marker("review", fingerprint=".".join(finding.fingerprint for finding in findings), job=job)


def own_findings(thread: Thread) -> list[ReviewThread]:
    """The threads that handbell opened, resolved or not."""
    marked = ((opened, _own_marker(opened.posts[0])) for opened in thread.review_threads if opened.posts)
    return [opened for opened, marker in marked if marker and marker.kind == "finding"]


def last_reviewed_commit(thread: Thread, job: str) -> str:
    """Empty if this job has not reviewed the pull request. Another job's review may have looked for other things."""
    posts = [*(opened.posts[0] for opened in own_findings(thread)), *thread.reviews]
    ours = [post for post in posts if post.commit and (marker := _own_marker(post)) and marker.job == job]
    return max(ours, key=lambda post: post.created_at).commit if ours else ""


def earlier_findings(thread: Thread) -> dict[str, list[ReviewThread]]:
    """The fingerprints of all that handbell has found before, each with the threads that it is known to have opened."""
    bodies = [post.body for post in (*thread.reviews, *thread.comments) if post.is_own]
    earlier: dict[str, list[ReviewThread]] = {mark: [] for body in bodies for mark in _fingerprints(body)}
    for opened in own_findings(thread):
        for mark in _fingerprints(opened.posts[0].body):
            earlier.setdefault(mark, []).append(opened)
    return earlier


async def post_review(
    github: GitHub,
    thread: Thread,
    commit: str,
    verdict: VerdictName,
    body: str,
    findings: Sequence[Finding],
    *,
    shown: str,
) -> str:
    """Posts one review and returns its URL. `shown` is how it reads in a dry run."""
    newest_before = max((review.id for review in thread.reviews), default=0)

    async def find_existing() -> Any:
        reviews = await _own(github, thread, "reviews")
        return next((review for review in reviews if review["id"] > newest_before and review["body"] == body), None)

    comments = [_comment(finding, github.job.identity) for finding in findings]
    request = {"commit_id": commit, "event": verdict.upper(), "body": body, "comments": comments}
    try:
        review = await github.write(
            "POST", f"pulls/{thread.number}/reviews", request, find_existing=find_existing, shown=shown
        )
    except Unavailable:
        if not (review := await find_existing()):  # a large one is often made although the request times out
            raise
    return str(review.get("html_url", ""))


async def post_finding(github: GitHub, thread: Thread, commit: str, finding: Finding) -> dict[str, Any]:
    """Posts a finding by itself and returns the comment."""
    request = {"commit_id": commit, **_comment(finding, github.job.identity)}

    async def find_existing() -> Any:
        comments = await _own(github, thread, "comments")
        return next((c for c in comments if (c["body"], c["original_line"]) == (request["body"], finding.line)), None)

    readable = f"{finding.place}\n\n{finding.body}"
    return dict(
        await github.write(
            "POST", f"pulls/{thread.number}/comments", request, find_existing=find_existing, shown=readable
        )
    )


async def resolve(github: GitHub, opened: ReviewThread) -> None:
    await github.graphql("resolve_thread", threadId=opened.id)


def _comment(finding: Finding, job: str) -> dict[str, Any]:
    body = f"{finding.body}\n\n{Marker('finding', fingerprint=finding.fingerprint, job=job)}"
    comment = {"path": finding.path, "line": finding.line, "side": finding.side, "body": body}
    return comment | ({"start_line": finding.start_line, "start_side": finding.side} if finding.start_line else {})


async def _own(github: GitHub, thread: Thread, collection: str) -> list[Any]:
    posts = await github.pages(f"pulls/{thread.number}/{collection}")
    return [post for post in posts if is_same(from_rest(post["user"]), thread.viewer)]


def _own_marker(post: Post) -> Marker | None:
    return read_marker(post.body) if post.is_own else None


def _fingerprints(body: str) -> list[str]:
    marker = read_marker(body)
    return marker.fingerprint.split(".") if marker and marker.fingerprint else []
