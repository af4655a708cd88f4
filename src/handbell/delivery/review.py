"""Posts the findings and the verdict of a run as one review, and resolves the threads that it has settled."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from handbell.delivery.deliverables import ReviewTarget
from handbell.domain.ledger import (
    EarlierFinding,
    Finding,
    Ledger,
    Published,
    Resolution,
    Verdict,
    VerdictName,
    Withheld,
)
from handbell.forge.errors import Forbidden, Invalid, NotFound, RateLimited, Unavailable
from handbell.forge.protocol import Forge
from handbell.text.marker import Marker, outgoing
from handbell.text.split import BODY_LIMIT, split
from handbell.text.templating import render

SAFE_INLINE_COUNT = 30  # with more comments on lines, GitHub may time out or take the review for spam


@dataclass(frozen=True)
class Draft:
    """One form in which the review can be sent."""

    target: ReviewTarget
    redact: Callable[[str], str]
    marker: Marker
    verdict: Verdict
    findings: Sequence[Finding]
    finished: bool
    refusal: str = ""  # GitHub's reason for not taking the verdict

    @property
    def event(self) -> VerdictName:
        withdrawn = self.refusal or (self.verdict.name == "approve" and not self.finished)
        return "comment" if withdrawn else self.verdict.name

    @property
    def inline(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.in_diff]

    def with_anchors(self, count: int) -> "Draft":
        """Moves all but the first `count` comments on lines into the text."""
        kept = set(self.inline[:count])
        return replace(self, findings=[replace(finding, in_diff=finding in kept) for finding in self.findings])

    def text(self, *, stands_alone: bool = False) -> str:
        """One that `stands_alone` also has what GitHub shows apart: the verdict and the comments on lines."""
        known = {"job": self.target.forge.job, "number": self.target.thread.number, "commit": self.target.commit}
        return outgoing(render("delivery/review.md", **known, draft=self, stands_alone=stands_alone), self.redact)

    def bodies(self) -> list[str]:
        ending = f"\n\n{self.marker}"
        first, *rest = split(self.text(), BODY_LIMIT - len(ending))
        return [first + ending, *rest]


async def submit_review(target: ReviewTarget, ledger: Ledger, redact: Callable[[str], str], *, finished: bool) -> str:
    """Returns the review's URL, which is empty if it was withheld, or if there was nothing to post."""
    verdict, job, number = ledger.last(Verdict) or Verdict("comment", ""), target.forge.job, target.thread.number
    findings = [finding for finding in ledger.all(Finding) if not finding.is_posted]
    if not findings and verdict == Verdict("comment", ""):
        return ""
    words, lines = ".".join(each.fingerprint for each in findings), ".".join(each.line_fingerprint for each in findings)
    marker = Marker("review", fingerprint=words, lines=lines, job=job.identity, run=job.attempt)
    marker = marker.finished_on(target.diff if finished else "", ledger.count_findings())
    draft = Draft(target, redact, marker, verdict, findings, finished)
    try:
        url, overflow = await _send(draft)
        ledger.add(Published("a review", url))
        for part in [] if ledger.gate_withheld else overflow:  # the summary shows a withheld review whole
            await target.forge.post_comment(number, f"{part}\n\n{Marker('part')}")
    except BaseException:  # a cancel too: the job's summary is then the one place left for the findings
        ledger.add(Withheld(f"POST pulls/{number}/reviews", draft.text(stands_alone=True), by_gate=False))
        raise
    return url


async def _send(draft: Draft) -> tuple[str, list[str]]:
    """Returns the URL and the text that did not fit.

    GitHub refuses a review whole, without saying reliably for which part. So the verdict is given up first, then the
    anchors instead, then both, and at last the form of a review.
    """
    forge, thread, commit, refusal = draft.target.forge, draft.target.thread, draft.target.commit, ""
    for count in sorted({len(draft.inline), min(len(draft.inline), SAFE_INLINE_COUNT), 0}, reverse=True):
        form = draft.with_anchors(count)
        while True:
            (body, *overflow), shown = form.bodies(), form.text(stands_alone=True)
            try:
                return await forge.post_review(thread, commit, form.event, body, form.inline, shown=shown), overflow
            except (Invalid, Forbidden) as error:
                refusal = "" if draft.event == "comment" else error.detail or error.cause
                if form.event == "comment":
                    break
                form = replace(form, refusal=refusal)
            except (Unavailable, RateLimited):
                if count <= SAFE_INLINE_COUNT:
                    raise
                break
    body, *overflow = replace(draft.with_anchors(0), refusal=refusal).bodies()
    return (await forge.post_comment(thread.number, body)).url, overflow


async def resolve_threads(forge: Forge, ledger: Ledger) -> None:
    for opened in {each.thread.id: each.thread for each in ledger.all(Resolution)}.values():
        with suppress(NotFound):  # someone has deleted it
            await forge.for_tools().resolve_thread(opened)
        ledger.add(EarlierFinding(opened.id, stands=False))
