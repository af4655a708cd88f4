"""Takes the agent's work out of the checkout. Each part ends on a branch, in a patch, or named with the reason."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from handbell.delivery.debts import OwedWork
from handbell.delivery.push import Pusher
from handbell.delivery.receipt import Receipt
from handbell.delivery.steps import LOCAL_BY, PUSH_BY, Steps
from handbell.delivery.work import Delivered, Router, Terms
from handbell.domain.ledger import CommitDenied, Edited, HookRefused, Pushed
from handbell.domain.plan import Branch
from handbell.domain.work import FilePatch, LeftOut, Patch
from handbell.domain.write import File
from handbell.runner.services import Services
from handbell.templating import render
from handbell.workspace.checkout import snapshot
from handbell.workspace.git import Git
from handbell.workspace.history import tracking
from handbell.workspace.outgoing import refused_paths
from handbell.workspace.patches import make_patch
from handbell.workspace.rewrite import Rewriter
from handbell.workspace.submodules import changed_submodules, unfetchable_pointers
from handbell.workspace.trees import changes, reverted
from handbell.workspace.work import Collector, Work, made_here


@dataclass(frozen=True)
class Saving:
    services: Services
    owed: OwedWork
    steps: Steps
    receipt: Receipt
    finished: bool

    async def save(self) -> None:
        owed, receipt, attempt = self.owed, self.receipt, self.steps.attempt
        if owed.branch and owed.subject:
            asked = owed.mode.trigger is not None
            await self._deliver(
                Terms(branch=owed.branch, number=owed.subject.number, finished=self.finished, asked=asked)
            )
        if owed.inputs.dry_run:
            receipt.patches = await attempt("Making the patch", self._whole(), after_cancel=LOCAL_BY) or []
        if owed.clone.committer and owed.clone.committer.unsigned:
            self.services.log.warning(
                f"{self.services.job.platform.name} did not sign the commits: it signs only those of an app or of the "
                "job's own token. Use one of those, or `ssh_signing_key`."
            )

    async def _deliver(self, terms: Terms) -> None:
        attempt, receipt = self.steps.attempt, self.receipt
        receipt.only_in_checkout = True
        surveyed = await attempt("Collecting the work", self._survey(terms), after_cancel=LOCAL_BY)
        if surveyed is None:
            return
        delivered, original = surveyed
        receipt.delivered = delivered
        pushed = self.services.ledger.pushed_to(terms.branch.name)
        pusher = Pusher(self.owed.clone, self.owed.gate, self._known)
        router = Router(delivered, terms, pusher, pushed or terms.branch.tip, self.owed.pull_watch)
        if delivered.unsaved and self._denial:
            receipt.notes.append(f"{self._denial} So handbell pushed nothing either.")
        elif delivered.unsaved or pushed:
            await attempt("Pushing the work", router.deliver(), after_cancel=PUSH_BY)
        if delivered.unsaved and delivered.refusals:
            self.steps.fail(delivered.refusals[0])
        patches = await attempt("Making the patch", self._patches(delivered, original), after_cancel=LOCAL_BY)
        receipt.patches, receipt.only_in_checkout = patches or [], patches is None

    async def _survey(self, terms: Terms) -> tuple[Delivered, Work]:
        """Where things stand before handbell pushes anything, and the work before any file was taken out of it."""
        clone, branch, contains = self.owed.clone, terms.branch, self.owed.clone.history.contains
        original = await self._collect()
        work, reasons = await self._without_refused_files(original)
        self.receipt.left_out += [*work.left_out, *(LeftOut(*each) for each in sorted(reasons.items()) if each[0])]

        # The next run is told of the first, so a rebase that was left half done comes second.
        ends = [work.top] if work.head == work.tip or await contains(work.head, work.tip) else [work.tip, work.top]
        unsaved = [end for end in (*ends, *work.others) if await self._is_new(end)]
        if work.head != work.tip and work.top == work.head in unsaved and not await made_here(self._git, [work.head]):
            unsaved.remove(work.head)  # the agent only looked at somebody else's commit
        safe = self.services.ledger.pushed_to(branch.name) or branch.start
        if clone.committer and (published := list(clone.committer.published)):  # the forge has them under other names
            safe = published[-1] if await contains(work.tip, published[-1]) else safe
        if work.tip in ends and work.tip not in unsaved and await self._was_fast_forwarded(branch, safe, work.tip):
            unsaved.append(work.tip)
        on_branch = safe != branch.start or (branch.is_own and bool(branch.tip))
        moved = [end for end in (*ends, *work.others) if end != branch.start]
        conflicts = sorted({path for end in moved for path in await clone.history.new_conflicts(branch.start, end)})
        return Delivered(work, safe, unsaved, on_branch, conflicts), original

    async def _collect(self) -> Work:
        owed, ledger = self.owed, self.services.ledger
        await owed.worktree.release()
        values = {"subject": owed.subject, "asker": owed.mode.asker, "job": self.services.job}
        return await Collector(
            found=owed.worktree.baseline,
            branch=owed.branch.name if owed.branch else "",
            edits=ledger.all(Edited),
            refusals=ledger.all(HookRefused),
            finished=self.finished,
            message=render("delivery/leftovers.txt", finished=self.finished, **values),
            sign=bool(owed.inputs.ssh_signing_key),
        ).collect()

    async def _without_refused_files(self, work: Work) -> tuple[Work, dict[str, str]]:
        async def objections(tip: str, known: Sequence[str]) -> dict[str, str]:
            pointers = dict.fromkeys(await unfetchable_pointers(self._git, tip, known), "pointer")
            return pointers | await refused_paths(self._git, self.owed.gate, tip, known)

        rewriter = Rewriter(self._git, objections, self.services.log.redact, bool(self.owed.inputs.ssh_signing_key))
        new = {
            end: await rewriter.rewrite(end, self._known) if await self._is_new(end) else end
            for end in dict.fromkeys((work.top, work.head, work.tip, *work.others))
        }
        others = tuple(new[end] for end in work.others)
        work_now = replace(work, tip=new[work.tip], head=new[work.head], top=new[work.top], others=others)
        still_out = {c.path for old in new if old != new[old] for c in await changes(self._git, new[old], old)}
        return work_now, {path: reason for path, reason in rewriter.reasons.items() if path in still_out}

    async def _patches(self, delivered: Delivered, original: Work) -> list[Patch]:
        """Of all that is on no branch, but for the files that hold a secret."""
        git, work, baseline, patches = self._git, delivered.work, self.owed.worktree.baseline, []
        for now, was in zip(
            (work.top, work.tip, *work.others), (original.top, original.tip, *original.others), strict=True
        ):
            if now in delivered.unsaved or (
                now != was and (was == original.top or work.head != work.tip or was in original.others)
            ):
                start = await git.find("merge-base", delivered.safe, now) if now in delivered.unsaved else now
                patches.append(await self._patch(start or delivered.safe, await self._patchable(was, now)))
        if work.ignored:
            tracked = await snapshot(git)
            patches.append(replace(await self._patch(tracked, await snapshot(git, add=work.ignored)), base=""))
        async for path, before, after in changed_submodules(baseline):
            self.receipt.left_out.append(LeftOut(path, "submodule"))
            patches.append(
                await make_patch(git.within(path), before, after, self.services.log.redact, prefix=f"{path}/")
            )
        for edit in self.owed.worktree.config_edits:
            self.receipt.left_out.append(LeftOut(edit.path, "configuration"))
            patches.append(Patch((FilePatch(edit.path, self.services.log.redact(edit.patch)),)))
        return [patch for patch in dict.fromkeys(patches) if patch.files]

    async def _patchable(self, original: str, allowed: str) -> str:
        """`original`, less what was taken out for its content. A file that was taken out for its path stays."""
        taken = [change.path for change in await changes(self._git, allowed, original)]
        by_path = self.owed.gate.refused_paths([File(path, b"") for path in taken])
        halves = {each.path for each in self.receipt.left_out if each.reason == "renamed"}
        return (await reverted(self._git, original, set(taken) - by_path.keys() - halves, to=allowed))[0]

    async def _whole(self) -> list[Patch]:
        """All that the agent changed, wherever it would have gone."""
        work = self.receipt.delivered.work if self.receipt.delivered else await self._collect()
        return [patch] if (patch := await self._patch(self.owed.start, work.top)).files else []

    async def _patch(self, old: str, new: str) -> Patch:
        root = self._git.root
        written = (edit.path for edit in self.services.ledger.all(Edited) if edit.path.is_relative_to(root))
        first = {path.relative_to(root).as_posix() for path in written}
        return await make_patch(self._git, old, new, self.services.log.redact, first=first)

    async def _was_fast_forwarded(self, branch: Branch, safe: str, tip: str) -> bool:
        """Merging another branch, such as that of unfinished work, may make no commit and still be work to push."""
        if tip == safe or not await self.owed.clone.history.contains(tip, safe):
            return False
        elsewhere = (tracking(branch.name), tracking(branch.base))
        return bool(await self._git("rev-list", "-1", "--ignore-missing", tip, "--not", *elsewhere, "--"))

    async def _is_new(self, commit: str) -> bool:
        if commit in (*self._known, *(push.sha for push in self.services.ledger.all(Pushed))):
            return False
        return bool(await self._git("rev-list", "-1", commit, "--not", *self._known))

    @cached_property
    def _known(self) -> list[str]:
        """What needs no saving."""
        committer = self.owed.clone.committer
        return ["--remotes", self.owed.start, *(committer.published if committer else ())]

    @property
    def _denial(self) -> str:
        if denied := self.services.ledger.last(CommitDenied):
            return denied.reason
        return "" if self.owed.may_commit else "A deny rule keeps the agent from committing or pushing."

    @property
    def _git(self) -> Git:
        return self.owed.clone.checkout.git
