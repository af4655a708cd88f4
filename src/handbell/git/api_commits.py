"""Replays a local commit through the Git Data API. GitHub signs a commit that names no author or committer."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from handbell.domain.errors import Problem
from handbell.domain.write import File
from handbell.forge.errors import Invalid
from handbell.forge.protocol import Forge, TreeEntry
from handbell.forge.write_gate import Admitted, WriteGate
from handbell.git.command import Git, GitError
from handbell.git.outgoing import files_of_changes, own_push, scan
from handbell.git.trees import SUBMODULE_MODE, Change, changes, private_index
from handbell.text.templating import names

UPLOAD_LIMIT = 400  # each file is a request, and GitHub allows 500 that create content in an hour
FILE_BYTES_LIMIT = 40_000_000
RACE_RETRIES = 2
UNPUSHED_LIMIT = 50

_USE_GIT = "Commit such changes with git; `ssh_signing_key` signs those commits."


@dataclass(frozen=True)
class ApiCommitter:
    git: Git
    _forge: Forge
    _gate: WriteGate
    remote: str = "origin"  # how git reaches the job's repository
    published: dict[str, str] = field(default_factory=dict)  # GitHub's commit for each local one
    unsigned: set[str] = field(default_factory=set)  # GitHub signs for apps only, not for a person's token

    async def publish(self, commit: str, branch: str) -> str:
        """Puts what `commit` changes on top of the branch, which is made if need be. Returns the branch's new tip.

        A dry run returns `commit`.
        """
        message = await self.git("log", "-1", "--no-show-signature", "--format=%B", commit)
        if self._gate.dry_run:
            await self._check_uploads(wanted := await changes(self.git, f"{commit}^", commit))
            await self._admit(wanted, message, branch)
            return commit
        self.published[commit] = await self._replay(commit, message, branch, RACE_RETRIES)
        return self.published[commit]

    async def _admit(self, wanted: Sequence[Change], message: str, branch: str) -> Admitted:
        found = await scan(self.git, self._gate.matcher, {change.sha for change in wanted if change.sha})
        files = [*await files_of_changes(self.git, self._gate.matcher, found, wanted), File("", message.encode())]
        write = own_push(f"A commit to {branch}", self._forge.job.repository, branch, files, message)
        return await self._gate.admit(write)

    async def _replay(self, commit: str, message: str, branch: str, retries: int) -> str:
        tip = await self._forge.branch_tip(branch)
        if tip:
            parent, wanted = tip, await self._onto(tip, commit, branch)
        else:  # a new branch starts at the nearest ancestor that GitHub has, with all that has changed since
            parent = await self._pull_head_under(commit) or await self._pushed_ancestor(commit)
            wanted = await changes(self.git, parent, await self._without_merge(commit))
        admitted = await self._admit(wanted, message, branch)
        sha = await self._create_commit(parent, wanted, message) if wanted else parent
        try:
            await self._forge.move_branch(branch, tip, sha)
        except Invalid:
            if not retries or await self._forge.branch_tip(branch) == tip:
                raise
            return await self._replay(commit, message, branch, retries - 1)
        self._gate.moved(admitted.write.moves[0], tip, sha)
        return sha

    async def _onto(self, tip: str, commit: str, branch: str) -> list[Change]:
        """The changes that `tip` still lacks. Refused if someone else has changed one of the same files."""
        before, after = await self._without_merge(f"{commit}^"), await self._without_merge(commit)
        await self._fetch(tip)
        async with private_index(self.git, "--empty") as env:
            await self.git("read-tree", "-m", "-i", "--aggressive", before, tip, after, env=env)
            unmerged = await self.git.paths("ls-files", "--unmerged", env=env)
            if clashes := sorted({entry.partition("\t")[2] for entry in unmerged}):
                raise Problem(
                    f"The branch {branch} has other changes to {names(clashes)} than the checkout has seen.",
                    "Nothing was committed, so that they are not overwritten. Make the edit again on the branch's tip.",
                )
            return await changes(self.git, tip, await self.git("write-tree", "--missing-ok", env=env))

    async def _pushed_ancestor(self, commit: str) -> str:
        for sha in (await self.git("rev-list", "--first-parent", f"-{UNPUSHED_LIMIT}", f"{commit}^")).split():
            if await self._forge.has_commit(sha):
                return sha
        raise Problem(
            f"None of the checkout's last {UNPUSHED_LIMIT} commits is in {self._forge.job.repository}.",
            "`use_commit_signing` needs a checkout of the workflow's own repository.",
        )

    async def _pull_head_under(self, commit: str) -> str:
        """The pull request's head, if `commit` is built on GitHub's trial merge of it."""
        merge = self._forge.job.variable("GITHUB_SHA")
        on_merge_ref = re.fullmatch(r"refs/pull/\d+/merge", self._forge.job.variable("GITHUB_REF"))
        if not on_merge_ref or not await self.git.ok("merge-base", "--is-ancestor", merge, commit):
            return ""
        # From the object itself: in a shallow clone, the merge seems to have no parents.
        headers = (await self.git("cat-file", "commit", merge)).partition("\n\n")[0]
        head: str = re.findall(r"^parent (\w+)$", headers, re.MULTILINE)[-1]
        is_shallow = await self.git("rev-parse", "--is-shallow-repository") == "true"
        await self._fetch(head, *(["--depth=1"] if is_shallow else []))
        return head

    async def _without_merge(self, commit: str) -> str:
        """The tree of `commit`, less what a trial merge brought in from the base branch."""
        if not (head := await self._pull_head_under(commit)):
            return commit
        patch = await self.git.raw("diff-tree", "--patch", "--binary", self._forge.job.variable("GITHUB_SHA"), commit)
        async with private_index(self.git, head) as index:
            try:
                if patch:
                    await self.git("apply", "--cached", "--3way", "--whitespace=nowarn", stdin=patch, env=index)
            except GitError as error:
                raise Problem(
                    "The checkout is the pull request merged into its base branch, and the changes touch what came "
                    f"from the base, so they do not fit the pull request's own branch. {error}",
                    "Have the workflow check out the pull request's head, with `ref:` in actions/checkout.",
                ) from error
            return await self.git("write-tree", "--missing-ok", env=index)

    async def _fetch(self, sha: str, *options: str) -> None:
        if not await self.git.ok("cat-file", "-e", sha):
            await self.git.remote("fetch", "--no-tags", *options, self.remote, sha)

    async def _check_uploads(self, wanted: Sequence[Change]) -> list[str]:
        """Returns the blobs that GitHub lacks."""
        if not_utf8 := [c.path for c in wanted if c.path.encode(errors="ignore").decode() != c.path]:
            raise Problem(f"GitHub's API takes only file names in UTF-8, unlike {names(not_utf8)}.", _USE_GIT)
        known = {None, *(change.old_sha for change in wanted)}
        files = {c.path: str(c.sha) for c in wanted if c.sha not in known and c.mode != SUBMODULE_MODE}
        if len(files) > UPLOAD_LIMIT:
            raise Problem(f"An API commit takes {UPLOAD_LIMIT} files at most, not {len(files):,}.", _USE_GIT)
        if in_lfs := await self.git.in_lfs(list(files)):
            raise Problem(f"GitHub's API cannot upload to Git LFS, which tracks {names(in_lfs)}.", _USE_GIT)
        sizes = await self.git.sizes(files.values())
        if large := [path for path, blob in files.items() if sizes[blob] > FILE_BYTES_LIMIT]:
            raise Problem(f"GitHub's API takes no file over {FILE_BYTES_LIMIT:,} bytes: {names(large)}.", _USE_GIT)
        return list(dict.fromkeys(files.values()))

    async def _create_commit(self, parent: str, wanted: Sequence[Change], message: str) -> str:
        for blob in await self._check_uploads(wanted):
            await self._forge.upload_blob(await self.git.raw("cat-file", "blob", blob))
        entries = [TreeEntry(change.path, change.mode, change.sha) for change in wanted]
        base_tree = await self.git("rev-parse", f"{parent}^{{tree}}")
        sha, is_signed = await self._forge.create_commit(parent, base_tree, entries, message)
        if not is_signed:
            self.unsigned.add(sha)
        return sha
