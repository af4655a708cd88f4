"""Gets the work, the review and the answer to GitHub: side by side, and the most valuable first."""

import asyncio
from dataclasses import dataclass

from handbell.delivery.closing import Closing, choose_answer, closing_parts
from handbell.delivery.receipt import Receipt
from handbell.delivery.reply import Reply
from handbell.delivery.review import submit_review
from handbell.delivery.saving import asker_of, save_work
from handbell.delivery.steps import COMMENT_BY, LOCAL_BY, PATIENCE, PUSH_BY, Troubles
from handbell.domain.ledger import Progress, Published
from handbell.domain.outcome import Outcome
from handbell.domain.plan import Branch
from handbell.forge.github.client import GitHub
from handbell.forge.github.errors import GitHubError
from handbell.forge.github.pulls import open_or_update
from handbell.stages.state import Request, Run
from handbell.templating import render
from handbell.text.outgoing import outgoing
from handbell.text.split import split


@dataclass(frozen=True)
class Publication:
    run: Run
    request: Request
    outcome: Outcome  # the agent's, before any trouble of delivery's own
    troubles: Troubles
    receipt: Receipt

    async def publish(self) -> None:
        attempt = self.troubles.attempt
        saving = asyncio.gather(
            save_work(self.run, self.troubles, self.receipt, finished=self.outcome.succeeded),
            attempt("Posting the review", self._review(), after_cancel=PUSH_BY),
        )
        if not await self.run.deadlines.wait(saving, after_cancel=PATIENCE):
            # GitHub is slow, and there may be time for this one edit only.
            await attempt("Posting the answer", self._close(is_early=True), after_cancel=COMMENT_BY, matters=False)
        await saving
        await attempt("Opening the pull request", self._open_pull_request(), after_cancel=PUSH_BY, matters=False)
        await asyncio.gather(
            attempt("Posting the answer", self._close(is_early=False), after_cancel=COMMENT_BY),
            attempt("Putting back the checkout", self._put_back(), after_cancel=LOCAL_BY, matters=False),
        )

    async def _review(self) -> None:
        run, github, thread = self.run, self.request.github, self.run.facts and self.run.facts.thread
        if github and thread and thread.pull:
            commit, finished = thread.pull.head_sha, self.outcome.succeeded
            url = await submit_review(github, thread, commit, run.ledger, run.log.redact, finished=finished)
            self.receipt.review_url = url or ""

    async def _open_pull_request(self) -> None:
        wanted, subject = self.request.inputs.create_pull_request, self.request.event.subject
        branch, github = self._own_branch_with_work, self._home_of_work
        if wanted == "false" or not (subject and branch and github and self._verdict.succeeded):
            return
        elsewhere = "" if github is self.request.github else self.run.job.repository
        text = render("delivery/pull_request.md", subject=subject, repository=elsewhere, answer=self._answer)
        body = split(outgoing(text, self.run.log.redact))[0]
        try:
            self.receipt.pull_request_url = await open_or_update(
                github, head=branch.name, base=branch.base, title=subject.title, body=body, draft=wanted == "draft"
            )
        except GitHubError as error:
            self.receipt.notes.append(f"The pull request was not opened. {error}")
            raise

    async def _close(self, *, is_early: bool) -> None:
        run, receipt, reply, subject = self.run, self.receipt, self.request.reply, self.request.event.subject
        if not (reply and subject and self._is_owed(reply)):
            return
        receipt.unposted = "" if receipt.has_commented else self._answer
        closing = Closing(
            job=self._home_of_work.job if self._home_of_work else run.job,
            job_url=run.job.url,
            subject=subject,
            asker=asker_of(self.request),
            outcome=self._verdict,
            seconds=run.deadlines.elapsed,
            answer=self._answer,
            branch=run.plan.branch if run.plan else None,
            receipt=receipt,
            is_early=is_early,
            shows_patch=not self.request.inputs.dry_run,
            troubles=[trouble.message for trouble in self.troubles.found if trouble.cause != self._verdict.cause],
        )
        first, *rest = closing_parts(closing, run.log.redact)
        receipt.comment_url = await reply.close(first, self._own_branch_with_work)
        if not (is_early and rest):  # the last closing posts them, and only once
            await reply.continue_with(rest)
            receipt.has_commented, receipt.unposted = True, ""

    async def _put_back(self) -> None:
        if self.run.arrangement:
            await self.run.arrangement.leave(keep_work=self.receipt.only_in_checkout)

    def _is_owed(self, reply: Reply) -> bool:
        """In agent mode the final message may not be meant for the public, unless someone is waiting for it."""
        mode, ledger, thread = self.request.mode, self.run.ledger, self.run.facts and self.run.facts.thread
        if mode.comments or ledger.last(Progress) or (thread and reply.sticky_posts(thread)):
            return True
        return bool(mode.trigger or reply.sticky) and not (self._verdict.succeeded and ledger.last(Published))

    @property
    def _verdict(self) -> Outcome:
        return self.troubles.verdict(self.outcome)

    @property
    def _answer(self) -> str:
        update, call = self.run.ledger.last(Progress), self.run.transcript.last_call
        was_last = bool(update and call.get("input", {}).get("body") == update.body)
        return choose_answer(
            update.body if update else "",
            self.outcome.answer,
            update_was_last=was_last and not self.outcome.gets_wrap_up,
        )

    @property
    def _own_branch_with_work(self) -> Branch | None:
        branch, delivered = self.run.plan and self.run.plan.branch, self.receipt.delivered
        return branch if branch and branch.is_own and delivered and delivered.on_branch else None

    @property
    def _home_of_work(self) -> GitHub | None:
        """The checkout's repository, which need not be the job's."""
        revisions = self.run.facts and self.run.facts.revisions
        return revisions.github if revisions else None
