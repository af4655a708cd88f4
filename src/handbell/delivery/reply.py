"""The run's comment: posted once, edited in place, and posted afresh if someone deletes it."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from handbell.domain.event import Event
from handbell.domain.thread import Thread
from handbell.github import comments
from handbell.github.client import GitHub
from handbell.github.comments import Comment
from handbell.github.errors import Invalid, NotFound
from handbell.runner.journal import Journal
from handbell.templating import render
from handbell.text.marker import Marker, read_marker
from handbell.text.outgoing import outgoing
from handbell.text.split import BODY_LIMIT, split

PART_LIMIT = BODY_LIMIT - 4000  # leaves room for the marker and a note


class Reply:
    def __init__(self, github: GitHub, event: Event, journal: Journal, redact: Callable[[str], str], sticky: str):
        """`sticky` names the one comment that every run of this job reuses. It is empty for a comment of its own."""
        assert event.subject
        self.sticky = sticky
        self.comment: Comment | None = None
        self._github, self._journal, self._redact = github, journal, redact
        self._number = event.subject.number
        self._thread_start = event.spot.thread_start if event.spot and not sticky else None
        self._old_parts: list[Comment] = []
        self._earlier: Awaitable[Thread] | None = None
        self._turn = asyncio.Lock()
        self._posting: asyncio.Task[None] | None = None

    def adopt(self, thread: Awaitable[Thread]) -> None:
        """Has the first write take over an earlier run's sticky comment, with the comments that continued it."""
        self._earlier = thread

    def _find_sticky(self, thread: Thread) -> None:
        for post in thread.comments:
            if post.is_own and (marker := read_marker(post.body)) and marker.sticky == self.sticky:
                found = Comment(post.id, "comment", post.url)
                if marker.kind == "part":
                    self._old_parts.append(found)
                elif self.comment is None:
                    self._hold(found)

    async def show_progress(self, text: str = "") -> Comment | None:
        if not self._github.is_dry_run:  # which shows only how the comment would have ended
            first, *rest = split(outgoing(text, self._redact), PART_LIMIT) or [""]
            body = render("delivery/working.md", job=self._github.job, text=first, is_cut=bool(rest))
            await self._write(f"{body}\n\n{Marker('answer', self.sticky)}")
        return self.comment

    async def close(self, parts: Sequence[str], *, branch: str = "", base: str = "") -> None:
        first, *rest = parts
        await self._write(f"{first}\n\n{Marker('answer', self.sticky, branch, base)}")
        for part in rest:
            await self._post(f"{part}\n\n{Marker('part', self.sticky)}")
        while self._old_parts:
            await comments.delete(self._github, self._old_parts.pop())

    async def _write(self, body: str) -> None:
        async with self._turn:
            await self._write_in_turn(body)

    async def _write_in_turn(self, body: str) -> None:
        if self._earlier:
            thread = await asyncio.shield(self._earlier)
            self._earlier = None
            self._find_sticky(thread)
        if self._posting:
            await asyncio.wait([self._posting])
        if self.comment:
            with suppress(NotFound):
                self.comment = await comments.edit(self._github, self.comment, body)
                return

        async def post() -> None:
            self._hold(await self._post(body))

        # It outlives a cancel, since a comment whose id never arrived could not be closed.
        self._posting = asyncio.create_task(post())
        await asyncio.shield(self._posting)

    async def _post(self, body: str) -> Comment:
        if self._thread_start:
            with suppress(NotFound, Invalid):  # the thread is gone, or a pending review blocks replies
                return await comments.post(self._github, self._number, body, reply_to=self._thread_start)
        return await comments.post(self._github, self._number, body)

    def _hold(self, comment: Comment) -> None:
        self.comment = comment
        if not self._github.is_dry_run:
            self._journal.note_comment(comment.kind, comment.id)
