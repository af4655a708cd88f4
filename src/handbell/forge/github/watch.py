"""Notices new posts on a thread with conditional requests, which GitHub does not count while nothing changes.

The run edits its own comment every few seconds, so a page that holds that comment would hardly ever be unchanged.
Each list is therefore watched through two pages of one item: the empty one after its end, and that of the last post
by somebody else, which changes when a post is deleted and the end moves.
"""

import asyncio
import time
from collections.abc import Iterator

from handbell.domain.thread import Thread
from handbell.forge.github.client import GitHub

POLL_SECONDS = 4
REREAD_SECONDS = 300  # for whatever the pages do not show
BURST, PER_HOUR = 60, 120  # counted requests. The last poll may exceed them, so they leave room below 200 an hour

_LISTS = {"comment": "issues/{}/comments", "inline": "pulls/{}/comments", "review": "pulls/{}/reviews"}


class Watch:
    def __init__(self, github: GitHub) -> None:
        self._github = github
        self._pages: dict[tuple[str, int], tuple[str, int | None]] = {}  # each with its ETag and its post's id
        self._budget_used_until, self._counted = time.monotonic(), 0

    async def wait(self, thread: Thread) -> None:
        for _ in range(REREAD_SECONDS // POLL_SECONDS):
            await asyncio.sleep(max(POLL_SECONDS, self._seconds_over_budget()))
            if any(await asyncio.gather(*(self._has_changed(*page) for page in _expected_pages(thread)))):
                return

    def _seconds_over_budget(self) -> float:
        now, seconds_each = time.monotonic(), 3600 / PER_HOUR
        self._budget_used_until = (
            max(self._budget_used_until, now) + (self._github.counted - self._counted) * seconds_each
        )
        self._counted = self._github.counted
        return self._budget_used_until - now - BURST * seconds_each

    async def _has_changed(self, path: str, page: int, expected: int | None) -> bool:
        etag, known = self._pages.get((path, page), ("", expected))
        if (answer := await self._github.get_if_changed(path, etag, per_page=1, page=page)) is None:
            return False
        etag, items = answer
        found = items[0]["id"] if items else None
        self._pages[path, page] = etag, found
        return found not in (expected, known)


def _expected_pages(thread: Thread) -> Iterator[tuple[str, int, int | None]]:
    for kind in _LISTS if thread.pull else ["comment"]:
        path = _LISTS[kind].format(thread.number)
        posts = sorted((post for post in thread.posts if post.kind == kind), key=lambda post: post.id)
        yield path, len(posts) + 1, None
        yield from [(path, page, post.id) for page, post in enumerate(posts, start=1) if not post.is_own][-1:]
