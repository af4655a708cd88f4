"""What commits would bring to the forge, in the form that the write gate judges."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from handbell.domain.policy import PushPolicy
from handbell.domain.write import File, Move, Write
from handbell.forge.write_gate import WriteGate
from handbell.git.command import Git
from handbell.git.trees import Change, changes, read_changes
from handbell.policy.writes import HEADS
from handbell.secrets.matcher import TOKEN_SHAPES, Matcher

_CHUNK_BYTES = 1 << 18
_PARENTS = re.compile(rb"tree \w+\n((?:parent \w+\n)*)")
_LFS_POINTER = re.compile(rb"version \S+\n(?:ext-.+\n)*oid sha256:([0-9a-f]{64})\n")
_TREE_ENTRY = rb"(?s)\d+ ([^\0]+)\0.{%d}"
_AS_STORED = ("--no-show-signature", "--no-color", "--ignore-submodules=none", "--no-renames", "--no-relative")
RAW_LOG = ("-z", "--format=", "--raw", "--root", "--no-abbrev", *_AS_STORED)  # for `read_changes`


@dataclass
class Scan:
    """What was found in git's objects, by their ids."""

    secrets: dict[str, frozenset[str]] = field(default_factory=dict)  # only of those that hold any
    parents: dict[str, list[str]] = field(default_factory=dict)  # of each commit
    tags: list[str] = field(default_factory=list)
    pointers: dict[str, str] = field(default_factory=dict)  # the id in Git LFS that each stands for
    ids: set[str] = field(default_factory=set)
    names: set[bytes] = field(default_factory=set)  # of the files and folders in the trees

    def matters_to(self, policy: PushPolicy) -> bool:
        """Whether the gate may refuse a file. If not, there is no need to find out which files have changed."""
        earlier = policy.earlier
        unread = (os.fsencode(PurePosixPath(path).name) for path in earlier.paths if path not in earlier.blobs)
        has_earlier = not (self.ids.isdisjoint(earlier.blobs.values()) and self.names.isdisjoint(unread))
        return bool(self.secrets or policy.protected_paths) or has_earlier


