"""Gets commits onto a branch. Each push only adds to what the branch holds at that moment."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from handbell.checkout.clone import Clone
from handbell.domain.errors import Problem
from handbell.forge.write_gate import WriteGate
from handbell.git.command import GitError
from handbell.git.outgoing import admit_push

RACES = 3
_MOVED = (
    *("(stale info)", "(fetch first)", "(non-fast-forward)", "cannot lock ref", "(failed to update ref)"),
    *("(incorrect old value provided)", "(reference already exists)"),  # all that a server with git 2.51 says
)
_IN_THE_WAY = ("exists; cannot create", "directory file conflict", "(refname conflict)")


class Rewritten(Problem):
    """Someone removed commits that the work is built on. Wherever the work went as it is, they would come back."""


class Deleted(Problem):
    """Someone deleted the branch."""


@dataclass(frozen=True)
class Pusher:
    clone: Clone
    gate: WriteGate
    known: Sequence[str]  # what the forge has already, as words for `git rev-list`

    async def push(self, commit: str, branch: str, *, since: str, expected: str = "") -> bool:
        """Delivers `since..commit` to a branch that was last seen at `expected`. Returns whether it was rebased."""
        git, history = self.clone.checkout.git, self.clone.history
        if self.clone.committer:
            for each in (await git("rev-list", "--reverse", "--first-parent", f"{since}..{commit}")).split():
                await self.clone.committer.publish(each, branch)
            return False
        await self._upload_lfs_objects(commit)
        if (not expected or await history.contains(commit, expected)) and await self._try(commit, branch, expected):
            return False
        for _ in range(RACES):
            tip = await self.fetch_tip(branch)
            fitted = await self.fit(commit, branch, tip, since=since, expected=expected)
            if fitted == tip or await self._try(fitted, branch, tip):
                return fitted != commit
        raise Problem(f"`{branch}` moved again each time that handbell tried to push to it.")

    async def fetch_tip(self, branch: str) -> str:
        try:
            await self.clone.history.fetch(branches=[branch])
        except GitError as error:
            if error.is_missing_ref:
                raise Deleted(f"`{branch}` was deleted during the run.") from error
            raise
        return await self.clone.history.tip(branch)

    async def fit(self, commit: str, branch: str, tip: str, *, since: str, expected: str) -> str:
        """`commit` on top of the branch's `tip`, without any commit that the branch has lost."""
        git, contains = self.clone.checkout.git, self.clone.history.contains
        if await contains(tip, commit):
            return tip
        has_lost = bool(expected) and not await contains(tip, expected) and await contains(commit, expected)
        if not has_lost and await contains(commit, tip):
            return commit
        if not await contains(commit, since):
            raise Problem(f"The work rewrites commits that `{branch}` has, and handbell never forces a push.")
        failure, happened = (Rewritten, "was force-pushed") if has_lost else (Problem, "got other commits")
        if await git("rev-list", "--merges", f"{since}..{commit}"):
            raise failure(f"`{branch}` {happened} during the run, and the work holds a merge, which cannot be rebased.")
        await git("checkout", "--quiet", "--force", "--detach", commit, "--")
        if not await git.ok("rebase", "--quiet", "--onto", tip, since):
            await git.ok("rebase", "--abort")
            raise failure(f"`{branch}` {happened} during the run, and the work conflicts with what it holds now.")
        return await git("rev-parse", "HEAD")

    async def _upload_lfs_objects(self, commit: str) -> None:
        """The hook that would upload them is off."""
        checkout = self.clone.checkout
        if any((checkout.git_dir / "lfs/objects").glob("*/*/*")):
            try:
                await checkout.git("lfs", "push", self.clone.history.remote, commit)
            except GitError as error:
                cause = f"The upload to Git LFS failed, so the commits were not pushed. {error.reason}"
                raise Problem(cause, "Check the repository's LFS quota, and the token's access.") from error

    async def _try(self, commit: str, branch: str, tip: str) -> bool:
        """False if the branch is not at `tip`. The lease is only a comparison here: `commit` always contains `tip`."""
        git, ref = self.clone.checkout.git, f"refs/heads/{branch}"
        await admit_push(git, self.gate, self.clone.forge.job.repository, branch, commit, self.known)
        options = ("--no-follow-tags", "--no-signed", "--recurse-submodules=no", f"--force-with-lease={ref}:{tip}")
        try:
            await git.remote("push", *options, self.clone.history.remote, f"{commit}:{ref}")
        except GitError as error:
            if _says(error.stderr, _MOVED) and not _says(error.stderr, _IN_THE_WAY):
                return False
            raise Problem(f"The push to `{branch}` failed. {error.reason}", self._remedy(error.stderr)) from error
        return True

    def _remedy(self, stderr: str) -> str:
        if _says(stderr, _IN_THE_WAY):
            return "git cannot have both a branch `a` and a branch `a/b`: choose another `branch_prefix`."
        if "workflow" in stderr and "permission" in stderr:
            return "Only an app with `workflows: write` in `additional_permissions` may change workflow files."
        if _says(stderr, ("error: 403", "HTTP 403", "denied")):
            return self.clone.forge.job.platform.remedy("contents: write")
        return "Check the repository's rules for protected branches." if "remote rejected" in stderr else ""


def _says(stderr: str, signs: Iterable[str]) -> bool:
    return any(sign in stderr for sign in signs)
