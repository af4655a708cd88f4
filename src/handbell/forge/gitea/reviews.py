"""The requests that make a review. On Gitea every comment on a line, even a reply, is part of a review."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from handbell.domain.ledger import Finding, VerdictName
from handbell.domain.thread import Comment, Side
from handbell.forge.errors import ForgeError, Invalid, NotFound
from handbell.forge.gitea.client import Gitea
from handbell.forge.gitea.threads import fetch_thread, is_submitted
from handbell.forge.reviews import marked_body
from handbell.forge.shapes import from_rest, is_same

# Any other word leaves the review as a draft, and is answered with success.
_EVENTS = {"comment": "COMMENT", "approve": "APPROVED", "request_changes": "REQUEST_CHANGES"}

Node = Mapping[str, Any]


async def post_review(
    gitea: Gitea, number: int, commit: str, verdict: VerdictName, body: str, findings: Sequence[Finding], *, shown: str
) -> str:
    comments = [_finding(finding, gitea.job.identity) for finding in findings]
    return str((await _submit(gitea, number, commit, verdict, body, comments, shown)).get("html_url", ""))


async def post_finding(gitea: Gitea, number: int, commit: str, finding: Finding) -> Comment:
    comment = _finding(finding, gitea.job.identity)
    return await _post_alone(gitea, number, commit, comment, f"{finding.place}\n\n{finding.body}")


async def post_reply(gitea: Gitea, number: int, first: int, body: str) -> Comment:
    for thread in (await fetch_thread(gitea, number, is_pull=True)).review_threads:
        if thread.posts[0].id == first and thread.original_line:
            comment = _on_line(thread.path, thread.side, thread.original_line, body)
            return await _post_alone(gitea, number, thread.posts[0].commit, comment, body)
    raise NotFound(f"The thread that began with comment {first} is gone.")


async def _post_alone(gitea: Gitea, number: int, commit: str, comment: Node, shown: str) -> Comment:
    review = await _submit(gitea, number, commit, "comment", "", [comment], shown)
    posted = (await _comments_of(gitea, number, review))[-1] if review else {}
    return Comment(posted.get("id", 0), "comment", posted.get("html_url", ""))  # it is edited as any other


async def _submit(
    gitea: Gitea, number: int, commit: str, verdict: VerdictName, body: str, comments: Sequence[Node], shown: str
) -> Node:
    path, sent = f"pulls/{number}/reviews", time.monotonic()

    async def find_existing() -> Node | None:
        me, wanted = await gitea.viewer(), {comment["body"] for comment in comments}
        for review in filter(is_submitted, reversed(await gitea.pages(path))):
            is_new = datetime.fromisoformat(review["updated_at"]).timestamp() >= gitea.time_at(sent)
            is_alike = is_new and is_same(from_rest(review["user"]), me) and review["body"] == body
            if is_alike and wanted <= {comment["body"] for comment in await _comments_of(gitea, number, review)}:
                return dict(review)
        return None

    await _check_drafts(gitea, path)
    request = {"commit_id": commit, "event": _EVENTS[verdict], "body": body, "comments": comments}
    try:
        return dict(await gitea.write("POST", path, request, find_existing=find_existing, shown=shown))
    except ForgeError:
        with suppress(ForgeError):  # a draft that is left would repeat its comments in the next review
            for draft in await _own_drafts(gitea, await gitea.pages(path)):
                await gitea.write("DELETE", f"{path}/{draft['id']}")
        raise


async def _check_drafts(gitea: Gitea, path: str) -> None:
    """Gitea adds a review's comments to the account's draft one by one, and then submits the whole draft.

    For the job's token it takes anyone's draft, and submits it in their name. Others' drafts are counted, not listed.
    """
    total, listed, me = await gitea.count(path), await gitea.pages(path), await gitea.viewer()
    has_draft = total > len(listed) if me.is_bot else await _own_drafts(gitea, listed)
    if has_draft:
        raise Invalid(
            f"{'Someone' if me.is_bot else me.login} has a pending review here, which a new one would publish.",
            "Try again when it is submitted or deleted.",
        )


async def _own_drafts(gitea: Gitea, reviews: Sequence[Node]) -> list[Node]:
    """A site's administrator is shown everyone's."""
    drafts = [review for review in reviews if review["state"] == "PENDING"]
    return [draft for draft in drafts if is_same(from_rest(draft["user"]), await gitea.viewer())]


async def _comments_of(gitea: Gitea, number: int, review: Node) -> list[Node]:
    return list(await gitea.get(f"pulls/{number}/reviews/{review['id']}/comments"))


def _finding(finding: Finding, job: str) -> Node:
    """A comment has no range, so the text names it."""
    lines = f"Lines {finding.start_line} to {finding.line}:\n\n" if finding.start_line else ""
    return _on_line(finding.path, finding.side, finding.line, lines + marked_body(finding, job))


def _on_line(path: str, side: Side, line: int, body: str) -> Node:
    return {"path": path, "old_position" if side == "LEFT" else "new_position": line, "body": body}
