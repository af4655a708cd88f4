"""The text with which a run closes its comment."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from urllib.parse import quote, urlencode

from handbell.delivery.receipt import Receipt
from handbell.delivery.reply import PART_LIMIT
from handbell.domain.event import Subject
from handbell.domain.job import Job
from handbell.domain.outcome import Outcome
from handbell.domain.plan import Branch
from handbell.domain.thread import Account
from handbell.templating import render
from handbell.text.outgoing import outgoing
from handbell.text.split import split

PATCH_COMMENTS = 10
SIGN_OFF_LIMIT = 500


@dataclass(frozen=True, kw_only=True)
class Closing:
    job: Job  # with the repository that holds the work
    job_url: str
    subject: Subject
    asker: Account | None
    outcome: Outcome
    seconds: float
    answer: str
    receipt: Receipt
    branch: Branch | None = None
    is_early: bool = False  # the work may still be on its way
    shows_patch: bool = True
    troubles: Sequence[str] = ()


def choose_answer(update: str, final_message: str, *, update_was_last: bool) -> str:
    """After a last update the final message is a sign-off, unless it says more than the update did."""
    is_sign_off = update_was_last and len(final_message) <= max(len(update), SIGN_OFF_LIMIT)
    if is_sign_off or final_message.strip() in update:
        return update
    return f"{update}\n\n---\n\n{final_message}" if update.strip() and update not in final_message else final_message


def closing_parts(closing: Closing, redact: Callable[[str], str]) -> list[str]:
    """The comment's text, and that of the comments that continue it."""
    text = render("delivery/closing.md", **vars(closing), compare=lambda base, head: _compare_url(closing, base, head))
    parts = split(outgoing(text, redact), PART_LIMIT)
    patch = redact(closing.receipt.patch) if closing.shows_patch else ""
    chunks = list(islice(_chunks(patch), PATCH_COMMENTS + 1))
    for index, chunk in enumerate(chunks[:PATCH_COMMENTS], start=1):
        part = render("delivery/patch.md", chunk=chunk, index=index, count=len(chunks), limit=PATCH_COMMENTS)
        if index == 1 and len(f"{parts[-1]}{part}".encode()) < PART_LIMIT:
            parts[-1] += f"\n\n{part}"
        else:
            parts.append(part)
    return parts


def _compare_url(closing: Closing, base: str, head: str) -> str:
    body = render("delivery/pull_request.md", subject=closing.subject, repository="", answer="")
    query = urlencode({"quick_pull": 1, "title": closing.subject.title, "body": body}, quote_via=quote)
    return f"{closing.job.page}/compare/{quote(base)}...{quote(head)}?{query}"


def _chunks(patch: str) -> Iterator[str]:
    """Cut at line ends where there are any, and so that the pieces put together are the patch again."""
    start = 0
    while start < len(patch):
        fits = patch[start : start + PART_LIMIT].encode()[:PART_LIMIT].decode(errors="ignore")
        chunk = fits[: fits.rfind("\n") + 1] or fits
        yield chunk
        start += len(chunk)
