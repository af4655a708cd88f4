"""Gets the agent's commits to the working branch, or to a side branch. Each push only adds to what a branch holds."""

from collections.abc import Iterable
from contextlib import suppress

from handbell.domain.errors import Problem
from handbell.forge.errors import ForgeError
from handbell.git.command import GitError
from handbell.git.outgoing import admit_push
from handbell.policy.writes import HEADS
from handbell.work.unsaved import Delivered, SideBranch, UnsavedWork

RACES = 3
_MOVED = (
    *("(stale info)", "(fetch first)", "(non-fast-forward)", "cannot lock ref", "(failed to update ref)"),
    *("(incorrect old value provided)", "(reference already exists)"),  # all that a server with git 2.51 says
)
_IN_THE_WAY = ("exists; cannot create", "directory file conflict", "(refname conflict)")


class _Rewritten(Problem):
    """Someone removed commits that the work is built on. Wherever the work went as it is, they would come back."""


class Router:
    """`last_seen` is where the working branch was last seen, or nothing if the forge lacks it."""

    def __init__(self, source: UnsavedWork, delivered: Delivered, last_seen: str, *, finished: bool) -> None:
        assert source.branch and source.request.subject
        self._source, self._delivered, self._last_seen, self._finished = source, delivered, last_seen, finished
        self._clone, self._branch, self._number = source.clone, source.branch, source.request.subject.number
        self._git, self._history = source.clone.checkout.git, source.clone.history

    async def deliver(self) -> None:
        delivered, branch = self._delivered, self._branch
        # The uncommitted and unfinished work of a review that nobody asked for goes to no branch.
        pushes_all = self._source.request.mode.trigger is not None or (branch.is_own and not branch.stands_in_for_fork)
        tip = await self._check_branch()
        try:
            if not delivered.closed_as:
                await self._to_working_branch(takes_all=pushes_all and branch.is_own)
            if pushes_all or delivered.refusals or delivered.closed_as:
                for commit in list(delivered.unsaved):
                    await self._to_side_branch(commit, may_have_moved=tip != self._last_seen)
        except _Rewritten as refusal:
            delivered.refusals.append(refusal)

    async def _check_branch(self) -> str:
        """Notes a pull request that has ended. Returns the working branch's tip, or nothing if git has to be asked."""
        branch, forge, delivered = self._branch, self._clone.forge, self._delivered
        with suppress(ForgeError):  # the push then compares the branch by itself
            if not branch.is_own:
                earlier = () if delivered.unsaved else self._source.pull_lookups
                pull = await (earlier[-1] if earlier else forge.pull_request(self._number))
                if not pull.is_open:
                    delivered.closed_as = "merged" if pull.is_merged else "closed"
                return pull.head_sha
            if branch.tip and delivered.unsaved and await forge.was_merged(branch.name):
                delivered.closed_as = "merged"
        return self._last_seen if branch.is_own else ""

    async def _to_working_branch(self, *, takes_all: bool) -> None:
        delivered, work = self._delivered, self._delivered.work
        is_ready = self._finished and not delivered.conflicts
        commit = work.head_with_edits if takes_all and not work.is_elsewhere else work.branch_tip
        if not (takes_all or is_ready) or await self._history.contains(delivered.last_pushed, commit):
            return
        if pushed := await self._try_to_push(commit, self._branch.name, self._last_seen):
            delivered.on_branch, delivered.last_pushed, delivered.was_rebased = True, commit, pushed != commit
            delivered.unsaved = [other for other in delivered.unsaved if other != commit]

    async def _to_side_branch(self, commit: str, *, may_have_moved: bool) -> None:
        delivered, work, name = self._delivered, self._delivered.work, f"{self._branch.side_prefix}-{commit[:7]}"
        if not await self._try_to_push(await self._without_dropped(commit) if may_have_moved else commit, name):
            return
        if commit in work.others or (commit == work.head_with_edits and work.is_elsewhere):
            side = SideBranch(name, "other")
        elif self._finished:
            side = SideBranch(name, "uncommitted" if work.branch_tip == delivered.last_pushed else "commits")
        else:
            side = SideBranch(name, "unfinished")
        delivered.side_branches.append(side)
        delivered.unsaved.remove(commit)

    async def _without_dropped(self, commit: str) -> str:
        """`commit`, less what someone has removed from the working branch. To delete the branch removes nothing."""
        name, seen, last_pushed = self._branch.name, self._last_seen, self._delivered.last_pushed
        tip = await self._history.fetch_tip(name)
        if not (tip and await self._has_lost(tip, seen, commit)):
            return commit
        since = last_pushed if await self._history.contains(commit, last_pushed) else seen
        return await self._fitted(commit, name, tip, since=since, expected=seen)

    async def _try_to_push(self, commit: str, branch: str, expected: str = "") -> str:
        """To a branch that was last seen at `expected`. Returns the commit, rebased or not, or nothing if refused."""
        try:
            return await self._push(commit, branch, expected)
        except _Rewritten:
            raise
        except Problem as refusal:
            self._delivered.refusals.append(refusal)
            return ""

    async def _push(self, commit: str, branch: str, expected: str) -> str:
        since = self._delivered.last_pushed
        if committer := self._clone.committer:
            for each in (await self._git("rev-list", "--reverse", "--first-parent", f"{since}..{commit}")).split():
                await committer.publish(each, branch)
            return commit
        await self._upload_lfs_objects(commit)
        if (not expected or await self._history.contains(commit, expected)) and await self._send(
            commit, branch, expected
        ):
            return commit
        for _ in range(RACES):
            if not (tip := await self._history.fetch_tip(branch)):
                raise Problem(f"`{branch}` was deleted during the run.")
            fitted = await self._fitted(commit, branch, tip, since=since, expected=expected)
            if fitted == tip or await self._send(fitted, branch, tip):
                return fitted
        raise Problem(f"`{branch}` moved again each time that handbell tried to push to it.")

    async def _has_lost(self, tip: str, expected: str, commit: str) -> bool:
        """Whether the branch no longer has a commit that it had, and that `commit` is built on."""
        contains = self._history.contains
        return bool(expected) and not await contains(tip, expected) and await contains(commit, expected)

    async def _fitted(self, commit: str, branch: str, tip: str, *, since: str, expected: str) -> str:
        """`commit` on top of the branch's `tip`, without any commit that the branch has lost."""
        git, contains = self._git, self._history.contains
        if await contains(tip, commit):
            return tip
        has_lost = await self._has_lost(tip, expected, commit)
        if not has_lost and await contains(commit, tip):
            return commit
        if not await contains(commit, since):
            raise Problem(f"The work rewrites commits that `{branch}` has, and handbell never forces a push.")
        failure, happened = (_Rewritten, "was force-pushed") if has_lost else (Problem, "got other commits")
        if await git("rev-list", "--merges", f"{since}..{commit}"):
            raise failure(f"`{branch}` {happened} during the run, and the work holds a merge, which cannot be rebased.")
        if self._delivered.work.failure:  # the checkout holds the only copy of what was not committed
            raise failure(f"`{branch}` {happened} during the run, and a rebase would destroy uncommitted changes.")
        await git("checkout", "--quiet", "--force", "--detach", commit, "--")
        if not await git.ok("rebase", "--quiet", "--onto", tip, since):
            await git.ok("rebase", "--abort")
            raise failure(f"`{branch}` {happened} during the run, and the work conflicts with what it holds now.")
        return await git("rev-parse", "HEAD")

    async def _upload_lfs_objects(self, commit: str) -> None:
        """The hook that would upload them is off."""
        if any((self._clone.checkout.git_dir / "lfs/objects").glob("*/*/*")):
            try:
                await self._git("lfs", "push", self._history.remote, commit)
            except GitError as error:
                cause = f"The upload to Git LFS failed, so the commits were not pushed. {error.reason}"
                raise Problem(cause, "Check the repository's LFS quota, and the token's access.") from error

    async def _send(self, commit: str, branch: str, tip: str) -> bool:
        """False if the branch is not at `tip`. The lease is only a comparison here: `commit` always contains `tip`."""
        git, source, ref = self._git, self._source, HEADS + branch
        await admit_push(git, source.gate, self._clone.forge.job.repository, branch, commit, source.known)
        options = ("--no-follow-tags", "--no-signed", "--recurse-submodules=no", f"--force-with-lease={ref}:{tip}")
        try:
            await git.remote("push", *options, self._history.remote, f"{commit}:{ref}")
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
            return self._clone.forge.job.platform.remedy("contents: write")
        return "Check the repository's rules for protected branches." if "remote rejected" in stderr else ""


def _says(stderr: str, signs: Iterable[str]) -> bool:
    return any(sign in stderr for sign in signs)
