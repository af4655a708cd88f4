"""The run's comment: posted once, edited in place, and posted afresh if someone deletes it."""

import asyncio
import math
import time
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from handbell.domain.errors import Problem
from handbell.domain.thread import Comment, Post, Thread
from handbell.events.request import Request
from handbell.forge.errors import ForgeError, Invalid, NotFound, Unavailable
from handbell.forge.protocol import Forge
from handbell.forge.reviews import outdated_summaries
from handbell.runner.services import Services
from handbell.text.inert import Teams
from handbell.text.marker import Marker, outgoing, read_marker
from handbell.text.split import BODY_LIMIT, split
from handbell.text.templating import render

PART_LIMIT = BODY_LIMIT - 4000  # leaves room for the marker and a note
PROGRESS_SECONDS = 10
COSTS_KEPT = 200  # of the earlier runs that wrote a sticky comment


class Reply:
    def __init__(self, services: Services, request: Request, forge: Forge, sticky: str = "", summary_of: str = ""):
        """`sticky` names the one comment that every run of this job reuses. It is empty for a comment of its own.

        `summary_of` names the job, unless the comment answers a person.
        """
        event = request.event
        assert event.subject
        self.sticky = sticky
        self._marker = Marker("answer", sticky, job=summary_of, run=summary_of and forge.job.attempt)
        self._text = self._activity = ""
        self._quiet_until = -math.inf
        self._showing: asyncio.Task[bool] | None = None
        self.comment: Comment | None = None
        self.taken: Sequence[Post] = ()  # the requests that the run took while it worked
        self.stopped_by: Post | None = None
        self._forge, self._journal, self._redact = forge, services.journal, services.secrets.redact
        self._teams = Teams.of(forge.job, request.inputs)
        self._is_dry_run = request.inputs.dry_run
        self._request = event.post.key if event.post else ""
        self._number = event.subject.number
        self._thread_start = event.position.thread_start if event.position and not sticky else None
        self._old_parts: list[Comment] = []
        self._earlier: Awaitable[Thread] | None = None
        self._turn = asyncio.Lock()
        self._posting: asyncio.Task[None] | None = None

    def adopt(self, thread: Awaitable[Thread]) -> None:
        """Has the first write take over an earlier run's sticky comment, with the comments that continued it."""
        self._earlier = thread

    def claim(self, *, listens: bool) -> None:
        """Has the comment say which request it serves, so that no other run takes that, and whether it takes more."""
        self._marker = replace(self._marker, request=self._request, listens=self._forge.job.identity if listens else "")

    async def record(self, taken: Sequence[Post]) -> bool:
        """Tries one edit, after which the comment lists these requests. Returns whether the forge confirmed it."""
        async with self._turn:
            if self._showing:
                await asyncio.wait([self._showing])
            self.taken = taken
            return await self._try_edit()

    async def has_earlier(self) -> bool:
        """Whether an earlier run left a sticky comment, which would stay stale if this run did not write."""
        await self._find_earlier()
        return bool(self.comment or self._old_parts)

    async def _find_earlier(self) -> None:
        if not self._earlier:
            return
        thread = await asyncio.shield(self._earlier)
        self._earlier = None
        for post in thread.comments:
            marker, found = read_marker(post.body), Comment(post.id, "comment", post.url)
            if not (post.is_own and marker and marker.sticky == self.sticky):
                continue
            if marker.kind == "part":
                self._old_parts.append(found)
            elif self.comment is None:
                self._hold(found)
                self._marker = replace(self._marker, cost="/".join(marker.cost.split("/")[-COSTS_KEPT:]))

    async def show_progress(self, text: str = "") -> Comment | None:
        """With the agent's own text, if it has any."""
        if not self._is_dry_run:  # which shows only how the comment would have ended
            self._text, self._quiet_until = text, time.monotonic() + PROGRESS_SECONDS
            await self._write(self._working())
        return self.comment

    async def show_activity(self, activity: str) -> None:
        """Tries one edit, if there is news and the comment has been left alone for a while."""
        is_busy = self._turn.locked() or time.monotonic() < self._quiet_until
        if not self.comment or self._is_dry_run or is_busy or activity == self._activity:
            return
        self._activity = activity
        if not await self._try_edit():
            self._quiet_until = math.inf  # a forge in trouble is shown no more activity

    async def _try_edit(self) -> bool:
        async def edit() -> bool:
            with suppress(Problem):
                return bool(self.comment and await self._forge.edit_comment(self.comment, self._working(), retry=False))
            return False

        # It outlives a cancel and the next write waits for it: an abandoned edit could overwrite the answer.
        self._showing = asyncio.create_task(edit())
        return await asyncio.shield(self._showing)

    def _working(self) -> str:
        activity = outgoing(self._activity, self._redact)
        head = partial(render, "delivery/working.md", job=self._forge.job, activity=activity, taken=self.taken)
        room = PART_LIMIT - len(head(text="", is_cut=False).encode())
        first, *rest = split(outgoing(self._text, self._redact), room) or [""]
        body = head(text=first, is_cut=bool(rest))
        return f"{self._teams.inert(body)}\n\n{replace(self._marker, took=_keys(self.taken))}"

    async def fold_earlier(self, thread: Thread) -> None:
        """Folds the job's earlier summaries. A sticky comment has taken their place already."""
        if self._marker.job and not self.sticky and "folding" not in self._forge.job.platform.lacks:
            before = self.comment.id if self.comment else math.inf
            outdated = outdated_summaries(thread, self._marker.job, self._marker.run, before=before)
            await asyncio.gather(*map(self._forge.fold_comment, outdated))

    async def close(
        self, text: str, branch: str = "", base: str = "", *, diff: str = "", findings: int = 0, cost: str = ""
    ) -> str:
        """Returns the comment's URL. `branch` is the one that a later mention is to continue, and `base` its base.

        `diff` is the fingerprint of the diff on which the run finished.
        """
        text = self._teams.inert(text)
        async with self._turn:
            await self._find_earlier()
        took, costs = _keys([*self.taken, self.stopped_by]), "/".join(filter(None, (self._marker.cost, cost)))
        marker = replace(self._marker, branch=branch, base=base, took=took, listens="", cost=costs)
        marker = marker.finished_on(diff, findings)
        try:
            await self._write(f"{text}\n\n{marker}")
        except (Unavailable, Invalid):
            if (stuck := self.comment) is None:
                raise
            self.comment = None  # it cannot be edited, but a new one may be taken
            await self._write(f"{text}\n\n{marker}")
            self._old_parts.append(stuck)
        return self.comment.url if self.comment else ""

    async def continue_with(self, parts: Sequence[str]) -> None:
        for part in parts:
            await self._post(f"{self._teams.inert(part)}\n\n{replace(self._marker, kind='part', listens='', cost='')}")
        with suppress(ForgeError):  # the answer has arrived, and is not to be reported as lost
            while self._old_parts:
                await self._forge.delete_comment(self._old_parts.pop())

    async def _write(self, body: str) -> None:
        async with self._turn:
            await self._write_in_turn(body)

    async def _write_in_turn(self, body: str) -> None:
        await self._find_earlier()
        if under_way := [task for task in (self._posting, self._showing) if task]:
            await asyncio.wait(under_way)
        if self.comment:
            with suppress(NotFound):
                self.comment = await self._forge.edit_comment(self.comment, body)
                return

        async def post() -> None:
            self._hold(await self._post(body))

        if not self._is_dry_run:
            self._journal.note_posting("inline" if self._thread_start else "comment", self._number)
        # It outlives a cancel, since a comment whose id never arrived could not be closed.
        self._posting = asyncio.create_task(post())
        await asyncio.shield(self._posting)

    async def _post(self, body: str) -> Comment:
        if self._thread_start:
            with suppress(NotFound, Invalid):  # the thread is gone, or a pending review blocks replies
                return await self._forge.post_comment(self._number, body, reply_to=self._thread_start)
        return await self._forge.post_comment(self._number, body)

    def _hold(self, comment: Comment) -> None:
        self.comment = comment
        if not self._is_dry_run:
            self._journal.note_comment(comment.kind, comment.id, self.sticky)


def _keys(posts: Sequence[Post | None]) -> str:
    return "/".join(post.key for post in posts if post)