async def scan(git: Git, finder: Matcher, ids: Iterable[str] | None = None) -> Scan:
    """Reads these objects, or else all that the repository has, in constant memory."""
    found, names = Scan(), _lines(ids or ())
    if ids is not None and not names:
        return found
    selection = ("--batch-all-objects", "--unordered") if ids is None else ()
    async with git.stream("cat-file", "--batch", "--buffer", *selection, stdin=names) as output:
        while header := await output.readline():
            sha, kind, *size = header.decode().split()
            if not size:  # it is missing, as a submodule's commit is
                continue
            found.ids.add(sha)
            head = await output.readexactly(min(int(size[0]), _CHUNK_BYTES))
            if secrets := await finder.found_in_stream(_chunks(head, output, int(size[0]))):
                found.secrets[sha] = secrets
            if kind == "commit" and (start := _PARENTS.match(head)):
                found.parents[sha] = start[1].decode().split()[1::2]
            elif kind == "tree":
                found.names.update(re.findall(_TREE_ENTRY % (len(sha) // 2), head))
            elif kind == "tag":
                found.tags.append(sha)
            elif pointer := _LFS_POINTER.match(head):
                found.pointers[sha] = pointer[1].decode()
            await output.readline()
    return found


async def files_in(git: Git, finder: Matcher, found: Scan, move: Move, known: Sequence[str]) -> tuple[File, ...]:
    """Each change of each commit that `known` lacks. `found` is the scan of the objects that would be sent.

    A file is listed however its last commit leaves it, since the earlier ones are published too.
    """
    old = [move.old] if move.old.strip("0") else []
    commits, added = await new_changes(git, move.new, [*old, *known])
    files = await files_of_changes(git, finder, found, added)
    if old and move.kind == "force":
        # A rebase makes the branch's own changes again. They are none of the agent's, unless they come out otherwise.
        own = {change.path for change in (await new_changes(git, move.old, [move.new, *known]))[1]}
        differing = [c for c in await changes(git, move.old, move.new) if c.path in own] if own else []
        files = [file for file in files if file.content or file.path not in own]
        files += (File(change.path, blob=change.sha or "") for change in differing)
    messages = (found.secrets.get(sha, ()) for sha in (*commits, *found.tags))
    return (*files, *(File.holding("", secrets) for secrets in messages if secrets))


async def files_of_changes(git: Git, finder: Matcher, found: Scan, wanted: Sequence[Change]) -> list[File]:
    """A secret that a file held before its change is not new."""
    before = await scan(git, finder, {c.old_sha for c in wanted if c.sha in found.secrets and c.old_sha.strip("0")})
    none = frozenset[str]()
    new = (found.secrets.get(c.sha or "", none) - before.secrets.get(c.old_sha, none) for c in wanted)
    return [File.holding(c.path, secrets, c.sha or "") for c, secrets in zip(wanted, new, strict=True)]


async def gaining_a_token(git: Git, commit: str) -> list[str]:
    """The files in which a commit adds something shaped like a token. One that was only moved is published already."""
    made, finder = await changes(git, f"{commit}^", commit), TOKEN_SHAPES
    found = (await scan(git, finder, {change.sha for change in made if change.sha})).secrets
    before = (await scan(git, finder, {change.old_sha for change in made if found and change.was_file})).secrets
    known = frozenset[str]().union(*before.values())
    return [change.path for change in made if change.sha in found and found[str(change.sha)] - known]


async def admit_push(git: Git, gate: WriteGate, repository: str, branch: str, tip: str, known: Sequence[str]) -> None:
    """Raises Refusal unless handbell may make this push, which with `bypass_relay: github` nothing else would judge."""
    files = await files_in_checkout(git, gate, tip, known)
    await gate.check(own_push(f"git push: {tip[:7]} to {HEADS}{branch} in {repository}", repository, branch, files))


def own_push(what: str, repository: str, branch: str, files: Iterable[File], text: str = "") -> Write:
    """handbell moves only the branch that it was given, and never by force, so the move is judged as a new branch."""
    return Write(what, text, "push", (Move("create", repository, HEADS + branch),), tuple(files), author="handbell")


async def files_in_checkout(git: Git, gate: WriteGate, tip: str, known: Sequence[str]) -> tuple[File, ...]:
    """For the gate to judge. `known` holds commits, or words such as `--remotes`."""
    objects = await git("rev-list", "--objects", "--no-object-names", "--ignore-missing", tip, "--not", *known, "--")
    found = await scan(git, gate.matcher, objects.split())
    if found.pointers:
        store = git.root / await git("rev-parse", "--git-common-dir") / "lfs/objects"
        for sha, oid in found.pointers.items():
            if secrets := await gate.matcher.found_in_stream(_read(store / oid[:2] / oid[2:4] / oid)):
                found.secrets[sha] = secrets
    if not found.matters_to(gate.policy):
        return ()
    return await files_in(git, gate.matcher, found, Move("forward", new=tip), known)


async def new_changes(git: Git, tip: str, known: Sequence[str]) -> tuple[Collection[str], list[Change]]:
    """The commits that `known` lacks, and what each changes. A merge changes what git itself would merge otherwise."""
    commit = await git("rev-parse", "--verify", f"{tip}^{{commit}}")
    listing = await git("rev-list", "--parents", "--ignore-missing", commit, "--not", *known, "--")
    parents = {line.split()[0]: len(line.split()) - 1 for line in listing.splitlines()}
    found = []
    for how, is_merge in (("-m", False), ("--remerge-diff", True)):  # git cannot redo a merge of three
        if commits := _lines(sha for sha, count in parents.items() if (count == 2) == is_merge):
            output = await git.raw("log", *RAW_LOG, how, "--no-walk", "--stdin", stdin=commits)
            found += read_changes(output)
    return parents, found


async def _chunks(head: bytes, output: asyncio.StreamReader, size: int) -> AsyncIterator[bytes]:
    yield head
    for start in range(len(head), size, _CHUNK_BYTES):
        yield await output.readexactly(min(_CHUNK_BYTES, size - start))


async def _read(path: Path) -> AsyncIterator[bytes]:
    if path.is_file():
        with path.open("rb") as file:
            while chunk := await asyncio.to_thread(file.read, _CHUNK_BYTES):
                yield chunk


def _lines(ids: Iterable[str]) -> bytes:
    return "".join(f"{sha}\n" for sha in ids).encode()
