"""Rewrites unpushed commits without the files that may not be pushed, so that the rest of the work can be."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field

from handbell.git.command import Git
from handbell.git.trees import changes, reverted

Objections = Callable[[str, Sequence[str]], Awaitable[Mapping[str, str]]]  # path → reason, for a tip and what is known


@dataclass
class Rewriter:
    git: Git
    objections: Objections
    redact: Callable[[str], str]
    sign: bool
    reasons: dict[str, str] = field(default_factory=dict)
    _new: dict[str, str] = field(default_factory=dict)

    async def rewrite(self, tip: str, known: Sequence[str]) -> str:
        """Returns `tip` itself if nothing in the commits that are not `known` is objected to."""
        if not await self.objections(tip, known):
            return tip
        listed = await self.git("rev-list", "--reverse", "--topo-order", "--parents", tip, "--not", *known)
        for commit, *parents in map(str.split, listed.splitlines()):
            if commit not in self._new:
                self._new[commit] = await self._rewritten(commit, parents)
        return self._new.get(tip, tip)

    async def _rewritten(self, commit: str, parents: list[str]) -> str:
        git, new_parents = self.git, [self._new.get(parent, parent) for parent in parents]
        objections = await self.objections(commit, parents)
        if not objections and new_parents == parents:
            return commit
        tree = commit
        for parent, new_parent in zip(parents, new_parents, strict=True):
            # What was left out of a parent stays out until a commit changes it.
            touched = {change.path for change in await changes(git, parent, commit)}
            inherited = [each.path for each in await changes(git, new_parent, parent) if each.path not in touched]
            tree, _ = await reverted(git, tree, inherited, to=new_parent)
        first = new_parents[0] if parents else await git("mktree")
        tree, other_halves = await reverted(git, tree, objections, to=first)
        self.reasons |= {**objections, **dict.fromkeys(other_halves, "renamed")}
        if len(parents) == 1 and not await changes(git, first, tree):
            return first
        described = await git("log", "-1", "--no-show-signature", "--format=%an%n%ae%n%aI%n%B", commit)
        name, email, date, message = f"{self.redact(described)}\n".split("\n", 3)
        author = {"GIT_AUTHOR_NAME": name, "GIT_AUTHOR_EMAIL": email, "GIT_AUTHOR_DATE": date}
        options = [word for parent in new_parents for word in ("-p", parent)]
        signing = "--gpg-sign" if self.sign else "--no-gpg-sign"
        return await git("commit-tree", signing, *options, tree, stdin=message.encode(), env=author)
