"""Takes the agent's work out of the checkout. Each part ends on a branch, in a patch, or named with the reason."""

from collections.abc import AsyncIterator, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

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
from handbell.workspace.new_files import edited_paths
from handbell.workspace.outgoing import gaining_a_token, new_changes, refused_paths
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

    async def commit_to_push(self) -> str:
        """The commit that `save` would push now, to the working branch, or else to a side branch."""
        branch = self.owed.branch
        assert branch
        work, _ = await self._without_refused_files(await self._collect())
        if work.head == work.tip:
            return work.top if branch.is_own or work.tip == branch.start else work.tip
        return work.top if work.tip == branch.start and await self._unsaved(work, [work.top]) else work.tip

    async def _deliver(self, terms: Terms) -> None:
        attempt, receipt = self.steps.attempt, self.receipt
        receipt.only_in_checkout = True
        surveyed = await attempt("Collecting the work", self._survey(terms), after_cancel=LOCAL_BY)
        if surveyed is None:
            return
        delivered, original = surveyed
        receipt.delivered = delivered
        if original.failure:
            self.steps.fail(original.failure, "Collecting what was not committed")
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
        receipt.patches, receipt.only_in_checkout = patches or [], patches is None or bool(original.failure)

    async def _survey(self, terms: Terms) -> tuple[Delivered, Work]:
        """Where things stand before handbell pushes anything, and the work before any file was taken out of it."""
        history, branch = self.owed.clone.history, terms.branch
        await self.owed.worktree.release()
        original = await self._collect()
        work, reasons = await self._without_refused_files(original)
        self.receipt.left_out += [
            *work.left_out,
            *(LeftOut(path, why) for path, why in sorted(reasons.items()) if path),
        ]

        # The next run is told of the first, so a rebase that was left half done comes second.
        own_ends = [work.top] if await history.contains(work.head, work.tip) else [work.tip, work.top]
        ends = [*own_ends, *work.others]
        unsaved, safe = await self._unsaved(work, ends), await self._safe(branch, work)
        if work.tip in own_ends and work.tip not in unsaved and await self._was_fast_forwarded(branch, safe, work.tip):
            unsaved.append(work.tip)
        on_branch = safe != branch.start or (branch.is_own and bool(branch.tip))
        moved = [end for end in ends if end != branch.start]
        conflicts = sorted({path for end in moved for path in await history.new_conflicts(branch.start, end)})
        return Delivered(work, safe, unsaved, on_branch, conflicts), original

    async def _unsaved(self, work: Work, ends: Sequence[str]) -> list[str]:
        unsaved = [end for end in ends if await self._is_new(end)]
        is_clean_elsewhere = work.head != work.tip and work.top == work.head
        if is_clean_elsewhere and work.head in unsaved and not await made_here(self._git, [work.head]):
            unsaved.remove(work.head)  # the agent only looked at somebody else's commit
        return unsaved

    async def _safe(self, branch: Branch, work: Work) -> str:
        """The newest commit of the working branch that the forge has. One made by its API has another name there."""
        clone = self.owed.clone
        published = list(clone.committer.published) if clone.committer else []
        if published and await clone.history.contains(work.tip, published[-1]):
            return published[-1]
        return self.services.ledger.pushed_to(branch.name) or branch.start

    async def _collect(self) -> Work:
        owed, ledger = self.owed, self.services.ledger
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
        objections = partial(self._objections, work.own_commits)
        rewriter = Rewriter(self._git, objections, self.services.secrets.redact, bool(self.owed.inputs.ssh_signing_key))
        new = {
            end: await rewriter.rewrite(end, self._known) if await self._is_new(end) else end
            for end in dict.fromkeys((work.top, work.head, work.tip, *work.others))
        }
        others = tuple(new[end] for end in work.others)
        work_now = replace(work, tip=new[work.tip], head=new[work.head], top=new[work.top], others=others)
        still_out = {c.path for old in new if old != new[old] for c in await changes(self._git, new[old], old)}
        return work_now, {path: reason for path, reason in rewriter.reasons.items() if path in still_out}

    async def _objections(self, own_commits: Collection[str], tip: str, known: Sequence[str]) -> dict[str, str]:
        """Why each file may not be pushed, in the commits up to `tip` that `known` lacks."""
        git, gate, earlier = self._git, self.owed.gate, self.owed.worktree.baseline.earlier
        reasons = dict.fromkeys(await unfetchable_pointers(git, tip, known), "pointer")
        reasons |= await refused_paths(git, gate, tip, known)
        if tip in own_commits:
            secrets = gate.secrets.refused
            reasons |= dict.fromkeys(await gaining_a_token(git, tip, secrets), "token")
        # git passes these files by, but not after `git add --force`, or if a `.gitignore` negates their names.
        changed = (await new_changes(git, tip, known))[1] if earlier.paths else []
        return reasons | {change.path: "as found" for change in changed if earlier.holds_as_found(git.root, change)}

    async def _patches(self, delivered: Delivered, original: Work) -> list[Patch]:
        """Of all that is on no branch, but for the files that hold a secret."""
        patches = [patch async for patch in self._commit_patches(delivered, original)]
        if not original.failure:
            on_disk = self._patches_from_disk(original.ignored)
            patches += await self.steps.attempt("Making the patch", on_disk, after_cancel=LOCAL_BY) or []
        for edit in self.owed.worktree.config_edits:
            self.receipt.left_out.append(LeftOut(edit.path, "configuration"))
            patches.append(Patch((FilePatch(edit.path, self.services.secrets.redact(edit.patch)),)))
        return [patch for patch in dict.fromkeys(patches) if patch.files]

    async def _patches_from_disk(self, ignored: Sequence[str]) -> list[Patch]:
        git, patches, matcher = self._git, [], self.services.secrets.redacted
        if ignored:
            patches.append(replace(await self._patch(await snapshot(git), await snapshot(git, add=ignored)), base=""))
        async for path, before, after in changed_submodules(self.owed.worktree.baseline):
            self.receipt.left_out.append(LeftOut(path, "submodule"))
            patches.append(await make_patch(git.within(path), before, after, matcher, prefix=f"{path}/"))
        return patches

    async def _commit_patches(self, delivered: Delivered, original: Work) -> AsyncIterator[Patch]:
        """For each line of work: all of it if it is unsaved, or else the files that were taken out of it."""
        work = delivered.work
        for now, was in zip(work.ends, original.ends, strict=True):
            is_below_top = work.head == work.tip and was not in (original.top, *original.others)
            if now in delivered.unsaved:
                start = await self._git.find("merge-base", delivered.safe, now) or delivered.safe
                yield await self._patch(start, await self._patchable(was, now))
            elif now != was and not is_below_top:
                yield await self._patch(now, await self._patchable(was, now))

    async def _patchable(self, original: str, allowed: str) -> str:
        """`original`, less what was taken out for its content. What only looks like a token stays, to be redacted."""
        taken = [change.path for change in await changes(self._git, allowed, original)]
        by_path = self.owed.gate.refused_paths([File(path, b"") for path in taken])
        reasons = {each.path: each.reason for each in self.receipt.left_out}
        shown = {path for path in taken if reasons.get(path) in ("renamed", "token")}
        shown |= {path for path in by_path if reasons.get(path) != "as found"}
        return (await reverted(self._git, original, set(taken) - shown, to=allowed))[0]

    async def _whole(self) -> list[Patch]:
        """All that the agent changed, wherever it would have gone."""
        await self.owed.worktree.release()
        work = self.receipt.delivered.work if self.receipt.delivered else await self._collect()
        return [patch] if (patch := await self._patch(self.owed.start, work.top)).files else []

    async def _patch(self, old: str, new: str) -> Patch:
        first = set(edited_paths(self._git.root, self.services.ledger.all(Edited)))
        return await make_patch(self._git, old, new, self.services.secrets.redacted, first=first)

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
