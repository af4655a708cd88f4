"""Gets the work, the review and the answer to GitHub: side by side, and the most valuable first."""

import asyncio
from dataclasses import dataclass
from functools import partial

from handbell.delivery.closing import Closing, choose_answer, closing_parts
from handbell.delivery.deliverables import Deliverables, DeliveryStatus, ReviewTarget
from handbell.delivery.evidence import Evidence
from handbell.delivery.pull_request import Proposal, closed_by_commits, holds_ci, opened_by_agent, title_of_work
from handbell.delivery.review import resolve_threads, submit_review
from handbell.domain.errors import Problem
from handbell.domain.event import Subject
from handbell.domain.ledger import Progress, Published, Pushed, Resolution
from handbell.domain.outcome import Ending, Outcome
from handbell.domain.plan import Branch
from handbell.forge.errors import ForgeError
from handbell.policy.refs import HEADS
from handbell.report.analysis import analyse
from handbell.runner.services import Services
from handbell.runner.steps import COMMENT_BY, EARLY_COMMENT_AT, LOCAL_BY, PUSH_BY, DeliverySteps
from handbell.work.saving import Saving

FOLD_SECONDS = 10


@dataclass(frozen=True)
class Publication:
    services: Services
    deliverables: Deliverables
    outcome: Outcome  # the agent's, before any failure of delivery's own
    steps: DeliverySteps
    status: DeliveryStatus

    async def publish(self) -> None:
        attempt, optional = self.steps.attempt, partial(self.steps.attempt, matters=False)
        self.status.pull_request_url = opened_by_agent(self.services.ledger)
        saving = asyncio.create_task(self._save_and_review())
        if not await self.services.deadlines.wait(saving, after_cancel=EARLY_COMMENT_AT):
            # GitHub is slow, and there may be time for this one edit only.
            await optional("Posting the answer", self._close(is_early=True), after_cancel=COMMENT_BY)
        await saving
        is_required = bool(self.deliverables.request and self.deliverables.request.mode.has_tracking_comment)
        await optional("Naming the work", self._name_work(), after_cancel=LOCAL_BY)
        await optional("Opening the pull request", self._open_pull_request(), after_cancel=PUSH_BY)
        await asyncio.gather(
            attempt("Posting the answer", self._close(is_early=False), after_cancel=COMMENT_BY, matters=is_required),
            optional("Folding the earlier summary", self._fold(), after_cancel=COMMENT_BY, seconds=FOLD_SECONDS),
            optional("Looking up the branch", self._name_branch(), after_cancel=COMMENT_BY),
            optional("Putting back the checkout", self._put_back(), after_cancel=LOCAL_BY),
        )

    async def _save_and_review(self) -> None:
        review = partial(self.steps.attempt, "Posting the review", after_cancel=PUSH_BY)
        if self.services.deadlines.is_cancelled or not self.services.ledger.last(Resolution):
            await asyncio.gather(self._save(), review(self._review()))
            return
        # In this order, since a thread waits for its fix, and the review records how many findings stand.
        await self._save()
        await self.steps.attempt("Resolving threads", self._resolve(), after_cancel=0, matters=False)
        await review(self._review())

    async def _resolve(self) -> None:
        target, ledger, status = self.deliverables.review, self.services.ledger, self.status
        assert target
        if reason := self._reason_not_to_resolve(target):
            status.notes.append(f"No thread was resolved, since {reason}.")
            self.services.log.notice(status.notes[-1])
            return
        try:
            await resolve_threads(target.forge, ledger)
        except Problem as problem:
            status.notes.append(f"A thread that the agent has settled is still open. {problem}")
            raise

    def _reason_not_to_resolve(self, target: ReviewTarget) -> str:
        """The agent asks for it before it knows whether its fix works."""
        assert target.thread.pull
        if not self.outcome.succeeded:
            return "the run did not succeed"
        if analyse(self.deliverables.transcript.messages).has_failed_edit(self.services.job.workspace):
            return "an edit failed or was denied"
        head = HEADS + target.thread.pull.head_ref
        went_elsewhere = any(push.ref != head for push in self.services.ledger.all(Pushed))
        is_missing = (went_elsewhere or self.status.has_changes) and not self.services.ledger.gate_withheld
        return "the run's changes are not all in the pull request" if is_missing else ""

    async def _save(self) -> None:
        if work := self.deliverables.work:
            saving = Saving(self.services, work, self.steps, self.status, self.outcome.is_work_finished)
            await saving.save()
            was_denied = (
                not work.branch and self.outcome.succeeded and analyse(self.deliverables.transcript.messages).denials
            )
            if was_denied or self.services.ledger.last(Resolution):
                asking = saving.has_unpushed_work()
                answer = await self.steps.attempt("Looking for changes", asking, after_cancel=0, matters=False)
                self.status.has_changes = answer is not False
        if self.deliverables.request and self.deliverables.plan:
            evidence = Evidence(self.services, self.deliverables, self.status).write(
                self.deliverables.request, self.deliverables.plan
            )
            await self.steps.attempt("Saying what was checked", evidence, after_cancel=LOCAL_BY, matters=False)

    async def _review(self) -> None:
        if target := self.deliverables.review:
            ledger, redact, finished = self.services.ledger, self.services.secrets.redact, self.outcome.succeeded
            url = await submit_review(
                target.forge, target.thread, target.commit, ledger, redact, finished=finished, diff=target.diff
            )
            self.status.review_url = url or ""

    async def _name_work(self) -> None:
        work, delivered = self.deliverables.work, self.status.delivered
        if not (work and work.request.subject and (branch := work.branch) and delivered):
            return
        git, commit = work.clone.checkout.git, delivered.work.head_with_edits
        if commit != branch.start and commit not in delivered.unsaved:
            self.status.closes = await closed_by_commits(git, branch, commit, besides=work.request.subject.number)
        if self._branch_to_continue[0]:
            self.status.work_title = await title_of_work(git, branch, commit, last_pushed=delivered.last_pushed)

    async def _open_pull_request(self) -> None:
        work, branch = self.deliverables.work, self._own_branch_with_work
        if not (work and work.request.subject and branch and self._verdict.succeeded) or self.status.pull_request_url:
            return
        wanted, proposal = work.request.inputs.create_pull_request, self._proposal(work.request.subject)
        if wanted == "false":
            return
        try:
            self.status.pull_request_url = await work.clone.forge.open_pull_request(
                head=branch.name,
                base=branch.base,
                title=proposal.title,
                body=proposal.body(self._answer),
                draft=wanted == "draft",
            )
        except ForgeError as error:
            self.status.notes.append(f"The pull request was not opened. {error}")
            raise

    def _proposal(self, subject: Subject) -> Proposal:
        is_foreign = self.deliverables.work and self.deliverables.work.clone.is_foreign
        return Proposal(
            subject=subject,
            elsewhere=self.services.job.repository if is_foreign else "",
            work_title=self.status.work_title,
            evidence=self.status.evidence,
            redact=self.services.secrets.redact,
        )

    async def _fold(self) -> None:
        reply, thread = self.deliverables.reply, self.deliverables.thread
        if reply and thread and self._verdict.succeeded and await self._should_comment():
            await reply.fold_earlier(thread)

    async def _close(self, *, is_early: bool) -> None:
        job, status, work = self.services.job, self.status, self.deliverables.work
        request, reply = self.deliverables.request, self.deliverables.reply
        if not (request and request.event.subject and reply and await self._should_comment()):
            return
        ledger = self.services.ledger
        status.unposted = "" if status.has_commented else self._answer
        home = work.clone.forge.job if work else job
        pushes = [push for push in ledger.all(Pushed) if push.repository.lower() == home.repository.lower()]
        messages = self.deliverables.transcript.messages
        models = (message.get("model", "") for message in messages if message.get("subtype") == "init")
        pull = self.deliverables.thread and self.deliverables.thread.pull
        is_updated = status.pull_request_url or (pull and ledger.pushed_to(pull.head_ref))
        closing = Closing(
            job=home,
            job_url=job.url,
            proposal=self._proposal(request.event.subject),
            asker=request.mode.asker,
            outcome=self._verdict,
            seconds=self.services.deadlines.elapsed,
            answer=self._answer,
            branch=work.branch if work else None,
            status=status,
            is_early=is_early,
            shows_patch=not ledger.gate_withheld,
            replaced=ledger.replaced_on(work.branch.name) if work and work.branch else "",
            holds_ci=bool(is_updated) and holds_ci(job, request.inputs.github_token, request.root),
            has_written=bool(ledger.last(Published) or ledger.last(Pushed)),
            pushed=[push.ref.removeprefix(HEADS) for push in pushes if push.ref.startswith(HEADS)],
            failures=[failure.message for failure in self.steps.failures if failure.cause != self._verdict.cause],
            taken=reply.taken,
            choices=request.choices,
            model=next(models, "") if request.choices.model else "",
        )
        first, *rest = closing_parts(closing, self.services.secrets.redact)
        diff = (
            self.deliverables.review.diff
            if self.deliverables.review and self._verdict.succeeded and not is_early
            else ""
        )
        findings = ledger.count_findings()
        status.comment_url = await reply.close(
            first, *self._branch_to_continue, diff=diff, findings=findings, cost=self._cost
        )
        if not (is_early and rest):  # the last closing posts them, and only once
            await reply.continue_with(rest)
            status.has_commented, status.unposted = True, ""

    async def _put_back(self) -> None:
        if self.deliverables.work:
            await self.deliverables.work.worktree.leave(keep_work=self.status.only_in_checkout)

    async def _should_comment(self) -> bool:
        """In agent mode the final message may not be meant for the public, unless someone is waiting for it."""
        ledger, request, reply = self.services.ledger, self.deliverables.request, self.deliverables.reply
        assert request and reply
        if request.mode.has_tracking_comment or ledger.last(Progress) or await reply.has_earlier():
            return True
        is_awaited = reply.sticky or (request.mode.trigger and not request.inputs.returns_structured_output)
        return bool(is_awaited) and not (self._verdict.succeeded and ledger.last(Published))

    async def _name_branch(self) -> None:
        """Sets the `branch_name` output, which never names a branch that the forge lacks."""
        work, ledger, delivered = self.deliverables.work, self.services.ledger, self.status.delivered
        if work is None or ledger.gate_withheld:
            return
        named = self.services.job.variable("CLAUDE_BRANCH")
        if delivered:
            self.status.branch_name = self._branch_to_continue[0]
        elif work.clone.committer and work.clone.committer.published and (pushed := ledger.last(Pushed)):
            self.status.branch_name = pushed.ref.removeprefix(HEADS)
        elif named and (ledger.pushed_to(named) or await work.clone.forge.branch_tip(named)):
            self.status.branch_name = named

    @property
    def _verdict(self) -> Outcome:
        return self.steps.verdict(self.outcome)

    @property
    def _cost(self) -> str:
        """In dollars. It is empty if the run ended before Claude Code gave its estimate."""
        transcript = self.deliverables.transcript
        results = (message for message in transcript.messages if message.get("type") == "result")
        if cost := max((result.get("total_cost_usd") or 0 for result in results), default=0):
            return f"{cost:.4f}"
        return "" if transcript.turns or self.outcome.ending is Ending.KILLED else "0"

    @property
    def _answer(self) -> str:
        update = self.services.ledger.last(Progress)
        return choose_answer(update.body if update else "", self.outcome.answer)

    @property
    def _own_branch_with_work(self) -> Branch | None:
        branch, delivered = self.deliverables.work and self.deliverables.work.branch, self.status.delivered
        is_there = delivered and delivered.on_branch and not delivered.closed_as
        return branch if branch and branch.is_own and is_there else None

    @property
    def _branch_to_continue(self) -> tuple[str, str]:
        """The branch of handbell's that holds the work, and the one that it is meant for."""
        branch, delivered = self.deliverables.work and self.deliverables.work.branch, self.status.delivered
        if own := self._own_branch_with_work:
            return own.name, own.base
        if branch and delivered and delivered.side_branches:
            return delivered.side_branches[0].name, branch.base if branch.is_own or delivered.closed_as else branch.name
        return "", ""
