"""Closes the run's comment with what came of the run."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from handbell.delivery.deliverables import Delivery
from handbell.delivery.pull_request import holds_ci, link
from handbell.delivery.reply import PART_LIMIT
from handbell.domain.ledger import Progress, Published, Pushed
from handbell.domain.outcome import Ending
from handbell.domain.unpushed import Patch
from handbell.policy.writes import HEADS
from handbell.text.marker import outgoing
from handbell.text.split import split
from handbell.text.templating import render

PATCH_LIMIT = 500_000  # bytes, which is nine comments or ten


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


async def close_comment(delivery: Delivery, *, is_early: bool) -> None:
    """An early closing is for a slow forge, while the work may still be on its way."""
    run, ledger = delivery.run, delivery.services.ledger
    if not (run.reply and await should_comment(delivery)):
        return
    delivery.unposted = "" if delivery.has_commented else delivery.answer
    first, *rest = closing_parts(delivery, is_early=is_early)
    diff = run.review.diff if run.review and delivery.outcome.succeeded and not is_early else ""
    delivery.comment_url = await run.reply.close(
        first, *delivery.branch_to_continue, diff=diff, findings=ledger.count_findings(), cost=_cost(delivery)
    )
    if not (is_early and rest):  # the last closing posts them, and only once
        await run.reply.continue_with(rest)
        delivery.has_commented, delivery.unposted = True, ""


async def should_comment(delivery: Delivery) -> bool:
    """In agent mode the final message may not be meant for the public, unless someone is waiting for it."""
    ledger, request, reply = delivery.services.ledger, delivery.run.request, delivery.run.reply
    if not (request and reply):
        return False
    if request.mode.has_tracking_comment or ledger.last(Progress) or await reply.has_earlier():
        return True
    is_awaited = reply.sticky or (request.mode.trigger and not request.inputs.returns_structured_output)
    return bool(is_awaited) and not (delivery.outcome.succeeded and ledger.last(Published))


def closing_parts(delivery: Delivery, *, is_early: bool = False) -> list[str]:
    """The comment's text, and that of the comments that continue it."""
    services, run, ledger, outcome = delivery.services, delivery.run, delivery.services.ledger, delivery.outcome
    assert run.request
    patches = [] if ledger.gate_withheld else fit_patches(delivery.patches, PATCH_LIMIT)
    home = run.work.clone.forge.job if run.work else services.job  # with the repository that holds the work
    refs = [push.ref for push in ledger.all(Pushed) if push.repository.lower() == home.repository.lower()]
    models = (each.get("model", "") for each in run.transcript.messages if each.get("subtype") == "init")
    pull = run.thread and run.thread.pull
    is_updated = delivery.pull_request_url or (pull and ledger.pushed_to(pull.head_ref))
    left_out = defaultdict(list)
    for each in dict.fromkeys(delivery.left_out):
        left_out[each.reason].append(each.path)
    text = render(
        "delivery/closing.md",
        status=delivery,
        job=home,
        result=_result(delivery),
        is_early=is_early,
        left_out=left_out,
        patches=patches,
        compare=partial(link, delivery, home),
        holds_ci=is_updated and holds_ci(services.job, run.request.inputs.github_token, run.request.root),
        pushed=[ref.removeprefix(HEADS) for ref in refs if ref.startswith(HEADS)],
        failures=[failure.message for failure in delivery.steps.failures if failure.cause != outcome.cause],
        model=next(models, "") if run.request.choices.model else "",
    )
    parts = split(outgoing(text, services.secrets.redact), PART_LIMIT)
    for patch in patches:
        chunks = list(_chunks(patch.text))
        for index, chunk in enumerate(chunks, start=1):
            part = render("delivery/patch.md", chunk=chunk, base=patch.base, index=index, count=len(chunks))
            if len(f"{parts[-1]}{part}".encode()) < PART_LIMIT:
                parts[-1] += f"\n\n{part}"
            else:
                parts.append(part)
    return parts


def _result(delivery: Delivery) -> str:
    """What came of the run, by what handbell saw. The template has a heading for each."""
    ledger, delivered = delivery.services.ledger, delivery.delivered
    if not delivery.outcome.succeeded:
        return delivery.outcome.ending.value
    is_held = delivery.patches or any(each.reason != "uncommitted" for each in delivery.left_out)
    if delivery.has_pushed:
        return "partly pushed" if is_held or (delivered and delivered.conflicts) else "done"
    if delivery.review_url:
        return "reviewed"
    if is_held or delivery.left_out:
        return "not pushed"
    if ledger.last(Published) or ledger.last(Pushed):
        return "done"
    return "no changes" if delivery.branch else "finished"


def _cost(delivery: Delivery) -> str:
    """In dollars. It is empty if the run ended before Claude Code gave its estimate."""
    transcript = delivery.run.transcript
    if cost := max((message.get("total_cost_usd") or 0 for message in transcript.messages), default=0):
        return f"{cost:.4f}"
    return "" if transcript.turns or delivery.agents_outcome.ending is Ending.KILLED else "0"


def _chunks(patch: str) -> Iterator[str]:
    """Cut at line ends where there are any, and so that the pieces put together are the patch again."""
    start = 0
    while start < len(patch):
        fits = patch[start : start + PART_LIMIT].encode()[:PART_LIMIT].decode(errors="ignore")
        chunk = fits[: fits.rfind("\n") + 1] or fits
        yield chunk
        start += len(chunk)
