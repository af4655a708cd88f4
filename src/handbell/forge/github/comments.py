"""Posts, edits and deletes comments. A dry run's comments have the id 0 and no URL."""

import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from handbell.domain.thread import Comment, CommentKind
from handbell.forge.errors import NotFound
from handbell.forge.github.accounts import from_rest, is_same, viewer
from handbell.forge.github.client import GitHub

SEARCH_LIMIT = 10_000

_FAMILY = {"comment": "issues", "inline": "pulls"}


async def post(github: GitHub, number: int, body: str, *, reply_to: int | None = None) -> Comment:
    """Comments on an issue or pull request, or in the review thread whose first comment is `reply_to`."""
    kind: CommentKind = "inline" if reply_to else "comment"
    listing = f"{_FAMILY[kind]}/{number}/comments"
    sent = time.monotonic()

    async def find_existing() -> Any:
        me = await viewer(github)
        # An earlier run may have said the same, and so may this one: ours is newer than the request, and unclaimed.
        since = datetime.fromtimestamp(github.time_at(sent), UTC)
        recent = await github.pages(listing, limit=SEARCH_LIMIT, since=f"{since:%Y-%m-%dT%H:%M:%SZ}")
        matches = [
            comment
            for comment in recent
            if comment["id"] not in github.posted
            and datetime.fromisoformat(comment["created_at"]) >= since
            and is_same(from_rest(comment["user"]), me)
            and comment.get("in_reply_to_id") == reply_to
            and comment["body"].split() == body.split()
        ]
        return matches[-1] if matches else None

    path = f"{listing}/{reply_to}/replies" if reply_to else listing
    posted = await github.write("POST", path, {"body": body}, find_existing=find_existing)
    comment = Comment(posted.get("id", 0), kind, posted.get("html_url", ""))
    github.posted.add(comment.id)
    return comment


async def edit(github: GitHub, comment: Comment, body: str) -> Comment:
    """Raises `NotFound` if someone has deleted it."""
    edited = await github.write("PATCH", _path(comment), {"body": body})
    return Comment(comment.id, comment.kind, edited.get("html_url", comment.url))


async def delete(github: GitHub, comment: Comment) -> None:
    with suppress(NotFound):
        await github.write("DELETE", _path(comment))


def _path(comment: Comment) -> str:
    return f"{_FAMILY[comment.kind]}/comments/{comment.id}"
