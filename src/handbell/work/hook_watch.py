"""Learns from git's own trace when one of the repository's hooks has refused a commit or a push of the agent's."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from handbell.boot.paths import read_plain
from handbell.checkout.state import snapshot
from handbell.domain.ledger import CommitDenied, Edited, HookRefused, Ledger
from handbell.git.command import Git, GitError
from handbell.git.trees import changes
from handbell.work.new_files import edited_paths

TRACE_LIMIT = 32 << 20  # for one command, which may be a test suite that runs git


@dataclass(frozen=True)
class HookWatch:
    git: Git
    trace: Path
    ledger: Ledger

    @property
    def variables(self) -> dict[str, str]:
        return {"GIT_TRACE2_EVENT": str(self.trace), "GIT_TRACE2_EVENT_BRIEF": "1"}

    async def after_command(self) -> None:
        events = read_plain(self.trace, TRACE_LIMIT)
        with suppress(OSError):
            self.trace.unlink()
        for hook, arguments in self._failed_hooks(events) if b'"hook_name"' in events else ():
            if hook == "pre-push":
                self.ledger.add(CommitDenied("The repository's pre-push hook refused the agent's push."))
            elif hook == "pre-commit":
                with suppress(GitError):  # the same fault then keeps the work from being collected
                    self.ledger.add(await self._refusal(arguments))

    def _failed_hooks(self, events: bytes) -> Iterator[tuple[str, list[str]]]:
        """Each hook's name, with the arguments of the git that ran it in this checkout."""
        commands, here, hooks = {}, set(), {}
        for line in events.splitlines():
            with suppress(ValueError):
                match json.loads(line):
                    case {"event": "start", "sid": str(process), "argv": list(arguments)}:
                        commands[process] = [str(word) for word in arguments]
                    case {"event": "def_repo", "sid": str(process), "worktree": str(at)} if Path(at) == self.git.root:
                        here.add(process)
                    case {"event": "child_start", "sid": str(process), "child_id": int(child), "hook_name": str(name)}:
                        hooks[process, child] = name
                    case {"event": "child_exit", "sid": str(process), "child_id": int(child), "code": code} if code:
                        if process in here and (process, child) in hooks:
                            yield hooks[process, child], commands.get(process, [])

    async def _refusal(self, arguments: list[str]) -> HookRefused:
        """With `--all` or with paths, git has unstaged the files again. The rest of the command may have, too."""
        staged = set(await self.git.paths("diff-index", "--cached", "--name-only", "HEAD"))
        commits_all = any(re.match(r"--all$|-[^-]?a", word) for word in arguments)  # such as `-a`, `-am` or `-qa`
        untracked = [] if staged or commits_all else await self.git.untracked()
        written = set(edited_paths(self.git.root, self.ledger.all(Edited)))
        new = [path for path in untracked if path in written]
        made = await changes(self.git, "HEAD", await snapshot(self.git, add=new))
        tried = (each for each in made if commits_all or not staged or each.path in staged or each.path in arguments)
        return HookRefused(frozenset((change.path, change.sha) for change in tried))
