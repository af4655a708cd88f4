"""Posts, edits and deletes comments. A dry run's comments have the id 0 and no URL."""

import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from handbell.domain.thread import Comment, CommentKind
from handbell.forge.accounts import from_rest, is_same
from handbell.forge.client import Client
from handbell.forge.errors import NotFound

SEARCH_LIMIT = 10_000

_FAMILY = {"comment": "issues", "inline": "pulls"}


async def post(client: Client, number: int, body: str, *, reply_to: int | None = None) -> Comment:
    """Comments on an issue or pull request, or in the review thread whose first comment is `reply_to`."""
    kind: CommentKind = "inline" if reply_to else "comment"
    listing = f"{_FAMILY[kind]}/{number}/comments"
    sent = time.monotonic()

    async def find_existing() -> Any:
        me = await client.viewer()
        # An earlier run may have said the same, and so may this one: ours is newer than the request, and unclaimed.
        since = datetime.fromtimestamp(client.time_at(sent), UTC)
        recent = await client.pages(listing, limit=SEARCH_LIMIT, since=f"{since:%Y-%m-%dT%H:%M:%SZ}")
        matches = [
            comment
            for comment in recent
            if comment["id"] not in client.posted
            and datetime.fromisoformat(comment["created_at"]) >= since
            and is_same(from_rest(comment["user"]), me)
            and comment.get("in_reply_to_id") == reply_to
            and comment["body"].split() == body.split()
        ]
        return matches[-1] if matches else None

    path = f"{listing}/{reply_to}/replies" if reply_to else listing
    posted = await client.write("POST", path, {"body": body}, find_existing=find_existing)
    comment = Comment(posted.get("id", 0), kind, posted.get("html_url", ""))
    client.posted.add(comment.id)
    return comment


async def edit(client: Client, comment: Comment, body: str, *, retry: bool = True) -> Comment:
    """Raises `NotFound` if someone has deleted it."""
    edited = await client.write("PATCH", _path(comment), {"body": body}, retry=retry)
    return Comment(comment.id, comment.kind, edited.get("html_url", comment.url))


async def delete(client: Client, comment: Comment) -> None:
    with suppress(NotFound):
        await client.write("DELETE", _path(comment))


def _path(comment: Comment) -> str:
    return f"{_FAMILY[comment.kind]}/comments/{comment.id}"
