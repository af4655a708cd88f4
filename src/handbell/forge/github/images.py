"""No token opens an attachment on GitHub. But its rendering of a post links to each, signed for five minutes."""

import asyncio
import html
import re
from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path
from typing import Any

from handbell.domain.errors import Problem
from handbell.domain.job import Job
from handbell.domain.thread import Post
from handbell.forge.github.client import GitHub
from handbell.forge.images import Attachment, download, find_attachments

_SIGNED_ORIGIN = "https://private-user-images.githubusercontent.com"
_RENDERED = re.compile(r'<img\b[^<>]*?\ssrc="(https?://[^"]+)"')


async def download_images(
    github: GitHub, number: int, sources: Sequence[tuple[Post | None, str]], warn: Callable[[str], None]
) -> dict[str, Path]:
    job = github.job
    renderings: dict[str, asyncio.Task[Any]] = {}

    async def fetch(attachment: Attachment) -> AsyncIterator[bytes]:
        if (holder := _api_path(number, attachment.post)) not in renderings:
            renderings[holder] = asyncio.create_task(github.get(holder, accept="application/vnd.github.full+json"))
        rendering = await asyncio.shield(renderings[holder])
        async with github.http.stream("GET", _signed_link(job, attachment, rendering.get("body_html") or "")) as answer:
            if not answer.is_success:
                raise Problem(f"Its download was answered with HTTP {answer.status_code}.")
            async for chunk in answer.aiter_bytes():
                yield chunk

    # Under `user-attachments/assets` today; older posts and Enterprise Server have other paths, and a `media` host.
    address = rf"https?://(?:media\.)?{re.escape(job.host)}/(?:[\w.-]+/){{0,3}}(?:assets|files)/(?:\d+/)?"
    try:
        return await download(find_attachments(address, sources), fetch, job.downloads, warn)
    finally:
        for task in renderings.values():
            task.cancel()


def _api_path(number: int, post: Post | None) -> str:
    if post is None:
        return f"issues/{number}"
    folder = {"comment": "issues/comments", "inline": "pulls/comments", "review": f"pulls/{number}/reviews"}[post.kind]
    return f"{folder}/{post.id}"


def _signed_link(job: Job, attachment: Attachment, body_html: str) -> str:
    """Authors choose some of what is rendered, so only a link to GitHub's own storage counts."""
    origins = (_SIGNED_ORIGIN, job.server_url, job.server_url.replace("://", "://media."))
    for link in map(html.unescape, _RENDERED.findall(body_html)):
        address, _, signature = link.partition("?")
        if signature and attachment.uuid in address and address.startswith(tuple(f"{o}/" for o in origins)):
            return link
    raise Problem("GitHub gave no signed link for it.")
