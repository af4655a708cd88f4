"""The `github_file_ops` server: commits that GitHub signs.

Each is first made locally, so that modes, links and filters are git's business, then replayed on GitHub.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from handbell.checkout.state import FROM_STDIN
from handbell.domain.errors import Problem
from handbell.domain.ledger import Ledger, Refused
from handbell.domain.tool import Tool, ToolError
from handbell.git.api_commits import ApiCommitter
from handbell.git.command import Git, GitError, path_list
from handbell.git.history import tracking
from handbell.git.trees import changes, private_index
from handbell.policy.writes import Refusal
from handbell.text.marker import outgoing
from handbell.tools.custom.function import as_tool
from handbell.tools.paths import repository_path
from handbell.trusted.revision import is_configuration
from handbell.work.savepoint import remove_untracked


@dataclass(frozen=True)
class FileOps:
    committer: ApiCommitter
    git: Git
    branch: Callable[[], Awaitable[str]]
    cwd: Path
    ledger: Ledger
    redact: Callable[[str], str]
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    def tools(self) -> list[Tool]:
        return [as_tool(self.commit_files), as_tool(self.delete_files)]

    async def commit_files(self, files: list[str], message: str) -> dict[str, Any]:
        """Commits files as they are on disk to the working branch on GitHub, in one commit. No push is needed.

        Args:
            files: Paths of files, from the working directory. A tracked file that is gone from disk is deleted.
            message: The commit message.
        """
        async with self.lock:
            paths = await self._resolve(files, allow_untracked=True)
            if hidden := sorted((await self._hidden_from_git()).intersection(paths)):
                raise ToolError(
                    f"What is on disk is not the branch's own version of {', '.join(hidden)}: it is trusted "
                    "configuration, or outside a sparse checkout. Leave it out, and describe the change in your answer."
                )
            commit = await self._commit(paths, message, "--add", "--remove", "--replace")
            return await self._result(commit, "files", paths)

    async def delete_files(self, paths: list[str], message: str) -> dict[str, Any]:
        """Deletes files from the working branch on GitHub, in one commit, and from disk if they are still there.

        Args:
            paths: Paths of tracked files, from the working directory.
            message: The commit message.
        """
        async with self.lock:
            tracked = await self._resolve(paths, allow_untracked=False)
            removable = set(tracked) - await self._hidden_from_git()
            commit = await self._commit(tracked, message, "--force-remove")
            # git removes them because it runs confined: a folder in the path may have become a link meanwhile.
            on_disk = [path for path in removable if _is_file(self.git.root / path)]
            await remove_untracked(self.git, on_disk, "-x")
            return await self._result(commit, "deletedFiles", tracked)

    async def _resolve(self, given: list[str], *, allow_untracked: bool) -> list[str]:
        if not given:
            raise ToolError("Name at least one file.")
        paths = list(dict.fromkeys(repository_path(path, self.git.root, self.cwd) for path in given))
        tracked = set(await self.git.paths("ls-tree", "-r", "--name-only", "--full-tree", "HEAD"))
        for path in paths:
            if path not in tracked and not (allow_untracked and _is_file(self.git.root / path)):
                kind = "file" if allow_untracked else "committed file"
                raise ToolError(f"There is no {kind} {path}. Name files, not folders, from {self.cwd}.")
        return paths

    async def _commit(self, paths: list[str], message: str, *index_options: str) -> str:
        """Returns the commit that the checkout is at afterwards."""
        if not (message := outgoing(message, self.redact).strip()):
            raise ToolError("`message` is empty. Say what the commit does.")
        branch = await self.branch()
        try:
            local = await self._commit_locally(paths, message, index_options)
            published = await self.committer.publish(local, branch)
        except Problem as problem:
            if not isinstance(problem, Refusal):  # which the gate has recorded
                self.ledger.add(Refused(f"a commit to {branch}", str(problem)))
            raise ToolError(str(problem)) from problem
        await self.git("update-ref", "HEAD", local)
        await self.git("reset", "--quiet", *FROM_STDIN, stdin=path_list(paths))
        return local if published == local else await self._follow(local, published, branch)

    async def _commit_locally(self, paths: list[str], message: str, options: tuple[str, ...]) -> str:
        async with private_index(self.git, "HEAD") as index:
            await self.git("update-index", *options, "-z", "--stdin", stdin=path_list(paths), env=index)
            tree = await self.git("write-tree", "--missing-ok", env=index)  # a partial clone lacks blobs
        if tree == await self.git("rev-parse", "HEAD^{tree}"):
            raise ToolError("There is nothing to commit: these files are as they were in the last commit.")
        # GitHub sets the real author, so the checkout need not have an identity.
        identity = {f"GIT_{role}_{part}": "handbell" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
        return await self.git("commit-tree", "--no-gpg-sign", "-p", "HEAD", tree, stdin=message.encode(), env=identity)

    async def _follow(self, local: str, published: str, branch: str) -> str:
        """Moves the checkout to GitHub's commit, which may bring other people's changes.

        Where those would land on uncommitted edits, on trusted configuration or on another branch, the checkout keeps
        its own commit. A later commit of the same files is then still seen to clash with them.
        """
        with suppress(GitError):
            await self.git.remote("fetch", "--no-tags", self.committer.remote, f"+{published}:{tracking(branch)}")
            if incoming := await changes(self.git, local, published):
                elsewhere = await self.git("branch", "--show-current") not in ("", branch)
                if elsewhere or any(is_configuration(change.path) for change in incoming):
                    return local
                await self.git("update-index", "-q", "--refresh")
                await self.git("read-tree", "-m", "-u", local, published)
            await self.git("update-ref", "HEAD", published)
            return published
        return local

    async def _hidden_from_git(self) -> set[str]:
        return {entry[2:] for entry in await self.git.paths("ls-files", "-t") if entry.startswith("S ")}

    async def _result(self, commit: str, key: str, paths: list[str]) -> dict[str, Any]:
        details = await self.git("log", "-1", "--no-show-signature", "--format=%T%n%an%n%aI%n%B", commit)
        tree, author, date, message = details.split("\n", 3)
        sha = self.committer.published.get(commit, commit)
        result = {
            "commit": {"sha": sha, "message": message, "author": author, "date": date},
            key: [{"path": path} for path in paths],
            "tree": {"sha": tree},
            "branch": await self.branch(),
        }
        unsigned = {"warning": "GitHub did not sign this commit: it signs only those made with an app's token."}
        return result | unsigned if sha in self.committer.unsigned else result


def _is_file(path: Path) -> bool:
    return path.is_symlink() or path.is_file()
