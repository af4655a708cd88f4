"""Downloads the images attached to a thread, so that the agent can look at them."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import httpx2

from handbell.domain.errors import Problem
from handbell.domain.thread import Post

IMAGE_LIMIT = 20
IMAGE_BYTES = 10 * 2**20  # as much as GitHub lets anyone attach
IMAGE_SECONDS = 30  # for all of them

_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
# What the model can look at, by how the file begins. Attachments have no extension, and a wrong one fails the request.
_FORMATS = {"png": rb"\x89PNG\r\n\x1a\n", "jpg": rb"\xff\xd8\xff", "gif": rb"GIF8[79]a", "webp": rb"(?s)RIFF....WEBP"}


@dataclass(frozen=True)
class Attachment:
    url: str
    uuid: str
    post: Post | None  # that shows it; None for the opening text


def find_attachments(address: str, sources: Sequence[tuple[Post | None, str]]) -> list[Attachment]:
    """Most wanted first: those of the newest post, which is the request, of the opening text, then of the rest.

    `address` is a pattern for an attachment's URL, up to its id.
    """
    posts = sorted(((post, text) for post, text in sources if post), key=lambda s: (s[0].created_at, s[0].id))[::-1]
    opening = [source for source in sources if source[0] is None]
    reference = re.compile(rf"""(?:\]\(|\]:|src=)[\s<"']{{0,9}}({address}({_UUID}))""", re.IGNORECASE)
    found: dict[str, Attachment] = {}
    for post, text in (*posts[:1], *opening, *posts[1:]):
        for url, uuid in reference.findall(text):
            found.setdefault(url, Attachment(url, uuid.lower(), post))
    return list(found.values())


async def download(
    attachments: Sequence[Attachment],
    fetch: Callable[[Attachment], AsyncIterator[bytes]],
    folder: Path,
    warn: Callable[[str], None],
) -> dict[str, Path]:
    if len(attachments) > IMAGE_LIMIT:
        warn(f"The thread has {len(attachments)} images. Only {IMAGE_LIMIT} are downloaded, the newest first.")
    files: dict[str, Path] = {}

    async def download_one(attachment: Attachment) -> None:
        try:
            async with asyncio.timeout(IMAGE_SECONDS):
                files[attachment.url] = _save(folder, attachment.uuid, await _content(fetch(attachment)))
        except TimeoutError:
            warn(f"The image {attachment.url} was left out. It did not arrive within {IMAGE_SECONDS} seconds.")
        except Problem as problem:
            warn(f"The image {attachment.url} was left out. {problem}")

    await asyncio.gather(*map(download_one, attachments[:IMAGE_LIMIT]))
    return files


async def _content(chunks: AsyncIterator[bytes]) -> bytes:
    content = bytearray()
    try:
        async for chunk in chunks:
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
