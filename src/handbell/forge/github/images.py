"""Downloads the images attached to a thread, so that the agent can look at them.

No token opens an attachment. But GitHub's rendering of a post holds a signed link to each, good for five minutes.
"""

import asyncio
import html
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import httpx2

from handbell.domain.errors import Problem
from handbell.domain.job import Job
from handbell.domain.thread import Post
from handbell.forge.github.client import GitHub

IMAGE_LIMIT = 20
IMAGE_BYTES = 10 * 2**20  # as much as GitHub lets anyone attach
IMAGE_SECONDS = 30  # for all of them

_SIGNED_ORIGIN = "https://private-user-images.githubusercontent.com"
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_RENDERED = re.compile(r'<img\b[^<>]*?\ssrc="(https?://[^"]+)"')
# What the model can look at, by how the file begins. Attachments have no extension, and a wrong one fails the request.
_FORMATS = {"png": rb"\x89PNG\r\n\x1a\n", "jpg": rb"\xff\xd8\xff", "gif": rb"GIF8[79]a", "webp": rb"(?s)RIFF....WEBP"}


@dataclass(frozen=True)
class _Attachment:
    url: str
    uuid: str
    holder: str  # the API path of the post that shows it


async def download_images(
    github: GitHub,
    http: httpx2.AsyncClient,
    job: Job,
    number: int,
    sources: Sequence[tuple[Post | None, str]],
    warn: Callable[[str], None],
) -> dict[str, Path]:
    """Maps URLs to files. A source is a post, or None for the opening text, and the text of it that the agent sees."""
    attachments = _attachments(job, number, sources)
    if len(attachments) > IMAGE_LIMIT:
        warn(f"The thread has {len(attachments)} images. Only {IMAGE_LIMIT} are downloaded, the newest first.")
        attachments = attachments[:IMAGE_LIMIT]
    renderings = {
        holder: asyncio.create_task(github.get(holder, accept="application/vnd.github.full+json"))
        for holder in {attachment.holder for attachment in attachments}
    }
    files: dict[str, Path] = {}

    async def download(attachment: _Attachment) -> None:
        try:
            async with asyncio.timeout(IMAGE_SECONDS):
                rendering = await asyncio.shield(renderings[attachment.holder])
                link = _signed_link(job, attachment, rendering.get("body_html") or "")
                files[attachment.url] = _save(job.downloads, attachment.uuid, await _fetch(http, link))
        except TimeoutError:
            warn(f"The image {attachment.url} was left out. It did not arrive within {IMAGE_SECONDS} seconds.")
        except Problem as problem:
            warn(f"The image {attachment.url} was left out. {problem}")

    try:
        await asyncio.gather(*map(download, attachments))
    finally:
        for task in renderings.values():
            task.cancel()
    return files


def _attachments(job: Job, number: int, sources: Sequence[tuple[Post | None, str]]) -> list[_Attachment]:
    """Most wanted first: those of the newest post, which is the request, of the opening text, then of the rest."""
    posts = sorted(((post, text) for post, text in sources if post), key=lambda s: (s[0].created_at, s[0].id))[::-1]
    opening = [source for source in sources if source[0] is None]
    # Under `user-attachments/assets` today; older posts and Enterprise Server have other paths, and a `media` host.
    address = rf"https?://(?:media\.)?{re.escape(job.host)}/(?:[\w.-]+/){{0,3}}(?:assets|files)/(?:\d+/)?({_UUID})"
    reference = re.compile(rf"""(?:\]\(|\]:|src=)[\s<"']{{0,9}}({address})""", re.IGNORECASE)
    found: dict[str, _Attachment] = {}
    for post, text in (*posts[:1], *opening, *posts[1:]):
        for url, uuid in reference.findall(text):
            found.setdefault(url, _Attachment(url, uuid.lower(), _api_path(number, post)))
    return list(found.values())


def _api_path(number: int, post: Post | None) -> str:
    if post is None:
        return f"issues/{number}"
    folder = {"comment": "issues/comments", "inline": "pulls/comments", "review": f"pulls/{number}/reviews"}[post.kind]
    return f"{folder}/{post.id}"


def _signed_link(job: Job, attachment: _Attachment, body_html: str) -> str:
    """Authors choose some of what is rendered, so only a link to GitHub's own storage counts."""
    origins = (_SIGNED_ORIGIN, job.server_url, job.server_url.replace("://", "://media."))
    for link in map(html.unescape, _RENDERED.findall(body_html)):
        address, _, signature = link.partition("?")
        if signature and attachment.uuid in address and address.startswith(tuple(f"{o}/" for o in origins)):
            return link
    raise Problem("GitHub gave no signed link for it.")


async def _fetch(http: httpx2.AsyncClient, link: str) -> bytes:
    content = bytearray()
    try:
        async with http.stream("GET", link) as response:
            if not response.is_success:
                raise Problem(f"Its download was answered with HTTP {response.status_code}.")
            async for chunk in response.aiter_bytes():
                content += chunk
                if len(content) > IMAGE_BYTES:
                    raise Problem(f"It is larger than {IMAGE_BYTES // 2**20} MB.")
    except (httpx2.RequestError, httpx2.InvalidURL) as error:
        raise Problem(f"Its download failed ({type(error).__name__}).") from error
    return bytes(content)


def _save(folder: Path, name: str, content: bytes) -> Path:
    extension = next((extension for extension, start in _FORMATS.items() if re.match(start, content)), None)
    if extension is None:
        raise Problem("It is not a PNG, JPEG, GIF or WebP file.")
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"image-{name}.{extension}"
    path.write_bytes(content)
    return path
