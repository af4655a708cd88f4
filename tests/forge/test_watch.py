"""What listening to a thread on GitHub notices, and what it costs. The clock moves only when the code sleeps."""

import asyncio
import threading
from contextlib import suppress
from types import SimpleNamespace

import pytest

from handbell.forge.github import watch


class TimeIsUp(Exception):
    pass


@pytest.fixture
def listen(monkeypatch, github, forge):
    """Listens for some seconds, with `meanwhile` before each look. Returns the times at which the thread was read."""
    clock, real_sleep = SimpleNamespace(now=0.0), asyncio.sleep
    monkeypatch.setattr(watch, "time", SimpleNamespace(monotonic=lambda: clock.now))

    async def listen(subject, seconds, meanwhile, *, is_pull=False):
        async def sleep(pause):
            if threading.current_thread() is not threading.main_thread() or not pause:
                return await real_sleep(pause)
            clock.now += pause
            if clock.now > seconds:
                raise TimeIsUp
            return meanwhile(clock.now)

        monkeypatch.setattr(asyncio, "sleep", sleep)
        watching, reads = watch.Watch(forge.client), []
        with suppress(TimeIsUp):
            while True:
                await watching.wait(await forge.thread(subject.number, is_pull=is_pull))
                reads.append(clock.now)
        return reads

    return listen


def counted(github):
    return sum(request.status != 304 for request in github.requests)


async def test_the_runs_own_edits_cost_nothing(github, listen):
    issue = github.open_issue()
    github.comment(issue, "@claude fix it")
    own = github.comment(issue, "Working", by="github-actions[bot]")
    assert await listen(issue, 100, lambda now: github.edit(own, f"Working for {now}")) == []
    assert counted(github) == 3


async def test_a_comment_that_takes_a_deleted_ones_place_is_noticed(github, listen):
    issue = github.open_issue()
    typo = github.comment(issue, "@cluade also this")
    github.comment(issue, "Working", by="github-actions[bot]")

    def write_again(now):
        if now == 8:
            github.posts.remove(typo)
            github.comment(issue, "@claude also this")

    assert await listen(issue, 20, write_again) == [8]


async def test_a_flood_of_comments_costs_at_most_200_requests_an_hour(github, listen):
    issue = github.open_issue()
    assert await listen(issue, 3600, lambda _: github.comment(issue, "Me too"))
    assert counted(github) <= 200
