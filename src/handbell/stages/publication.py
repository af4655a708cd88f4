"""Gets the work, the review and the answer to GitHub: side by side, and the most valuable first."""

import asyncio

from handbell.delivery.closing import Closing, choose_answer, closing_parts
from handbell.delivery.push import Pusher
from handbell.delivery.review import submit_review
from handbell.delivery.work import Delivered, Terms, deliver_work, survey
from handbell.domain.ledger import Edited, Progress, Published, Pushed
from handbell.domain.outcome import Outcome
from handbell.domain.thread import Account
from handbell.github.errors import GitHubError
from handbell.github.pulls import open_or_update
from handbell.stages.state import Run
from handbell.stages.troubles import Troubles
from handbell.templating import render
from handbell.text.outgoing import outgoing
from handbell.text.split import split

# Seconds after a cancel. The runner kills the step at ten.
PUSH_BY = 6.5
LOCAL_BY = 8.5
COMMENT_BY = 9.0
PATIENCE = 1.0  # for the work, before the comment is closed without waiting for it


class Publication:
    def __init__(self, run: Run, outcome: Outcome, troubles: Troubles) -> None:
        self._run, self._outcome, self._troubles = run, outcome, troubles
        self._notes: list[str] = []
        self._review_url = ""
        self.delivered: Delivered | None = None
        self.patch = ""
        self.pull_request_url = ""
        self.has_commented = False

    @property
    def outcome(self) -> Outcome:
        return self._troubles.verdict(self._outcome)

    @property
    def answer(self) -> str:
        update, call = self._run.ledger.last(Progress), self._run.transcript.last_call
        was_last = bool(update and call.get("input", {}).get("body") == update.body)
        return choose_answer(update.body if update else "", self._outcome.answer, update_was_last=was_last)

    @property
    def owes_comment(self) -> bool:
        """In agent mode the final message may not be meant for the public, unless someone is waiting for it."""
        request, ledger = self._run.request, self._run.ledger
        if request is None or request.reply is None:
            return False
        if request.mode.comments or ledger.last(Progress):
            return True
        is_awaited = bool(request.mode.trigger or request.reply.sticky)
        return is_awaited and not (self.outcome.succeeded and ledger.last(Published))

    async def publish(self) -> None:
        attempt = self._troubles.attempt
        saving = asyncio.gather(self._save_work(), attempt("Posting the review", self._review(), after_cancel=PUSH_BY))
        if not await self._run.deadlines.wait(saving, after_cancel=PATIENCE):
            await self._close(is_early=True)  # GitHub is slow, and there may be time for this one edit only
        await saving
        await attempt("Opening the pull request", self._open_pull_request(), after_cancel=PUSH_BY, matters=False)
        await asyncio.gather(self._close(), self._put_back())

    async def _save_work(self) -> None:
        run, attempt = self._run, self._troubles.attempt
        if not (run.arrangement and run.transcript.messages and run.plan and run.facts and run.request):
            return
        assert run.facts.checkout and run.facts.revisions
        pusher = Pusher(run.facts.checkout, run.facts.revisions.history, run.facts.committer)
        if run.plan.branch:
            asked = run.request.mode.trigger is not None
            finished = self._outcome.succeeded
            terms = Terms(branch=run.plan.branch, finished=finished, asked=asked, may_commit=run.plan.tools.may_commit)
            self.delivered = await attempt("Collecting the work", self._survey(terms, pusher), after_cancel=LOCAL_BY)
            if self.delivered:
                await attempt("Pushing the work", deliver_work(self.delivered, terms, pusher), after_cancel=PUSH_BY)
                if self.delivered.unsaved and self.delivered.refusals:
                    self._troubles.add(self.delivered.refusals[0])
        self.patch = await attempt("Making the patch", self._patch(pusher), after_cancel=LOCAL_BY) or ""

    async def _survey(self, terms: Terms, pusher: Pusher) -> Delivered:
        run = self._run
        assert run.arrangement and run.request and run.request.event.subject
        number = run.request.event.subject.number
        work = await run.arrangement.collect(
            written=[edit.path for edit in run.ledger.all(Edited) if terms.keeps_everything],
            message=render(
                "delivery/leftovers.txt", finished=terms.finished, number=number, job=run.job, asker=self._asker
            ),
            sign=bool(run.request.inputs.ssh_signing_key),
        )
        pushes = [push.sha for push in run.ledger.all(Pushed) if push.ref == f"refs/heads/{terms.branch.name}"]
        return await survey(work, terms, pusher, pushes[-1] if pushes else "")

    async def _patch(self, pusher: Pusher) -> str:
        """The work that is on no branch; in a dry run, all of it."""
        run, delivered = self._run, self.delivered
        assert run.arrangement and run.request and run.facts and run.facts.revisions
        if run.request.inputs.dry_run:
            written = [edit.path for edit in run.ledger.all(Edited)]
            work = (
                delivered.work if delivered else await run.arrangement.collect(written=written, message="-", sign=False)
            )
            return await pusher.history.diff(run.facts.revisions.start, work.top)
        return await pusher.history.diff(delivered.safe, delivered.unsaved) if delivered and delivered.unsaved else ""

    async def _review(self) -> None:
        run = self._run
        thread, github = run.facts and run.facts.thread, run.request and run.request.github
        if thread and thread.pull and github:
            commit, finished = thread.pull.head_sha, self._outcome.succeeded
            self._review_url = (
                await submit_review(github, thread, commit, run.ledger, run.log.redact, finished=finished) or ""
            )

    async def _open_pull_request(self) -> None:
        run, request, delivered = self._run, self._run.request, self.delivered
        branch = run.plan and run.plan.branch
        if not (request and branch and branch.is_own and delivered and delivered.on_branch and self.outcome.succeeded):
            return
        if request.inputs.create_pull_request == "false":
            return
        assert request.event.subject and run.facts and run.facts.revisions
        subject, github = request.event.subject, run.facts.revisions.github
        elsewhere = "" if github is request.github else run.job.repository
        text = render("delivery/pull_request.md", subject=subject, repository=elsewhere, answer=self.answer)
        try:
            self.pull_request_url = await open_or_update(
                github,
                head=branch.name,
                base=branch.base,
                title=subject.title,
                body=split(outgoing(text, run.log.redact))[0],
                draft=request.inputs.create_pull_request == "draft",
            )
        except GitHubError as error:
            self._notes.append(f"The pull request was not opened. {error}")
            raise

    async def _close(self, *, is_early: bool = False) -> None:
        if self.owes_comment:
            closing = self._closing(is_early and bool(self.delivered and self.delivered.unsaved))
            await self._troubles.attempt(
                "Posting the answer", self._post(closing), after_cancel=COMMENT_BY, matters=not is_early
            )

    async def _post(self, closing: Closing) -> None:
        run, branch = self._run, closing.branch
        assert run.request and run.request.reply
        names_branch = branch and branch.is_own and closing.delivered and closing.delivered.on_branch
        name, base = (branch.name, branch.base) if branch and names_branch else ("", "")
        await run.request.reply.close(closing_parts(closing, run.log.redact), branch=name, base=base)
        self.has_commented = True

    def _closing(self, is_saving: bool) -> Closing:
        run, request = self._run, self._run.request
        assert request and request.event.subject
        revisions = run.facts and run.facts.revisions
        others = [trouble.message for trouble in self._troubles.found if trouble.cause != self.outcome.cause]
        return Closing(
            job=revisions.github.job if revisions else run.job,
            job_url=run.job.url,
            subject=request.event.subject,
            asker=self._asker,
            outcome=self.outcome,
            seconds=run.deadlines.elapsed,
            answer=self.answer,
            branch=run.plan.branch if run.plan else None,
            delivered=self.delivered,
            is_saving=is_saving,
            patch="" if request.inputs.dry_run else self.patch,
            review_url=self._review_url,
            pull_request_url=self.pull_request_url,
            notes=[" ".join(note.split()) for note in (*self._notes, *others)],
        )

    async def _put_back(self) -> None:
        if self._run.arrangement:
            leaving = self._run.arrangement.leave()
            await self._troubles.attempt("Putting back the checkout", leaving, after_cancel=LOCAL_BY, matters=False)

    @property
    def _asker(self) -> Account | None:
        trigger = self._run.request and self._run.request.mode.trigger
        return trigger.author if trigger and not trigger.author.is_bot else None
