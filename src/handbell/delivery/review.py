"""Posts the findings and the verdict of a run as one review, and resolves the threads that it has settled."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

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
from handbell.domain.thread import Thread
from handbell.forge.errors import Forbidden, Invalid, NotFound, RateLimited, Unavailable
from handbell.forge.protocol import Forge
from handbell.text.marker import Marker, outgoing
from handbell.text.split import BODY_LIMIT, split
from handbell.text.templating import render

SAFE_INLINE_COUNT = 30  # with more comments on lines, GitHub may time out or take the review for spam


@dataclass(frozen=True)
class Draft:
    """One form in which the review can be sent."""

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


async def submit_review(
    forge: Forge,
    thread: Thread,
    commit: str,
    ledger: Ledger,
    redact: Callable[[str], str],
    *,
    finished: bool,
    diff: str = "",
) -> str | None:
    """Returns the review's URL, which is empty if it was withheld, or None if there was nothing to post."""
    verdict = ledger.last(Verdict) or Verdict("comment", "")
    findings = [finding for finding in ledger.all(Finding) if not finding.is_posted]
    if not findings and verdict == Verdict("comment", ""):
        return None
    words, lines = ".".join(each.fingerprint for each in findings), ".".join(each.line_fingerprint for each in findings)
    marker = Marker("review", fingerprint=words, lines=lines, job=forge.job.identity, run=forge.job.attempt)
    marker = marker.finished_on(diff if finished else "", ledger.count_findings())
    sender, draft = _Sender(forge, thread, commit, redact, marker), Draft(verdict, findings, finished)
    try:
        url, overflow = await sender.send(draft)
        ledger.add(Published("a review", url))
        for part in [] if ledger.gate_withheld else overflow:  # the summary shows a withheld review whole
            await forge.post_comment(thread.number, f"{part}\n\n{Marker('part')}")
    except BaseException:  # a cancel too: the job's summary is then the one place left for the findings
        text = sender.text(draft, stands_alone=True)
        ledger.add(Withheld(f"POST pulls/{thread.number}/reviews", text, by_gate=False))
        raise
    return url


async def resolve_threads(forge: Forge, ledger: Ledger) -> None:
    for opened in {each.thread.id: each.thread for each in ledger.all(Resolution)}.values():
        with suppress(NotFound):  # someone has deleted it
            await forge.for_tools().resolve_thread(opened)
        ledger.add(EarlierFinding(opened.id, stands=False))


@dataclass(frozen=True)
class _Sender:
    forge: Forge
    thread: Thread
    commit: str
    redact: Callable[[str], str]
    marker: Marker

    async def send(self, draft: Draft) -> tuple[str, list[str]]:
        """Returns the URL and the text that did not fit.

        GitHub refuses a review whole, without saying reliably for which part. So the verdict is given up first, then
        the anchors instead, then both, and at last the form of a review.
        """
        counts = {len(draft.inline), min(len(draft.inline), SAFE_INLINE_COUNT), 0}
        refusal = ""
        for count in sorted(counts, reverse=True):
            try:
                return await self._post(draft.with_anchors(count))
            except (Invalid, Forbidden) as error:
                refusal = "" if draft.event == "comment" else error.detail or error.cause
            except (Unavailable, RateLimited):
                if count <= SAFE_INLINE_COUNT:
                    raise
        body, *overflow = self._bodies(replace(draft.with_anchors(0), refusal=refusal))
        return (await self.forge.post_comment(self.thread.number, body)).url, overflow

    def text(self, draft: Draft, *, stands_alone: bool = False) -> str:
        """The review's text. One that `stands_alone` also has what GitHub shows apart: verdict and line comments."""
        known = {"job": self.forge.job, "number": self.thread.number, "commit": self.commit}
        text = render("delivery/review.md", **known, draft=draft, stands_alone=stands_alone)
        return outgoing(text, self.redact)

    async def _post(self, draft: Draft) -> tuple[str, list[str]]:
        body, *overflow = self._bodies(draft)
        shown = self.text(draft, stands_alone=True)
        try:
            url = await self.forge.post_review(self.thread, self.commit, draft.event, body, draft.inline, shown=shown)
        except (Invalid, Forbidden) as error:
            if draft.event == "comment":
                raise
            return await self._post(replace(draft, refusal=error.detail or error.cause))
        return url, overflow

    def _bodies(self, draft: Draft) -> list[str]:
        ending = f"\n\n{self.marker}"
        first, *rest = split(self.text(draft), BODY_LIMIT - len(ending))
        return [first + ending, *rest]
