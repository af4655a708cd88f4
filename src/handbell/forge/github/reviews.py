"""The requests that make a review."""

from collections.abc import Sequence
from typing import Any

from handbell.domain.ledger import Finding, VerdictName
from handbell.domain.thread import Comment, Thread
from handbell.forge.accounts import from_rest, is_same
from handbell.forge.errors import Unavailable
from handbell.forge.github.client import GitHub
from handbell.forge.reviews import marked_body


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


async def post_finding(github: GitHub, thread: Thread, commit: str, finding: Finding) -> Comment:
    request = {"commit_id": commit, **_comment(finding, github.job.identity)}

    async def find_existing() -> Any:
        comments = await _own(github, thread, "comments")
        return next((c for c in comments if (c["body"], c["original_line"]) == (request["body"], finding.line)), None)

    readable = f"{finding.place}\n\n{finding.body}"
    path = f"pulls/{thread.number}/comments"
    posted = await github.write("POST", path, request, find_existing=find_existing, shown=readable)
    return Comment(posted.get("id", 0), "inline", posted.get("html_url", ""))


def _comment(finding: Finding, job: str) -> dict[str, Any]:
    comment = {"path": finding.path, "line": finding.line, "side": finding.side, "body": marked_body(finding, job)}
    return comment | ({"start_line": finding.start_line, "start_side": finding.side} if finding.start_line else {})


async def _own(github: GitHub, thread: Thread, collection: str) -> list[Any]:
    posts = await github.pages(f"pulls/{thread.number}/{collection}")
    return [post for post in posts if is_same(from_rest(post["user"]), thread.viewer)]
