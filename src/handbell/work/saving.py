"""Takes the agent's work out of the checkout. Each part ends on a branch, in a patch, or named with the reason."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace

from handbell.checkout.state import snapshot
from handbell.domain.ledger import CommitDenied, Edited, Pushed
from handbell.domain.plan import Branch
from handbell.domain.unpushed import FilePatch, LeftOut, Patch
from handbell.domain.write import File
from handbell.git.command import Git
from handbell.git.history import tracking
from handbell.git.patches import make_patch
from handbell.git.trees import changes, reverted
from handbell.runner.services import Services
from handbell.runner.steps import LOCAL_BY, PUSH_BY, DeliverySteps
from handbell.work.collector import Collector, changed_submodules, made_here
from handbell.work.new_files import edited_paths
from handbell.work.rewrite import Rewriter
from handbell.work.routing import Router
from handbell.work.unsaved import Delivered, SavedWork, UnsavedWork, Work


@dataclass(frozen=True)
class Saving:
    services: Services
    source: UnsavedWork
    steps: DeliverySteps
    saved: SavedWork
    finished: bool

    async def save(self) -> None:
        source, saved, attempt = self.source, self.saved, self.steps.attempt
        if source.branch and source.request.subject:
            await self._deliver(source.branch)
        if source.request.inputs.dry_run:
            saved.patches = await attempt("Making the patch", self._patch_of_all_work(), after_cancel=LOCAL_BY) or []
        if source.clone.committer and source.clone.committer.unsigned:
            self.services.log.warning(
                f"{self.services.job.platform.name} did not sign the commits: it signs only those of an app or of the "
                "job's own token. Use one of those, or `ssh_signing_key`."
            )

    async def commit_to_push(self) -> str:
        """The commit that `save` would push now, to the working branch, or else to a side branch."""
        branch = self.source.branch
        assert branch
        collected = await Collector(self.services, self.source, finished=self.finished).collect()
        work = await Rewriter(self.source, collected).allowed_work()
        if work.branch_tip == branch.start:
            return work.head_with_edits if await self._is_unsaved(work, work.head_with_edits) else work.branch_tip
        return work.head_with_edits if branch.is_own and not work.is_elsewhere else work.branch_tip

    async def has_unpushed_work(self) -> bool:
        """After `save`: whether the agent changed something that no branch on the forge has."""
        saved = self.saved
        if saved.delivered:
            is_pushed = saved.delivered.last_pushed != self.source.start
            left_out = [each for each in saved.left_out if not (is_pushed and each.reason == "uncommitted")]
            return bool(saved.delivered.unsaved or saved.patches or saved.only_in_checkout or left_out)
        work = await self._collect(finished=False)  # so that a file which a command made counts too
        return any([await self._is_unsaved(work, tip) for tip in (work.head_with_edits, *work.others)])

    async def _collect(self, *, finished: bool) -> Work:
        await self.source.worktree.release()
        return await Collector(self.services, self.source, finished=finished).collect()

    async def _deliver(self, branch: Branch) -> None:
        source, saved, attempt, ledger = self.source, self.saved, self.steps.attempt, self.services.ledger
        saved.only_in_checkout = True
        if not (prepared := await attempt("Collecting the work", self._prepare(branch), after_cancel=LOCAL_BY)):
            return
        delivered, original = prepared
        saved.delivered = delivered
        if original.failure:
            self.steps.fail(original.failure, "Collecting what was not committed")
        pushed, denied = ledger.pushed_to(branch.name), ledger.last(CommitDenied)
        if delivered.unsaved and (denied or not source.may_commit):
            reason = denied.reason if denied else "A deny rule keeps the agent from committing or pushing."
            saved.notes.append(f"{reason} So handbell pushed nothing either.")
        elif delivered.unsaved or pushed:
            router = Router(source, delivered, pushed or branch.tip, finished=self.finished)
            with source.gate.pushing_as_handbell():
                await attempt("Pushing the work", router.deliver(), after_cancel=PUSH_BY)
        if delivered.unsaved and delivered.refusals:
            self.steps.fail(delivered.refusals[0])
        patches = await attempt("Making the patch", self._patches(delivered, original), after_cancel=LOCAL_BY)
        saved.patches, saved.only_in_checkout = patches or [], patches is None or bool(original.failure)

    async def _prepare(self, branch: Branch) -> tuple[Delivered, Work]:
        """Where things stand before handbell pushes anything, and the work before any file was taken out of it."""
        history, worktree = self.source.clone.history, self.source.worktree
        original = await self._collect(finished=self.finished)
        pushed = {push.sha for push in self.services.ledger.all(Pushed)}
        is_all_pushed = pushed >= {original.head_with_edits, original.branch_tip, *original.others}
        work = original if is_all_pushed else await Rewriter(self.source, original).allowed_work()
        changed = worktree.backup.changed(self._git.root, worktree.baseline.untracked)
        self.saved.left_out += dict.fromkeys([*work.left_out, *(LeftOut(path, "earlier") for path in changed)])

        # The next run is told of the first, so a rebase that was left half done comes second.
        is_on_top = await history.contains(work.head, work.branch_tip)
        tips = [*([] if is_on_top else [work.branch_tip]), work.head_with_edits, *work.others]
        last_pushed = await self._last_pushed(branch, work)
        are_unsaved, conflicts = await asyncio.gather(
            asyncio.gather(*(self._is_unsaved(work, tip) for tip in tips)),
            asyncio.gather(*(history.new_conflicts(branch.start, tip) for tip in tips if tip != branch.start)),
        )
        unsaved = [tip for tip, is_unsaved in zip(tips, are_unsaved, strict=True) if is_unsaved]
        if work.branch_tip in {*tips} - {*unsaved} and await self._was_fast_forwarded(branch, last_pushed, work):
            unsaved.append(work.branch_tip)
        on_branch = last_pushed != branch.start or (branch.is_own and bool(branch.tip))
        return Delivered(work, last_pushed, unsaved, on_branch, sorted(set[str]().union(*conflicts))), original

    async def _is_unsaved(self, work: Work, commit: str) -> bool:
        known = self.source.known
        if commit in (*known, *(push.sha for push in self.services.ledger.all(Pushed))):
            return False
        if work.is_elsewhere and commit == work.head and not await made_here(self._git, [commit]):
            return False  # the agent only looked at somebody else's commit
        return bool(await self._git("rev-list", "-1", commit, "--not", *known))

    async def _was_fast_forwarded(self, branch: Branch, last_pushed: str, work: Work) -> bool:
        """Merging another branch, such as that of unfinished work, may make no commit and still be work to push."""
        tip, elsewhere = work.branch_tip, (tracking(branch.name), tracking(branch.base))
        if tip == last_pushed or not await self.source.clone.history.contains(tip, last_pushed):
            return False
        return bool(await self._git("rev-list", "-1", "--ignore-missing", tip, "--not", *elsewhere, "--"))

    async def _last_pushed(self, branch: Branch, work: Work) -> str:
        """The newest commit of the working branch that the forge has. One made by its API has another name there."""
        clone = self.source.clone
        published = list(clone.committer.published) if clone.committer else []
        if published and await clone.history.contains(work.branch_tip, published[-1]):
            return published[-1]
        return self.services.ledger.pushed_to(branch.name) or branch.start

    async def _patches(self, delivered: Delivered, original: Work) -> list[Patch]:
        """For each line of work: all of it if it is unsaved, or else the files that were taken out of it."""
        work, patches = delivered.work, []
        lines = [(work.head_with_edits, original.head_with_edits)]
        lines += [(work.branch_tip, original.branch_tip)] if work.is_elsewhere else []
        for now, was in (*lines, *zip(work.others, original.others, strict=True)):
            if now in delivered.unsaved:
                start = await self._git.find("merge-base", delivered.last_pushed, now) or delivered.last_pushed
                patches.append(await self._patch(start, await self._patchable(was, now)))
            elif now != was:
                patches.append(await self._patch(now, await self._patchable(was, now)))
        if not original.failure:
            on_disk = self._patches_from_disk(original.ignored)
            patches += await self.steps.attempt("Making the patch", on_disk, after_cancel=LOCAL_BY) or []
        for edit in self.source.worktree.config_edits:
            self.saved.left_out.append(LeftOut(edit.path, "configuration"))
            patches.append(Patch((FilePatch(edit.path, self.services.secrets.redact(edit.patch)),)))
        return [patch for patch in dict.fromkeys(patches) if patch.files]

    async def _patches_from_disk(self, ignored: Sequence[str]) -> list[Patch]:
        git, patches, matcher = self._git, [], self.services.secrets.redacted
        if ignored:
            patches.append(replace(await self._patch(await snapshot(git), await snapshot(git, add=ignored)), base=""))
        async for path, before, after in changed_submodules(self.source.worktree.baseline):
            self.saved.left_out.append(LeftOut(path, "submodule"))
            patches.append(await make_patch(git.within(path), before, after, matcher, prefix=f"{path}/"))
        return patches

    async def _patchable(self, original: str, allowed: str) -> str:
        """`original`, less what was taken out for its content. What only looks like a token stays, to be redacted."""
        taken = [change.path for change in await changes(self._git, allowed, original)]
        by_path = self.source.gate.refused_paths([File(path, b"") for path in taken])
        reasons = {each.path: each.reason for each in self.saved.left_out}
        shown = {path for path in taken if reasons.get(path, "") in ("renamed", "token", by_path.get(path))}
        return (await reverted(self._git, original, set(taken) - shown, to=allowed))[0]

    async def _patch_of_all_work(self) -> list[Patch]:
        """All that the agent changed, wherever it would have gone."""
        work = self.saved.delivered.work if self.saved.delivered else await self._collect(finished=self.finished)
        if work.failure and not self.saved.delivered:
            raise work.failure
        return [patch] if (patch := await self._patch(self.source.start, work.head_with_edits)).files else []

    async def _patch(self, old: str, new: str) -> Patch:
        first = set(edited_paths(self._git.root, self.services.ledger.all(Edited)))
        return await make_patch(self._git, old, new, self.services.secrets.redacted, first=first)

    @property
    def _git(self) -> Git:
        return self.source.clone.checkout.git
