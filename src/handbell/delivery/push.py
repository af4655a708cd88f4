"""Gets commits onto a branch on GitHub, never by force."""

from collections.abc import Iterable
from dataclasses import dataclass

from handbell.domain.errors import Problem
from handbell.workspace.clone import Clone
from handbell.workspace.git import GitError

RACES = 3
_MOVED = ("(fetch first)", "(non-fast-forward)", "cannot lock ref", "(failed to update ref)")
_IN_THE_WAY = ("exists; cannot create", "directory file conflict")


@dataclass(frozen=True)
class Pusher:
    clone: Clone

    async def push(self, commit: str, branch: str, *, since: str) -> bool:
        """Delivers `since..commit`. Returns whether it had to be rebased, because the branch had moved."""
        if self.clone.committer:
            for each in (
                await self.clone.checkout.git("rev-list", "--reverse", "--first-parent", f"{since}..{commit}")
            ).split():
                await self.clone.committer.publish(each, branch)
            return False
        if (self.clone.checkout.git_dir / "lfs/objects").is_dir():  # the hook that would upload them is off
            await self.clone.checkout.git.ok("lfs", "push", self.clone.history.remote, commit)
        rebased = commit
        for _ in range(RACES):
            if await self._try(rebased, branch):
                return rebased != commit
            rebased = await self._rebase(commit, branch, since)
        raise Problem(f"`{branch}` keeps moving.")

    async def _try(self, commit: str, branch: str) -> bool:
        plain = ("--no-follow-tags", "--no-signed", "--recurse-submodules=no")
        try:
            await self.clone.checkout.git.remote(
                "push", *plain, self.clone.history.remote, f"{commit}:refs/heads/{branch}"
            )
        except GitError as error:
            if _says(error.stderr, _MOVED) and not _says(error.stderr, _IN_THE_WAY):
                return False
            raise Problem(f"The push to `{branch}` failed: {error.reason}", _remedy(error.stderr)) from error
        return True

    async def _rebase(self, commit: str, branch: str, since: str) -> str:
        git = self.clone.checkout.git
        await self.clone.history.fetch(branches=[branch])
        tip = await self.clone.history.tip(branch)
        if await self.clone.history.contains(tip, commit):
            return tip
        # A rebase would flatten a merge, and would undo the rewriting of older commits.
        if await self.clone.history.contains(commit, since) and not await git(
            "rev-list", "--merges", f"{since}..{commit}"
        ):
            await git("checkout", "--quiet", "--force", "--detach", commit, "--")
            if await git.ok("rebase", "--quiet", "--onto", tip, since):
                return await git("rev-parse", "HEAD")
            await git.ok("rebase", "--abort")
        raise Problem(f"`{branch}` has other changes by now, and the work conflicts with them.")


def _says(stderr: str, signs: Iterable[str]) -> bool:
    return any(sign in stderr for sign in signs)


def _remedy(stderr: str) -> str:
    if _says(stderr, _IN_THE_WAY):
        return "git cannot have both a branch `a` and a branch `a/b`: choose another `branch_prefix`."
    if "workflow" in stderr and "permission" in stderr:
        return "Only an app with `workflows: write` in `additional_permissions` may change workflow files."
    if _says(stderr, ("error: 403", "HTTP 403", "denied")):
        return "Give the job `contents: write` under `permissions:`."
    return "Check the repository's branch protection and rulesets." if "remote rejected" in stderr else ""
