"""Takes the agent's work out of the checkout. Each part ends on a branch, in a patch, or named with the reason."""

from collections.abc import AsyncIterator, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from handbell.checkout.state import snapshot
from handbell.domain.ledger import CommitDenied, Edited, HookRefused, Pushed
from handbell.domain.plan import Branch
from handbell.domain.unpushed import FilePatch, LeftOut, Patch
from handbell.domain.write import File
from handbell.git.command import Git
from handbell.git.history import tracking
from handbell.git.outgoing import gaining_a_token, refused_paths
from handbell.git.patches import make_patch
from handbell.git.trees import changes, reverted
from handbell.runner.services import Services
from handbell.runner.steps import LOCAL_BY, PUSH_BY, DeliverySteps
from handbell.text.templating import render
from handbell.work.collector import Collector, Work, made_here
from handbell.work.new_files import edited_paths
from handbell.work.push import Pusher
from handbell.work.rewrite import Rewriter
from handbell.work.routing import Delivered, Router, RoutingFacts
from handbell.work.submodules import changed_submodules, unfetchable_pointers
from handbell.work.unsaved import SavedWork, UnsavedWork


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
            asked = source.request.mode.trigger is not None
            await self._deliver(
                RoutingFacts(
                    branch=source.branch, number=source.request.subject.number, finished=self.finished, asked=asked
                )
            )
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
        work, _ = await self._without_refused_files(await self._collect())
        if work.head == work.branch_tip:
            return work.head_with_edits if branch.is_own or work.branch_tip == branch.start else work.branch_tip
        return (
            work.head_with_edits
            if work.branch_tip == branch.start and await self._unsaved(work, [work.head_with_edits])
            else work.branch_tip
        )

    async def has_unpushed_work(self) -> bool:
        """After `save`: whether the agent changed something that no branch on the forge has."""
        saved = self.saved
        if saved.delivered:
            is_pushed = saved.delivered.last_pushed != self.source.start
            left_out = [each for each in saved.left_out if not (is_pushed and each.reason == "uncommitted")]
            return bool(saved.delivered.unsaved or saved.patches or saved.only_in_checkout or left_out)
        await self.source.worktree.release()
        work = await replace(self, finished=False)._collect()  # so that a file which a command made counts too
        return any([await self._is_new(commit) for commit in work.newest_commits])

    async def _deliver(self, facts: RoutingFacts) -> None:
        attempt, saved = self.steps.attempt, self.saved
        saved.only_in_checkout = True
        prepared = await attempt("Collecting the work", self._prepare(facts), after_cancel=LOCAL_BY)
        if prepared is None:
            return
        delivered, original = prepared
        saved.delivered = delivered
        if original.failure:
            self.steps.fail(original.failure, "Collecting what was not committed")
        pushed = self.services.ledger.pushed_to(facts.branch.name)
        pusher = Pusher(self.source.clone, self.source.gate, self._known)
        router = Router(delivered, facts, pusher, pushed or facts.branch.tip, self.source.pull_watch)
        if delivered.unsaved and self._denial:
            saved.notes.append(f"{self._denial} So handbell pushed nothing either.")
        elif delivered.unsaved or pushed:
            with self.source.gate.pushing_as_handbell():
                await attempt("Pushing the work", router.deliver(), after_cancel=PUSH_BY)
        if delivered.unsaved and delivered.refusals:
            self.steps.fail(delivered.refusals[0])
        patches = await attempt("Making the patch", self._patches(delivered, original), after_cancel=LOCAL_BY)
        saved.patches, saved.only_in_checkout = patches or [], patches is None or bool(original.failure)

    async def _prepare(self, facts: RoutingFacts) -> tuple[Delivered, Work]:
        """Where things stand before handbell pushes anything, and the work before any file was taken out of it."""
        history, worktree, branch = self.source.clone.history, self.source.worktree, facts.branch
        await worktree.release()
        original = await self._collect()
        work, reasons = await self._without_refused_files(original)
        self.saved.left_out += [
            *work.left_out,
            *(
                LeftOut(path, "earlier")
                for path in worktree.backup.changed(self._git.root, worktree.baseline.untracked)
            ),
            *(LeftOut(path, why) for path, why in sorted(reasons.items()) if path),
        ]

        # The next run is told of the first, so a rebase that was left half done comes second.
        on_working_branch = (
            [work.head_with_edits]
            if await history.contains(work.head, work.branch_tip)
            else [work.branch_tip, work.head_with_edits]
        )
        commits = [*on_working_branch, *work.others]
        unsaved, last_pushed = await self._unsaved(work, commits), await self._last_pushed(branch, work)
        if (
            work.branch_tip in on_working_branch
            and work.branch_tip not in unsaved
            and await self._was_fast_forwarded(branch, last_pushed, work.branch_tip)
        ):
            unsaved.append(work.branch_tip)
        on_branch = last_pushed != branch.start or (branch.is_own and bool(branch.tip))
        moved = [commit for commit in commits if commit != branch.start]
        conflicts = sorted({path for commit in moved for path in await history.new_conflicts(branch.start, commit)})
        return Delivered(work, last_pushed, unsaved, on_branch, conflicts), original

    async def _unsaved(self, work: Work, commits: Sequence[str]) -> list[str]:
        unsaved = [commit for commit in commits if await self._is_new(commit)]
        is_clean_elsewhere = work.head != work.branch_tip and work.head_with_edits == work.head
        if is_clean_elsewhere and work.head in unsaved and not await made_here(self._git, [work.head]):
            unsaved.remove(work.head)  # the agent only looked at somebody else's commit
        return unsaved

    async def _last_pushed(self, branch: Branch, work: Work) -> str:
        """The newest commit of the working branch that the forge has. One made by its API has another name there."""
        clone = self.source.clone
        published = list(clone.committer.published) if clone.committer else []
        if published and await clone.history.contains(work.branch_tip, published[-1]):
            return published[-1]
        return self.services.ledger.pushed_to(branch.name) or branch.start

    async def _collect(self) -> Work:
        source, ledger = self.source, self.services.ledger
        values = {"subject": source.request.subject, "asker": source.request.mode.asker, "job": self.services.job}
        return await Collector(
            found=source.worktree.baseline,
            branch=source.branch.name if source.branch else "",
            edits=ledger.all(Edited),
            refusals=ledger.all(HookRefused),
            finished=self.finished,
            message=render("work/leftovers.txt", finished=self.finished, **values),
            sign=bool(source.request.inputs.ssh_signing_key),
        ).collect()

    async def _without_refused_files(self, work: Work) -> tuple[Work, dict[str, str]]:
        objections = partial(self._objections, work.own_commits)
        rewriter = Rewriter(
            self._git, objections, self.services.secrets.redact, bool(self.source.request.inputs.ssh_signing_key)
        )
        new = {
            commit: await rewriter.rewrite(commit, self._known) if await self._is_new(commit) else commit
            for commit in dict.fromkeys((work.head_with_edits, work.head, work.branch_tip, *work.others))
        }
        others = tuple(new[commit] for commit in work.others)
        work_now = replace(
            work,
            branch_tip=new[work.branch_tip],
            head=new[work.head],
            head_with_edits=new[work.head_with_edits],
            others=others,
        )
        still_out = {c.path for old in new if old != new[old] for c in await changes(self._git, new[old], old)}
        return work_now, {path: reason for path, reason in rewriter.reasons.items() if path in still_out}

    async def _objections(self, own_commits: Collection[str], tip: str, known: Sequence[str]) -> dict[str, str]:
        """Why each file may not be pushed, in the commits up to `tip` that `known` lacks."""
        git = self._git
        reasons = dict.fromkeys(await unfetchable_pointers(git, tip, known), "pointer")
        reasons |= dict.fromkeys(await gaining_a_token(git, tip) if tip in own_commits else (), "token")
        return reasons | await refused_paths(git, self.source.gate, tip, known)

    async def _patches(self, delivered: Delivered, original: Work) -> list[Patch]:
        """Of all that is on no branch, but for the files that hold a secret."""
        patches = [patch async for patch in self._commit_patches(delivered, original)]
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

    async def _commit_patches(self, delivered: Delivered, original: Work) -> AsyncIterator[Patch]:
        """For each line of work: all of it if it is unsaved, or else the files that were taken out of it."""
        work = delivered.work
        for now, was in zip(work.newest_commits, original.newest_commits, strict=True):
            is_in_another_patch = work.head == work.branch_tip and was not in (
                original.head_with_edits,
                *original.others,
            )
            if now in delivered.unsaved:
                start = await self._git.find("merge-base", delivered.last_pushed, now) or delivered.last_pushed
                yield await self._patch(start, await self._patchable(was, now))
            elif now != was and not is_in_another_patch:
                yield await self._patch(now, await self._patchable(was, now))

    async def _patchable(self, original: str, allowed: str) -> str:
        """`original`, less what was taken out for its content. What only looks like a token stays, to be redacted."""
        taken = [change.path for change in await changes(self._git, allowed, original)]
        by_path = self.source.gate.refused_paths([File(path, b"") for path in taken])
        reasons = {each.path: each.reason for each in self.saved.left_out}
        shown = {path for path in taken if reasons.get(path, "") in ("renamed", "token", by_path.get(path))}
        return (await reverted(self._git, original, set(taken) - shown, to=allowed))[0]

    async def _patch_of_all_work(self) -> list[Patch]:
        """All that the agent changed, wherever it would have gone."""
        await self.source.worktree.release()
        work = self.saved.delivered.work if self.saved.delivered else await self._collect()
        if work.failure and not self.saved.delivered:
            raise work.failure
        return [patch] if (patch := await self._patch(self.source.start, work.head_with_edits)).files else []

    async def _patch(self, old: str, new: str) -> Patch:
        first = set(edited_paths(self._git.root, self.services.ledger.all(Edited)))
        return await make_patch(self._git, old, new, self.services.secrets.redacted, first=first)

    async def _was_fast_forwarded(self, branch: Branch, last_pushed: str, tip: str) -> bool:
        """Merging another branch, such as that of unfinished work, may make no commit and still be work to push."""
        if tip == last_pushed or not await self.source.clone.history.contains(tip, last_pushed):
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
        committer = self.source.clone.committer
        return ["--remotes", self.source.start, *(committer.published if committer else ())]

    @property
    def _denial(self) -> str:
        if denied := self.services.ledger.last(CommitDenied):
            return denied.reason
        return "" if self.source.may_commit else "A deny rule keeps the agent from committing or pushing."

    @property
    def _git(self) -> Git:
        return self.source.clone.checkout.git
