"""Reviews on GitHub: what handbell said in earlier ones, and the requests that make a new one.

Other workflows and tools may post under the same identity, so a post is handbell's only if it also has the marker.
"""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

from handbell.domain.ledger import Finding, VerdictName
from handbell.domain.thread import Post, ReviewThread, Thread
from handbell.github.accounts import from_rest, is_same
from handbell.github.client import GitHub
from handbell.github.errors import Unavailable
from handbell.text.marker import Marker, read_marker

FINGERPRINT_LENGTH = 12


def fingerprint(path: str, code: str, words: str) -> str:
    """Names a remark about a line of code, wherever the line stands and however either is spaced."""
    parts = (path, "".join(code.split()), "".join(words.casefold().split()))
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:FINGERPRINT_LENGTH]


def review_marker(findings: Iterable[Finding]) -> Marker:
    return Marker("review", fingerprint=".".join(finding.fingerprint for finding in findings))


def marked_body(finding: Finding) -> str:
    return f"{finding.body}\n\n{Marker('finding', fingerprint=finding.fingerprint)}"


def own_findings(thread: Thread) -> list[ReviewThread]:
    """The threads that handbell opened, resolved or not."""
    return [opened for opened in thread.review_threads if opened.posts and _is_marked(opened.posts[0], "finding")]


def last_reviewed_commit(thread: Thread) -> str:
    """Empty if handbell has not reviewed the pull request."""
    findings = [opened.posts[0] for opened in own_findings(thread)]
    reviews = [review for review in thread.reviews if _is_marked(review, "review")]
    posts = sorted((post for post in findings + reviews if post.commit), key=lambda post: post.created_at)
    return posts[-1].commit if posts else ""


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

    async def landed() -> Any:
        reviews = await _own(github, thread, "reviews")
        return next((review for review in reviews if review["id"] > newest_before and review["body"] == body), None)

    request = {"commit_id": commit, "event": verdict.upper(), "body": body, "comments": list(map(_comment, findings))}
    try:
        review = await github.write("POST", f"pulls/{thread.number}/reviews", request, landed=landed, shown=shown)
    except Unavailable:
        if not (review := await landed()):  # a large one is often made although the request times out
            raise
    return str(review.get("html_url", ""))


async def post_finding(github: GitHub, thread: Thread, commit: str, finding: Finding) -> dict[str, Any]:
    """Posts a finding by itself and returns the comment."""
    request = {"commit_id": commit, **_comment(finding)}

    async def landed() -> Any:
        comments = await _own(github, thread, "comments")
        return next((c for c in comments if (c["body"], c["original_line"]) == (request["body"], finding.line)), None)

    readable = f"{finding.place}\n\n{finding.body}"
    return dict(await github.write("POST", f"pulls/{thread.number}/comments", request, landed=landed, shown=readable))


async def resolve(github: GitHub, opened: ReviewThread) -> None:
    await github.graphql("resolve_thread", threadId=opened.id)


def _comment(finding: Finding) -> dict[str, Any]:
    comment = {"path": finding.path, "line": finding.line, "side": finding.side, "body": marked_body(finding)}
    return comment | ({"start_line": finding.start_line, "start_side": finding.side} if finding.start_line else {})


async def _own(github: GitHub, thread: Thread, collection: str) -> list[Any]:
    posts = await github.pages(f"pulls/{thread.number}/{collection}")
    return [post for post in posts if is_same(from_rest(post["user"]), thread.viewer)]


def _is_marked(post: Post, kind: str) -> bool:
    return post.is_own and (marker := read_marker(post.body)) is not None and marker.kind == kind


def _fingerprints(body: str) -> list[str]:
    marker = read_marker(body)
    return marker.fingerprint.split(".") if marker and marker.fingerprint else []
