"""Before a job posts its comment: whether a run that is already working has taken its request, or may yet."""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace

from handbell.boot.recover import WORKING
from handbell.conversation.commands import is_only_stop, is_stop, needs_no_model
from handbell.conversation.records import records
from handbell.domain.errors import Answered, Problem, Skip
from handbell.domain.thread import Thread
from handbell.events.request import Request
from handbell.forge.protocol import Forge
from handbell.runner.log import Log
from handbell.text.templating import render

WAIT_SECONDS = 60
POLL_SECONDS = 3


def listens(request: Request) -> bool:
    """Whether this run hears the mentions that follow its own."""
    mode, inputs = request.mode, request.inputs
    is_brief = mode.trigger and needs_no_model(mode.trigger.words)
    return mode.has_tracking_comment and request.is_by_writer and not (inputs.prompt or inputs.dry_run or is_brief)


async def wait_for_other_runs(request: Request, forge: Forge, thread: Thread, log: Log) -> Thread:
    """Returns the thread as it is after the wait. Raises `Skip` if a run has the request, `Answered` for a `stop`."""
    job, post, trigger = forge.job, request.event.post, request.mode.trigger
    assert post and trigger
    stops = is_stop(trigger.words)
    may_be_taken = listens(request) or (stops and request.is_by_writer)
    may_skip = may_be_taken and job.is_first_attempt and request.event.action != "edited"
    deadline = time.monotonic() + (WAIT_SECONDS if may_be_taken else 0)
    while True:
        runs = records(thread)
        if may_skip and (taken := [each for each, marker in runs if post.key in marker.took.split("/")]):
            raise Skip("handed_over", f"A run that was already working took this request: {taken[0].url}")
        # A run that is run again does not wait for the comment that its vanished first attempt left open.
        others = [(each, marker) for each, marker in runs if f"({job.url})" not in each.body]
        working = [(each, marker) for each, marker in others if each.body.startswith(WORKING)]
        listening = [each for each, marker in working if marker.listens and (stops or marker.listens == job.identity)]
        if not listening or time.monotonic() >= deadline:
            break
        log.info(f"Waiting for the run that is working on this thread: {listening[0].url}")
        await asyncio.sleep(POLL_SECONDS)
        with suppress(Problem, TimeoutError):  # the next try may succeed, and the request is served in any case
            async with asyncio.timeout(max(deadline - time.monotonic(), POLL_SECONDS)):
                thread = await forge.thread(thread.number, is_pull=thread.pull is not None)
    if is_only_stop(trigger.words) or (stops and working):
        raise Answered(render("conversation/not_stopped.md", working=working, may_stop=request.is_by_writer))
    return thread


def after_other_runs(request: Request, thread: Thread) -> Request:
    """A review's event names the commit that it was made on. If a run has worked since, this one goes on from there."""
    event, subject = request.event, request.event.subject
    if not (subject and subject.pull and thread.pull and event.at) or thread.pull.is_fork:
        return request
    if not any((post.edited_at or post.created_at) >= event.at for post, _ in records(thread)):
        return request
    return replace(request, event=replace(event, subject=replace(subject, pull=thread.pull)))
