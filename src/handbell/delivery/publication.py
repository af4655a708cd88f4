"""Gets the work, the review and the answer to GitHub: side by side, and the most valuable first."""

import asyncio
from functools import partial

from handbell.delivery.closing import close_comment, should_comment
from handbell.delivery.deliverables import Delivery, ReviewTarget
from handbell.delivery.evidence import describe_checks
from handbell.delivery.pull_request import describe_work, open_pull_request
from handbell.delivery.review import resolve_threads, submit_review
from handbell.domain.errors import Problem
from handbell.domain.ledger import Published, Pushed, Resolution
from handbell.policy.writes import HEADS
from handbell.runner.steps import COMMENT_BY, EARLY_COMMENT_AT, LOCAL_BY, PUSH_BY
from handbell.work.saving import Saving
from handbell.work.unsaved import UnsavedWork

FOLD_SECONDS = 10


async def publish(delivery: Delivery) -> None:
    attempt, optional = delivery.steps.attempt, partial(delivery.steps.attempt, matters=False)
    request, close = delivery.run.request, partial(close_comment, delivery)
    opened = [each.url for each in delivery.services.ledger.all(Published) if each.opens_pull and each.url]
    delivery.pull_request_url = opened[-1] if opened else ""  # by the agent
    saving = asyncio.create_task(_save_and_review(delivery))
    if not await delivery.services.deadlines.wait(saving, after_cancel=EARLY_COMMENT_AT):
        # GitHub is slow, and there may be time for this one edit only.
        await optional("Posting the answer", close(is_early=True), after_cancel=COMMENT_BY)
    await saving
    is_required = bool(request and request.mode.has_tracking_comment)
    await optional("Naming the work", describe_work(delivery), after_cancel=LOCAL_BY)
    await optional("Opening the pull request", open_pull_request(delivery), after_cancel=PUSH_BY)
    last = [
        attempt("Posting the answer", close(is_early=False), after_cancel=COMMENT_BY, matters=is_required),
        optional("Folding the earlier summary", _fold(delivery), after_cancel=COMMENT_BY, seconds=FOLD_SECONDS),
    ]
    if work := delivery.run.work:
        leaving = work.worktree.leave(keep_work=delivery.only_in_checkout)
        last.append(optional("Looking up the branch", _name_branch(delivery, work), after_cancel=COMMENT_BY))
        last.append(optional("Putting back the checkout", leaving, after_cancel=LOCAL_BY))
    await asyncio.gather(*last)


async def _save_and_review(delivery: Delivery) -> None:
    services, target, attempt = delivery.services, delivery.run.review, delivery.steps.attempt

    async def review() -> None:
        if target:
            finished = delivery.agents_outcome.succeeded
            posting = submit_review(target, services.ledger, services.secrets.redact, finished=finished)
            delivery.review_url = await attempt("Posting the review", posting, after_cancel=PUSH_BY) or ""

    if services.deadlines.is_cancelled or not (target and services.ledger.last(Resolution)):
        await asyncio.gather(_save(delivery), review())
    else:  # in this order, since a thread waits for its fix, and the review records how many findings stand
        await _save(delivery)
        await attempt("Resolving threads", _resolve(delivery, target), after_cancel=0, matters=False)
        await review()


async def _save(delivery: Delivery) -> None:
    outcome, optional = delivery.agents_outcome, partial(delivery.steps.attempt, matters=False)
    if work := delivery.run.work:
        saving = Saving(delivery.services, work, delivery.steps, delivery, outcome.is_work_finished)
        await saving.save()
        was_denied = not work.branch and outcome.succeeded and delivery.analysis.denials
        if was_denied or delivery.services.ledger.last(Resolution):
            answer = await optional("Looking for changes", saving.has_unpushed_work(), after_cancel=0)
            delivery.has_changes = answer is not False
    if delivery.run.request and delivery.run.plan:
        describing = describe_checks(delivery, delivery.run.request, delivery.run.plan)
        await optional("Saying what was checked", describing, after_cancel=LOCAL_BY)


async def _resolve(delivery: Delivery, target: ReviewTarget) -> None:
    """The agent asks for it before it knows whether its fix works."""
    assert target.thread.pull
    services, ledger = delivery.services, delivery.services.ledger
    went_elsewhere = any(push.ref != HEADS + target.thread.pull.head_ref for push in ledger.all(Pushed))
    if not delivery.agents_outcome.succeeded:
        reason = "the run did not succeed"
    elif delivery.analysis.has_failed_edit(services.job.workspace):
        reason = "an edit failed or was denied"
    elif (went_elsewhere or delivery.has_changes) and not ledger.gate_withheld:
        reason = "the run's changes are not all in the pull request"
    else:
        try:
            await resolve_threads(target.forge, ledger)
            return
        except Problem as problem:
            delivery.notes.append(f"A thread that the agent has settled is still open. {problem}")
            raise
    delivery.notes.append(f"No thread was resolved, since {reason}.")
    services.log.notice(delivery.notes[-1])


async def _fold(delivery: Delivery) -> None:
    reply, thread = delivery.run.reply, delivery.run.thread
    if reply and thread and delivery.outcome.succeeded and await should_comment(delivery):
        await reply.fold_earlier(thread)


async def _name_branch(delivery: Delivery, work: UnsavedWork) -> None:
    """Sets the `branch_name` output, which never names a branch that the forge lacks."""
    ledger, named = delivery.services.ledger, delivery.services.job.variable("CLAUDE_BRANCH")
    if ledger.gate_withheld:
        return
    if delivery.delivered:
        delivery.branch_name = delivery.branch_to_continue[0]
    elif work.clone.committer and work.clone.committer.published and (pushed := ledger.last(Pushed)):
        delivery.branch_name = pushed.ref.removeprefix(HEADS)
    elif named and (ledger.pushed_to(named) or await work.clone.forge.branch_tip(named)):
        delivery.branch_name = named
