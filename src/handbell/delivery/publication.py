"""Gets the work, the review and the answer to GitHub: side by side, and the most valuable first."""

import asyncio
from dataclasses import dataclass

from handbell.delivery.closing import Closing, choose_answer, closing_parts
from handbell.delivery.debts import Debts, OwedComment
from handbell.delivery.receipt import Receipt
from handbell.delivery.review import submit_review
from handbell.delivery.saving import Saving
from handbell.delivery.steps import COMMENT_BY, EARLY_COMMENT_AT, LOCAL_BY, PUSH_BY, Steps
from handbell.domain.ledger import Progress, Published
from handbell.domain.outcome import Outcome
from handbell.domain.plan import Branch
from handbell.forge.errors import ForgeError
from handbell.runner.services import Services
from handbell.templating import render
from handbell.text.outgoing import outgoing
from handbell.text.split import split


@dataclass(frozen=True)
class Publication:
    services: Services
    debts: Debts
    outcome: Outcome  # the agent's, before any failure of delivery's own
    steps: Steps
    receipt: Receipt

    async def publish(self) -> None:
        attempt = self.steps.attempt
        saving = asyncio.gather(self._save(), attempt("Posting the review", self._review(), after_cancel=PUSH_BY))
        if not await self.services.deadlines.wait(saving, after_cancel=EARLY_COMMENT_AT):
            # GitHub is slow, and there may be time for this one edit only.
            await attempt("Posting the answer", self._close(is_early=True), after_cancel=COMMENT_BY, matters=False)
        await saving
        await attempt("Opening the pull request", self._open_pull_request(), after_cancel=PUSH_BY, matters=False)
        await asyncio.gather(
            attempt("Posting the answer", self._close(is_early=False), after_cancel=COMMENT_BY),
            attempt("Putting back the checkout", self._put_back(), after_cancel=LOCAL_BY, matters=False),
        )

    async def _save(self) -> None:
        if work := self.debts.work:
            await Saving(self.services, work, self.steps, self.receipt).save(finished=self.outcome.succeeded)

    async def _review(self) -> None:
        if owed := self.debts.review:
            ledger, redact, finished = self.services.ledger, self.services.log.redact, self.outcome.succeeded
            url = await submit_review(owed.forge, owed.thread, owed.commit, ledger, redact, finished=finished)
            self.receipt.review_url = url or ""

    async def _open_pull_request(self) -> None:
        work, branch = self.debts.work, self._own_branch_with_work
        if not (work and work.subject and branch and self._verdict.succeeded):
            return
        wanted, subject = work.inputs.create_pull_request, work.subject
        if wanted == "false":
            return
        elsewhere = self.services.job.repository if work.clone.is_foreign else ""
        text = render("delivery/pull_request.md", subject=subject, repository=elsewhere, answer=self._answer)
        body = split(outgoing(text, self.services.log.redact))[0]
        try:
            self.receipt.pull_request_url = await work.clone.forge.open_pull_request(
                head=branch.name,
                base=branch.base,
                title=subject.title,
                body=body,
                draft=wanted == "draft",
            )
        except ForgeError as error:
            self.receipt.notes.append(f"The pull request was not opened. {error}")
            raise

    async def _close(self, *, is_early: bool) -> None:
        job, receipt, owed, work = self.services.job, self.receipt, self.debts.comment, self.debts.work
        if not (owed and await self._is_due(owed)):
            return
        receipt.unposted = "" if receipt.has_commented else self._answer
        closing = Closing(
            job=work.clone.forge.job if work else job,
            job_url=job.url,
            subject=owed.subject,
            asker=owed.mode.asker,
            outcome=self._verdict,
            seconds=self.services.deadlines.elapsed,
            answer=self._answer,
            branch=work.branch if work else None,
            receipt=receipt,
            is_early=is_early,
            shows_patch=not owed.inputs.dry_run,
            troubles=[failure.message for failure in self.steps.failures if failure.cause != self._verdict.cause],
        )
        first, *rest = closing_parts(closing, self.services.log.redact)
        receipt.comment_url = await owed.reply.close(first, self._own_branch_with_work)
        if not (is_early and rest):  # the last closing posts them, and only once
            await owed.reply.continue_with(rest)
            receipt.has_commented, receipt.unposted = True, ""

    async def _put_back(self) -> None:
        if self.debts.worktree:
            await self.debts.worktree.leave(keep_work=self.receipt.only_in_checkout)

    async def _is_due(self, owed: OwedComment) -> bool:
        """In agent mode the final message may not be meant for the public, unless someone is waiting for it."""
        ledger = self.services.ledger
        if owed.mode.has_tracking_comment or ledger.last(Progress) or await owed.reply.has_earlier():
            return True
        return bool(owed.mode.trigger or owed.reply.sticky) and not (self._verdict.succeeded and ledger.last(Published))

    @property
    def _verdict(self) -> Outcome:
        return self.steps.verdict(self.outcome)

    @property
    def _answer(self) -> str:
        update, call = self.services.ledger.last(Progress), self.debts.transcript.last_call
        was_last = bool(update and call.get("input", {}).get("body") == update.body)
        return choose_answer(
            update.body if update else "",
            self.outcome.answer,
            update_was_last=was_last and not self.outcome.gets_wrap_up,
        )

    @property
    def _own_branch_with_work(self) -> Branch | None:
        branch, delivered = self.debts.work and self.debts.work.branch, self.receipt.delivered
        return branch if branch and branch.is_own and delivered and delivered.on_branch else None
