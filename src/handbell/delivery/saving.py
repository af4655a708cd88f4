"""Takes the agent's work out of the checkout: to a branch if it may and can, and else into a patch."""

from dataclasses import dataclass

from handbell.delivery.push import Pusher
from handbell.delivery.receipt import Receipt
from handbell.delivery.steps import LOCAL_BY, PUSH_BY, Troubles
from handbell.delivery.work import Delivered, Terms, deliver_work, patch_of, survey
from handbell.domain.ledger import Edited
from handbell.domain.plan import Plan
from handbell.domain.thread import Account
from handbell.stages.gather import Facts
from handbell.stages.state import Request, Run
from handbell.templating import render
from handbell.workspace.checkout import Checkout
from handbell.workspace.revisions import Revisions
from handbell.workspace.worktree import Worktree


async def save_work(run: Run, troubles: Troubles, receipt: Receipt, *, finished: bool) -> None:
    match run:
        case Run(
            request=Request() as request,
            facts=Facts(checkout=Checkout() as checkout, revisions=Revisions() as revisions, committer=committer),
            plan=Plan() as plan,
            arrangement=Worktree() as arrangement,
        ) if run.transcript.messages:
            saving = _Saving(
                run, request, arrangement, Pusher(checkout, revisions.history, committer), troubles, receipt
            )
            if plan.branch:
                asked, may_commit = request.mode.trigger is not None, plan.tools.may_commit
                await saving.deliver(Terms(branch=plan.branch, finished=finished, asked=asked, may_commit=may_commit))
            if request.inputs.dry_run:
                patch = await troubles.attempt("Making the patch", saving.whole(revisions.start), after_cancel=LOCAL_BY)
                receipt.patch = patch or ""
            if committer and committer.unsigned:
                run.log.warning(
                    "GitHub did not sign the commits: it signs only those of an app or of the job's own token. "
                    "Use one of those, or `ssh_signing_key`."
                )


@dataclass(frozen=True)
class _Saving:
    run: Run
    request: Request
    arrangement: Worktree
    pusher: Pusher
    troubles: Troubles
    receipt: Receipt

    async def deliver(self, terms: Terms) -> None:
        attempt, receipt = self.troubles.attempt, self.receipt
        receipt.only_in_checkout = True
        delivered = receipt.delivered = await attempt("Collecting the work", self._survey(terms), after_cancel=LOCAL_BY)
        if delivered is None:
            return
        await attempt("Pushing the work", deliver_work(delivered, terms, self.pusher), after_cancel=PUSH_BY)
        if delivered.unsaved and delivered.refusals:
            self.troubles.add(delivered.refusals[0])
        patch = await attempt("Making the patch", patch_of(delivered, self.pusher), after_cancel=LOCAL_BY)
        receipt.patch, receipt.only_in_checkout = patch or "", patch is None

    async def whole(self, start: str) -> str:
        """All that the agent changed, wherever it would have gone."""
        if self.receipt.delivered:
            work = self.receipt.delivered.work
        else:
            written = [edit.path for edit in self.run.ledger.all(Edited)]
            work = await self.arrangement.collect(written=written, message="-", sign=False)
        return await self.pusher.history.diff(start, work.top)

    async def _survey(self, terms: Terms) -> Delivered:
        run, request = self.run, self.request
        values = {"subject": request.event.subject, "asker": asker_of(request), "job": run.job}
        work = await self.arrangement.collect(
            written=[edit.path for edit in run.ledger.all(Edited) if terms.keeps_everything],
            message=render("delivery/leftovers.txt", finished=terms.finished, **values),
            sign=bool(request.inputs.ssh_signing_key),
        )
        return await survey(work, terms, self.pusher, run.ledger.pushed_to(terms.branch.name) or "")


def asker_of(request: Request) -> Account | None:
    """The person to credit and to notify."""
    trigger = request.mode.trigger
    return trigger.author if trigger and not trigger.author.is_bot else None
