"""Looks into a push before the forge gets it, in repositories of handbell's own.

No clone is consulted, because the agent can forge all that is in one. git computes each object's id from its content,
and what a push builds on is fetched from the forge.
"""

import asyncio
import os
import re
import shutil
import tempfile
from collections.abc import AsyncIterable, AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from handbell.domain.errors import Problem
from handbell.domain.write import File, Move
from handbell.forge.write_gate import WriteGate
from handbell.git.command import Git
from handbell.git.outgoing import Scan, files_in, scan
from handbell.policy.writes import HEADS
from handbell.runner.processes import Processes

# With these, git streams large files and keeps little of a pack in memory.
_SETTINGS = (
    "core.bigFileThreshold=4m",
    "core.packedGitWindowSize=8m",
    "core.packedGitLimit=16m",
    "core.deltaBaseCacheLimit=32m",
    "core.fsync=none",
)


@dataclass(frozen=True)
class Pack:
    """A push's objects."""

    found: Scan = field(default_factory=Scan)
    objects: Path | None = None

    def ancestry(self, tip: str) -> list[str]:
        """`tip` and its ancestors, nearest first, as far as the first ones that are outside the pack."""
        reached, seen = [tip], {tip}
        for commit in reached:
            new = [parent for parent in self.found.parents.get(commit, ()) if parent not in seen]
            seen.update(new)
            reached += new
        return reached


class Quarantine:
    """Whatever cannot be read raises Problem."""

    def __init__(self, processes: Processes, gate: WriteGate) -> None:
        self._job, self._processes, self._gate = gate.forge.job, processes, gate
        # Found now, before the agent can put a program of its own on the path.
        self._program = shutil.which("git", path=processes.env.get("PATH")) or "git"
        self._mirrors: dict[str, Path] = {}
        self._lock = asyncio.Lock()

    @asynccontextmanager
    async def holding(self, pack: AsyncIterable[bytes], tip: str) -> AsyncIterator[Pack]:
        """The pack must be whole: a thin one has changes to files that only the forge has."""
        with tempfile.TemporaryDirectory(dir=self._job.folder, ignore_cleanup_errors=True) as folder:
            git = await self._create(Path(folder), tip)
            async with git.stream("index-pack", "--stdin", stdin=pack) as output:
                await output.read()
            yield Pack(await scan(git, self._gate.matcher), Path(folder, "objects"))

    async def files_of(self, move: Move, pack: Pack | None = None) -> tuple[File, ...]:
        """The files that a move changes. Without a pack, its commits are on the forge already.

        The forge is asked only if there is something to judge, such as a secret in the pack.
        """
        pack = pack or Pack()
        if not move.new.strip("0") or not pack.found.matters_to(self._gate.policy):
            return ()
        async with self._lock:
            # A mirror has the forge's commits, and gets a tree or a file only when git needs to read it.
            if not (mirror := self._mirrors.get(move.repository)):
                git = await self._create(mirror := Path(tempfile.mkdtemp(dir=self._job.folder)), move.new)
                await git("remote", "add", "origin", f"{self._job.server_url}/{move.repository}.git")
                self._mirrors[move.repository] = mirror
            wanted = [] if pack.objects else [move.new]  # a branch's name, or a commit that no branch may have
            git = self._git(mirror)
            refs = ("heads", "tags", f"pull/{self._gate.policy.pull}")
            await git.remote(
                *("fetch", "--quiet", "--prune", "--no-tags", "--filter=tree:0", "--end-of-options", "origin"),
                *(f"+{name}:refs/wanted" for name in wanted),
                *(f"+refs/{kind}/*:refs/{kind}/*" for kind in refs),
            )
            if wanted:
                move = Move(move.kind, move.repository, old=move.old, new="refs/wanted")
            known = await self._known(move)
            return await files_in(self._git(mirror, pack.objects), self._gate.matcher, pack.found, move, known)

    async def _known(self, move: Move) -> Sequence[str]:
        """What is no change of the agent's. A new ref may start anywhere, and an old one may take in its base."""
        if not move.old.strip("0"):
            return ("--branches", "--tags", "--glob=refs/pull/*")
        bases = {self._gate.policy.base_branch}
        with suppress(Problem):  # the run's token may not see another checkout's repository
            bases.add(await self._gate.default_branch(move.repository))
        return [HEADS + name for name in bases if name and HEADS + name != move.ref]

    async def _create(self, folder: Path, commit: str) -> Git:
        git, hash_name = self._git(folder), "sha256" if re.fullmatch("[0-9a-f]{64}", commit) else "sha1"
        await git("init", "--quiet", "--bare", "--template=", f"--object-format={hash_name}")
        return git

    def _git(self, folder: Path, more_objects: Path | None = None) -> Git:
        """This git is not confined, so it uses nothing of the agent's."""
        env = dict.fromkeys(("GIT_DIR", "HOME", "XDG_CONFIG_HOME"), os.fspath(folder))
        env |= {"GIT_CONFIG_GLOBAL": os.fspath(folder / "none"), "GIT_NO_LAZY_FETCH": "0"}
        env["GIT_ALTERNATE_OBJECT_DIRECTORIES"] = os.fspath(more_objects or "")
        return Git(self._processes, folder, self._program, env).configured(*_SETTINGS)
