"""Listens to the thread while the agent works, and takes each new request exactly once."""

import asyncio
import random
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from handbell.conversation.commands import first_command, is_stop
from handbell.conversation.mentions import earlier_posts, mentions, message_for, served_kinds
from handbell.conversation.records import claiming
from handbell.delivery.reply import Reply
from handbell.domain.errors import Problem
from handbell.domain.ledger import Published
from handbell.domain.thread import Post, Thread
from handbell.events.request import Request
from handbell.forge.errors import RateLimited
from handbell.forge.protocol import Forge
from handbell.runner.services import Services
from handbell.text.templating import render

REQUEST_LIMIT = 20  # the comment has room for their links
TURNS_NEEDED = 3  # to take a request: the turn under way, one to act, and one to answer
CALL_SECONDS = 10
REACTION_SECONDS = 2
FIRST_PAUSE, LONGEST_PAUSE = 5, 300  # after a failure


@dataclass
class Listener:
    services: Services
    request: Request
    forge: Forge  # used for nothing else, since it counts the requests that listening costs
    reply: Reply
    thread: Thread
    nonce: str
    turns_left: Callable[[], float]

    def __post_init__(self) -> None:
        self._settled = earlier_posts(self.request, self.services.job, self.thread)
        self._kinds = served_kinds(self.services.job)
        self._inbox: list[str] = []
        self._taking = asyncio.Lock()
        self._is_open = not self.request.choices.plans_only  # a run that cannot edit hears only `stop`

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[None]:
        task = asyncio.create_task(self._listen())
        try:
            yield
        finally:
            task.cancel()

    def new_messages(self) -> list[str]:
        """Each is returned once. handbell's own words come last, since `@path` in the last block attaches a file."""
        messages, self._inbox = self._inbox, []
        return [*messages, render("conversation/after_mentions.md")] if messages else []

    async def last_messages(self) -> list[str]:
        """Like `new_messages`, when the agent has finished. If there are none, no request is taken any more."""
        async with self._taking:
            if not self.services.ledger.has_pushed_every_edit:  # a `stop` since the last look can still prevent that
                with suppress(Problem, TimeoutError):
                    await self._read_thread()
                    await self._new_requests()
            self._is_open = bool(self._inbox)
            return self.new_messages()

    async def _listen(self) -> None:
        pause, heard = FIRST_PAUSE, self.thread
        with suppress(Problem):  # a `stop` may have come while the job was queued
            await self._new_requests()
        while not self.reply.stopped_by:
            try:
                # The thread is read at once only after a failure, or if `_take` has seen news in passing.
                if pause == FIRST_PAUSE and _foreign_posts(heard) == _foreign_posts(self.thread):
                    await self.forge.wait_for_posts(self.thread)
                heard = await self._read_thread()
                requests = await self._new_requests()
                async with self._taking:
                    if requests and self._is_open and self.turns_left() >= TURNS_NEEDED:
                        await self._take(requests)
                pause = FIRST_PAUSE
            except (Problem, TimeoutError) as error:
                self.services.log.info(f"Listening failed, so a new mention may be left to its own job. {error}")
                await asyncio.sleep(max(pause, error.wait if isinstance(error, RateLimited) else 0) + random.random())
                pause = min(2 * pause, LONGEST_PAUSE)

    async def _read_thread(self) -> Thread:
        async with asyncio.timeout(CALL_SECONDS):
            self.thread = await self.forge.thread(self.thread.number, is_pull=self.thread.pull is not None)
        return self.thread

    async def _new_requests(self) -> list[Post]:
        """Those that this run may take. A `stop` among them ends the run."""
        by_agent, requests = {each.url for each in self.services.ledger.all(Published)}, []
        for post, words in mentions(self.request, self.thread, besides=self._settled):
            is_free = post.kind in self._kinds and not (first_command(words) or self._is_claimed_elsewhere(post))
            is_wanted = (is_free or is_stop(words)) and post.url not in by_agent
            if not (is_wanted and await self.forge.can_write(post.author.login)):
                self._settled.add(post.key)
            elif is_stop(words):
                self.reply.stopped_by = post
                self.services.deadlines.cancel()
                await asyncio.shield(self._react(post))
                return []
            else:
                requests.append(post)
        return requests[: REQUEST_LIMIT - len(self.reply.taken)]

    async def _take(self, requests: list[Post]) -> None:
        """Claims them, and then looks again: another job may have claimed one, or only the answer may be lost."""
        before, seen = self.reply.taken, self.thread
        is_recorded = await self.reply.record([*before, *requests])
        try:
            await self._read_thread()
            is_recorded = is_recorded or any(map(self._is_own, claiming(self.thread, requests[0])))
        except (Problem, TimeoutError):
            is_recorded = True  # if it is, the request's own job is skipped: better served twice than never
        taken = [post for post in requests if is_recorded and not self._is_claimed_elsewhere(post)]
        if taken != requests:
            await self.reply.record([*before, *taken])
        for post in taken:
            self._settled.add(post.key)
            message = await message_for(post, self.request, self.forge, seen, self.nonce, self.services.log)
            self._inbox.append(message)
            self.services.log.info(f"Taking another request, by {post.author.login}: {post.url}")
        await asyncio.gather(*map(self._react, taken))
        if taken != requests:  # two runs may both have given way, so look again
            raise Problem("Another run claimed it too." if is_recorded else "The run's comment could not be edited.")

    async def _react(self, post: Post) -> None:
        with suppress(Problem, TimeoutError):  # the comment's link says the same
            await asyncio.wait_for(self.forge.react(post), REACTION_SECONDS)

    def _is_claimed_elsewhere(self, post: Post) -> bool:
        return not all(map(self._is_own, claiming(self.thread, post)))

    def _is_own(self, record: Post) -> bool:
        return self.reply.comment is not None and record.id == self.reply.comment.id


def _foreign_posts(thread: Thread) -> set[str]:
    return {post.key for post in thread.posts if not post.is_own}
