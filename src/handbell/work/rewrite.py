"""Rewrites unpushed commits without the files that may not be pushed, so that the rest of the work can be."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from handbell.domain.unpushed import LeftOut
from handbell.git.outgoing import files_in_checkout, gaining_a_token
from handbell.git.trees import changes, commit_tree, reverted
from handbell.work.collector import unfetchable_pointers
from handbell.work.unsaved import UnsavedWork, Work


class Rewriter:
    def __init__(self, source: UnsavedWork, work: Work) -> None:
        self._source, self._work, self._git = source, work, source.clone.checkout.git
        self._reasons: dict[str, str] = {}
        self._new: dict[str, str] = {}

    async def allowed_work(self) -> Work:
        git, work, known, new = self._git, self._work, self._source.known, self._new
        tips = [tip for tip in dict.fromkeys((work.head_with_edits, work.branch_tip, *work.others)) if tip not in known]
        for tip in tips:
            if await self._objections(tip, known):
                listed = await git("rev-list", "--reverse", "--topo-order", "--parents", tip, "--not", *known)
                for commit, *parents in map(str.split, listed.splitlines()):
                    new[commit] = new.get(commit) or await self._rewritten(commit, parents)
        still_out = {change.path for tip in tips if tip in new for change in await changes(git, new[tip], tip)}
        branch_tip, head, head_with_edits, *others = (
            new.get(tip, tip) for tip in (work.branch_tip, work.head, work.head_with_edits, *work.others)
        )
        left_out = [*work.left_out, *(LeftOut(*each) for each in sorted(self._reasons.items()) if each[0] in still_out)]
        return replace(
            work, branch_tip=branch_tip, head=head, head_with_edits=head_with_edits, others=others, left_out=left_out
        )

    async def _objections(self, tip: str, known: Sequence[str]) -> dict[str, str]:
        """Why each file may not be pushed, in the commits up to `tip` that `known` lacks. A message's path is empty."""
        git, gate = self._git, self._source.gate
        pointers, files = await asyncio.gather(
            unfetchable_pointers(git, tip, known), files_in_checkout(git, gate, tip, known)
        )
        tokens = await gaining_a_token(git, tip) if tip in self._work.own_commits else ()
        return dict.fromkeys(pointers, "pointer") | dict.fromkeys(tokens, "token") | gate.refused_paths(files)

    async def _rewritten(self, commit: str, parents: list[str]) -> str:
        git, new_parents = self._git, [self._new.get(parent, parent) for parent in parents]
        objections = await self._objections(commit, parents)
        if not objections and new_parents == parents:
            return commit
        tree = f"{commit}^{{tree}}"
        for parent, new_parent in zip(parents, new_parents, strict=True):
            # What was left out of a parent stays out until a commit changes it.
            touched = {change.path for change in await changes(git, parent, commit)}
            inherited = [each.path for each in await changes(git, new_parent, parent) if each.path not in touched]
            tree, _ = await reverted(git, tree, inherited, to=new_parent)
        first = new_parents[0] if parents else await git("mktree")
        tree, other_halves = await reverted(git, tree, objections, to=first)
        self._reasons |= {**objections, **dict.fromkeys(other_halves, "renamed")}
        if len(parents) == 1 and not await changes(git, first, tree):
            return first
        described = await git("log", "-1", "--no-show-signature", "--format=%an%n%ae%n%aI%n%B", commit)
        name, email, date, message = f"{self._source.gate.redact(described)}\n".split("\n", 3)
        author = {"GIT_AUTHOR_NAME": name, "GIT_AUTHOR_EMAIL": email, "GIT_AUTHOR_DATE": date}
        sign = bool(self._source.request.inputs.ssh_signing_key)
        return await commit_tree(git, tree, new_parents, message, sign=sign, env=author)
