"""Posts the findings and the verdict of a run as one review."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from urllib.parse import quote

from handbell.domain.ledger import Finding, Ledger, Published, Verdict, VerdictName
from handbell.domain.thread import Thread
from handbell.github import comments
from handbell.github.client import GitHub
from handbell.github.errors import Forbidden, Invalid
from handbell.github.reviews import post_review, review_marker
from handbell.templating import render
from handbell.text.marker import Marker
from handbell.text.outgoing import outgoing
from handbell.text.split import BODY_LIMIT, split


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

    def without_anchors(self) -> "Draft":
        return replace(self, findings=[replace(finding, in_diff=False) for finding in self.findings])


async def submit_review(
    github: GitHub, thread: Thread, commit: str, ledger: Ledger, redact: Callable[[str], str], *, finished: bool
) -> str | None:
    """Returns the review's URL, which is empty in a dry run, or None if there was nothing to post."""
    findings, verdict = ledger.all(Finding), ledger.last(Verdict) or Verdict("comment", "")
    if not findings and verdict == Verdict("comment", ""):
        return None
    url, overflow = await _Sender(github, thread, commit, redact).send(Draft(verdict, findings, finished))
    ledger.add(Published("a review", url))
    for part in overflow:
        await comments.post(github, thread.number, f"{part}\n\n{Marker('part')}")
    return url


@dataclass(frozen=True)
class _Sender:
    github: GitHub
    thread: Thread
    commit: str
    redact: Callable[[str], str]

    async def send(self, draft: Draft) -> tuple[str, list[str]]:
        """Returns the URL and the text that did not fit.

        GitHub refuses a review whole, without saying reliably for which part. So the verdict is given up first, then
        the anchors instead, then both, and at last the form of a review.
        """
        for form in [draft, draft.without_anchors()] if draft.inline else [draft]:
            while True:
                body, *overflow = self._bodies(form)
                try:
                    url = await post_review(self.github, self.thread, self.commit, form.event, body, form.inline)
                except (Invalid, Forbidden) as error:
                    if form.event == "comment":
                        break
                    form = replace(form, refusal=error.detail or error.cause)
                else:
                    return url, overflow
        return (await comments.post(self.github, self.thread.number, body)).url, overflow

    def _bodies(self, draft: Draft) -> list[str]:
        text = render(
            "delivery/review.md",
            draft=draft,
            commit=self.commit,
            unanchored=[(finding, self._link(finding)) for finding in draft.findings if not finding.in_diff],
        )
        ending = f"\n\n{review_marker(draft.findings)}"
        first, *rest = split(outgoing(text, self.redact), BODY_LIMIT - len(ending))
        return [first + ending, *rest]

    def _link(self, finding: Finding) -> str:
        repository = self.github.job.repository_url
        if finding.side == "LEFT":
            return f"{repository}/pull/{self.thread.number}/files"
        lines = "-".join(f"L{line}" for line in finding.ends)
        # Without `plain`, a Markdown file is shown rendered, with no lines to point at.
        return f"{repository}/blob/{self.commit}/{quote(finding.path)}?plain=1#{lines}"
