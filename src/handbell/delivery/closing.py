"""The text with which a run closes its comment."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from handbell.delivery.deliverables import DeliveryStatus
from handbell.delivery.pull_request import Proposal
from handbell.delivery.reply import PART_LIMIT
from handbell.domain.job import Job
from handbell.domain.outcome import Outcome
from handbell.domain.plan import Branch
from handbell.domain.thread import Account, Post
from handbell.domain.unpushed import Patch
from handbell.events.request import Choices
from handbell.text.marker import outgoing
from handbell.text.split import split
from handbell.text.templating import render

PATCH_LIMIT = 500_000  # bytes, which is nine comments or ten


@dataclass(frozen=True, kw_only=True)
class Closing:
    job: Job  # with the repository that holds the work
    job_url: str
    proposal: Proposal
    asker: Account | None
    outcome: Outcome
    seconds: float
    answer: str
    status: DeliveryStatus
    branch: Branch | None = None
    replaced: str = ""  # where the branch was before the agent forced it
    has_written: bool = False  # the agent itself wrote something to the forge
    pushed: Sequence[str] = ()  # the branches that moved in this run, by whoever's hand
    holds_ci: bool = False  # the pull request's workflows wait for an approval
    is_early: bool = False  # the work may still be on its way
    shows_patch: bool = True
    failures: Sequence[str] = ()
    taken: Sequence[Post] = ()  # the requests that the run took while it worked
    choices: Choices = field(default_factory=Choices)
    model: str = ""  # the one that was used, if the asker chose it

    @property
    def result(self) -> str:
        """What came of the run, by what handbell saw. The template has a heading for each."""
        status, delivered = self.status, self.status.delivered
        if not self.outcome.succeeded:
            return self.outcome.ending.value
        is_pushed = (
            delivered and self.branch and (delivered.last_pushed != self.branch.start or delivered.side_branches)
        )
        is_held = status.patches or any(each.reason != "uncommitted" for each in status.left_out)
        if is_pushed:
            return "partly pushed" if is_held or (delivered and delivered.conflicts) else "done"
        if status.review_url:
            return "reviewed"
        if is_held or status.left_out:
            return "not pushed"
        if self.has_written:
            return "done"
        return "no changes" if self.branch else "finished"


@dataclass(frozen=True)
class ShownPatch:
    text: str
    base: str
    cut: list[str]  # files that the text lacks
    redacted: list[str]


def fit_patches(patches: Sequence[Patch], room: int) -> list[ShownPatch]:
    shown = []
    for patch in patches:
        text, cut = patch.fitted(room)
        room -= len(text.encode())
        shown.append(ShownPatch(text, patch.base, cut, [file.path for file in patch.files if file.is_redacted]))
    return shown


def choose_answer(update: str, final_message: str) -> str:
    """The final message is always there. The agent's last update comes before it, unless one holds the other."""
    if update.strip() in final_message:
        return final_message
    if not final_message.strip() or f"\n{final_message.strip()}\n" in f"\n{update.strip()}\n":
        return update
    return f"{update}\n\n---\n\n{final_message}"


def closing_parts(closing: Closing, redact: Callable[[str], str]) -> list[str]:
    """The comment's text, and that of the comments that continue it."""
    patches = fit_patches(closing.status.patches, PATCH_LIMIT) if closing.shows_patch else []
    left_out = defaultdict(list)
    for each in dict.fromkeys(closing.status.left_out):
        left_out[each.reason].append(each.path)
    text = render(
        "delivery/closing.md",
        **vars(closing),
        result=closing.result,
        delivered=closing.status.delivered,
        left_out=left_out,
        patches=patches,
        compare=partial(closing.proposal.link, closing.job),
    )
    parts = split(outgoing(text, redact), PART_LIMIT)
    for patch in patches:
        chunks = list(_chunks(patch.text))
        for index, chunk in enumerate(chunks, start=1):
            part = render("delivery/patch.md", chunk=chunk, base=patch.base, index=index, count=len(chunks))
            if len(f"{parts[-1]}{part}".encode()) < PART_LIMIT:
                parts[-1] += f"\n\n{part}"
            else:
                parts.append(part)
    return parts


def _chunks(patch: str) -> Iterator[str]:
    """Cut at line ends where there are any, and so that the pieces put together are the patch again."""
    start = 0
    while start < len(patch):
        fits = patch[start : start + PART_LIMIT].encode()[:PART_LIMIT].decode(errors="ignore")
        chunk = fits[: fits.rfind("\n") + 1] or fits
        yield chunk
        start += len(chunk)
