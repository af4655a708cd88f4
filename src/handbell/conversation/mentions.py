"""Which later posts on the thread ask something of a working run, and how the agent is told."""

import re
from collections.abc import Iterator
from dataclasses import replace

from handbell.boot.paths import read_plain
from handbell.domain.job import Job
from handbell.domain.thread import Event, Post, PostKind, Thread
from handbell.events.parse import POST_KINDS
from handbell.events.request import Request
from handbell.events.trigger import find_trigger
from handbell.forge.protocol import Forge
from handbell.prompt.compose import hunk_tail
from handbell.prompt.discussion import read_discussion
from handbell.runner.log import Log
from handbell.secrets.matcher import TOKEN_SHAPES
from handbell.text.sanitise import strip_invisible
from handbell.text.templating import render


def earlier_posts(request: Request, job: Job, thread: Thread) -> set[str]:
    """The keys of the posts that are no news to this run. For a job that is run again, none of the thread is."""
    own, at = request.event.post, request.event.at

    def is_later(post: Post) -> bool:
        if own and own.kind == post.kind and request.event.action != "edited":
            return post.id > own.id  # the forge counts whole seconds
        return at is not None and post.created_at >= at

    earlier = {post.key for post in thread.posts if not (job.is_first_attempt and is_later(post))}
    return earlier | ({own.key} if own else set())


def mentions(request: Request, thread: Thread, *, besides: set[str]) -> Iterator[tuple[Post, str]]:
    """Each mention by a person, as it was first written, with the words that follow it."""
    for post in sorted(thread.posts, key=lambda post: post.created_at):
        # With a personal token, what the agent posts looks like the words of that token's owner.
        if post.key in besides or post.is_own or post.author.is_bot or post.edited_at or post.is_hidden:
            continue
        if trigger := find_trigger(_event_of(post, request), request.inputs):
            yield post, trigger.words


def served_kinds(job: Job) -> set[PostKind]:
    """The kinds of post that start this workflow, as far as its file tells. The others are another workflow's."""
    path = job.variable("GITHUB_WORKFLOW_REF").partition("@")[0].removeprefix(f"{job.repository}/")
    workflow = read_plain(job.workspace / path, 1 << 20).decode(errors="replace")
    named = {kind for event, kind in POST_KINDS.items() if re.search(rf"(?m)^[^#\n]*\b{event}\b", workflow)}
    return named if workflow else set(POST_KINDS.values())


async def message_for(post: Post, request: Request, forge: Forge, thread: Thread, nonce: str, log: Log) -> str:
    discussion = read_discussion(thread, _event_of(post, request), request.inputs, forge.job)
    shown = replace(discussion, body="", items=())
    images = await forge.download_images(thread.number, shown.sources(), log.warning)
    place = next((each for each in thread.review_threads if post in each.posts), None)
    text = render("conversation/mention.md", discussion=shown, place=place, images=images, tail=hunk_tail, nonce=nonce)
    return TOKEN_SHAPES.redact(strip_invisible(text))


def _event_of(post: Post, request: Request) -> Event:
    return replace(request.event, action="created", actor=post.author, at=post.created_at, post=post, position=None)
