"""Takes the agent's work out of the checkout: to a branch if it may and can, and else into a patch."""

from dataclasses import dataclass

from handbell.delivery.debts import OwedWork
from handbell.delivery.push import Pusher
from handbell.delivery.receipt import Receipt
from handbell.delivery.steps import LOCAL_BY, PUSH_BY, Steps
from handbell.delivery.work import Delivered, Terms, deliver_work, patch_of, survey
from handbell.domain.ledger import Edited
from handbell.runner.services import Services
from handbell.templating import render


@dataclass(frozen=True)
class Saving:
    services: Services
    owed: OwedWork
    steps: Steps
    receipt: Receipt

    async def save(self, *, finished: bool) -> None:
        owed = self.owed
        if owed.branch:
            asked = owed.mode.trigger is not None
            await self._deliver(Terms(branch=owed.branch, finished=finished, asked=asked, may_commit=owed.may_commit))
        if owed.inputs.dry_run:
            patch = await self.steps.attempt("Making the patch", self._whole(), after_cancel=LOCAL_BY)
            self.receipt.patch = patch or ""
        if owed.clone.committer and owed.clone.committer.unsigned:
            self.services.log.warning(
                "GitHub did not sign the commits: it signs only those of an app or of the job's own token. "
                "Use one of those, or `ssh_signing_key`."
            )

    async def _deliver(self, terms: Terms) -> None:
        attempt, receipt, pusher = self.steps.attempt, self.receipt, Pusher(self.owed.clone)
        receipt.only_in_checkout = True
        delivered = receipt.delivered = await attempt("Collecting the work", self._survey(terms), after_cancel=LOCAL_BY)
        if delivered is None:
            return
        await attempt("Pushing the work", deliver_work(delivered, terms, pusher), after_cancel=PUSH_BY)
        if delivered.unsaved and delivered.refusals:
            self.steps.fail(delivered.refusals[0])
        patch = await attempt("Making the patch", patch_of(delivered, pusher), after_cancel=LOCAL_BY)
        receipt.patch, receipt.only_in_checkout = patch or "", patch is None

    async def _whole(self) -> str:
        """All that the agent changed, wherever it would have gone."""
        if self.receipt.delivered:
            work = self.receipt.delivered.work
        else:
            written = [edit.path for edit in self.services.ledger.all(Edited)]
            work = await self.owed.worktree.collect(written=written, message="-", sign=False)
        return await self.owed.clone.history.diff(self.owed.start, work.top)

    async def _survey(self, terms: Terms) -> Delivered:
        owed, ledger = self.owed, self.services.ledger
        values = {"subject": owed.subject, "asker": owed.mode.asker, "job": self.services.job}
        work = await owed.worktree.collect(
            written=[edit.path for edit in ledger.all(Edited) if terms.keeps_everything],
            message=render("delivery/leftovers.txt", finished=terms.finished, **values),
            sign=bool(owed.inputs.ssh_signing_key),
        )
        return await survey(work, terms, Pusher(owed.clone), ledger.pushed_to(terms.branch.name) or "")
