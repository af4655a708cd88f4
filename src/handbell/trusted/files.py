"""The files of the trusted revision, and which of them differ in the revisions that the agent works on."""

import io
import os
import posixpath
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from handbell.checkout.state import Checkout
from handbell.git.command import Git, GitError
from handbell.git.trees import SUBMODULE_MODE

PLAIN, EXECUTABLE, LINK = "100644", "100755", "120000"
_MOST_LINKS = 40  # on the way to one file, as in Linux

Tree = dict[str, tuple[str, str]]  # path → mode and object name


@dataclass(frozen=True)
class Blob:
    mode: str
    data: bytes

    @staticmethod
    def read(path: Path) -> "Blob | None":
        if not os.path.isfile(path):  # noqa: PTH113  # which, unlike Path's, takes a name that is too long
            return None
        return Blob(EXECUTABLE if path.stat().st_mode & 0o100 else PLAIN, path.read_bytes())

    def write(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        if self.mode == LINK:
            path.symlink_to(os.fsdecode(self.data))
        else:
            path.write_bytes(self.data)
            path.chmod(0o755 if self.mode == EXECUTABLE else 0o644)


@dataclass(frozen=True)
class Resolved:
    real: str  # empty if the path leads out of the checkout, and `.` for its root
    steps: tuple[str, ...]  # every folder, link and file that is passed


@dataclass(frozen=True, kw_only=True)
class TrustedFiles:
    """What earlier steps wrote is trusted too, unless it may come from the pull request."""

    git: Git
    tree: Tree
    head: Tree  # of the checkout as it was found
    theirs: Tree  # only the entries that differ
    changed: frozenset[str]  # with those that are deleted
    links: Mapping[str, str]
    written: frozenset[str]  # by earlier steps
    object_folders: tuple[str, ...] = ()  # of the submodules whose files are in `tree`

    @cached_property
    def paths(self) -> list[str]:
        """Of any of the revisions, sorted."""
        return sorted(self.tree.keys() | self.changed | self.written)

    def below(self, place: str) -> Sequence[str]:
        """The path itself if it is known, and all in it."""
        paths = self.paths
        if place == ".":
            return paths
        inside = paths[bisect_left(paths, f"{place}/") : bisect_left(paths, f"{place}0")]  # `0` follows `/`
        return [place, *inside] if place in self.tree or place in self.changed or place in self.written else inside

    def resolve(self, path: str) -> Resolved:
        """Follows the trusted revision's links."""
        ahead, at, links = path.split("/")[::-1], "", 0
        steps: list[str] = []
        while ahead:
            name = ahead.pop()
            if name == "..":
                if not at:
                    return Resolved("", tuple(steps))
                at = posixpath.dirname(at)
            elif name not in ("", "."):
                steps.append(step := posixpath.join(at, name))
                if (target := self.links.get(step)) is None:
                    at = step
                elif target.startswith("/") or (links := links + 1) > _MOST_LINKS:
                    return Resolved("", tuple(steps))
                else:
                    ahead += target.split("/")[::-1]
        return Resolved(at or ".", tuple(steps))

    def is_submodule(self, path: str) -> bool:
        return mode_in(self.tree, path) == SUBMODULE_MODE

    def differs_on_disk(self, path: str) -> bool:
        """Switching branches leaves a submodule as it was checked out."""
        stays = mode_in(self.theirs, path) == SUBMODULE_MODE and self.head.get(path) == self.tree.get(path)
        return path in self.changed and not stays

    def lacks_submodule(self, path: str) -> bool:
        """Whether another commit of a submodule is checked out, and the trusted one's files are not known."""
        return self._is_other_submodule(path) and not any(inner in self.tree for inner in self.below(path)[1:])

    def _is_other_submodule(self, path: str) -> bool:
        return self.is_submodule(path) and self.differs_on_disk(path) and (self.git.root / path / ".git").exists()

    async def with_submodules(self, paths: Iterable[str]) -> "TrustedFiles":
        """With the trusted commit's files for those of the paths that are submodules and that the pull request moves.

        One that is still at the trusted commit counts too, since no instructions in it are loaded from disk.
        """
        inner: Tree = {}
        folders = []
        changed = set(self.changed)
        for path in paths:
            if not (self.is_submodule(path) and (self.git.root / path / ".git").exists()):
                continue
            commit = self.tree[path][1]
            with suppress(GitError):
                if not await self.git.ok("-C", path, "cat-file", "-e", commit):
                    await self.git.remote("-C", path, "fetch", "--no-tags", "origin", commit)
                folders.append(
                    await self.git("-C", path, "rev-parse", "--path-format=absolute", "--git-path", "objects")
                )
                files = {f"{path}/{name}": entry for name, entry in (await _tree(self.git, commit, folders)).items()}
                inner |= files
                changed.update(files if self.differs_on_disk(path) else ())
        if not inner:
            return self
        return replace(self, tree=self.tree | inner, changed=frozenset(changed), object_folders=tuple(folders))

    def is_untouched(self, path: str) -> bool:
        """Whether what the checkout has there, such as an installed dependency, is in none of the revisions."""
        known = path in self.tree or path in self.head or path in self.written
        return (not known or self.is_submodule(path)) and not any(map(self.differs_on_disk, with_parents(path)))

    async def read(self, paths: Collection[str]) -> dict[str, Blob]:
        """The trusted version of each path that has one."""
        written = [path for path in paths if path in self.written]
        theirs = await self.read_theirs(written)
        on_disk = {path: Blob.read(self.git.root / path) for path in written}
        own = {path: blob for path, blob in on_disk.items() if not blob or blob != theirs.get(path)}
        blobs = await _read(self.git, self.tree, paths, self.object_folders) | own
        return {path: blob for path, blob in blobs.items() if blob}

    async def read_theirs(self, paths: Collection[str]) -> dict[str, Blob]:
        return await _read(self.git, self.theirs, paths)

    @cached_property
    def has_other_attributes(self) -> bool:
        """Attributes decide how git writes a file, so with other ones not even an unchanged file is the same."""
        return _has_attributes(self.changed)


async def list_trusted_files(
    checkout: Checkout, *, revision: str, theirs: Sequence[str], named: Collection[str]
) -> TrustedFiles:
    """`theirs` are the revisions that the agent may work on. Below the `named` paths, ignored files count too."""
    git = checkout.git
    trees = {name: await _tree(git, name) for name in {revision, checkout.head, *theirs}}
    ours, head = trees[revision], trees[checkout.head]
    differing = [trees[name].items() - ours.items() for name in reversed(theirs)]
    changed = {path for entries in differing for path, _ in entries}
    changed.update(*(ours.keys() - trees[name].keys() for name in theirs))

    edited = [] if _has_attributes(changed) else [p for p in checkout.modified if head.get(p) in (None, ours.get(p))]
    ignored = await git.paths("ls-files", "--others", "--", *named) if named else []
    links = await _read(git, ours, [path for path, (mode, _) in ours.items() if mode == LINK])
    return TrustedFiles(
        git=git,
        tree=ours,
        head=head,
        theirs={path: entry for entries in differing for path, entry in entries},
        changed=frozenset(changed),
        links={path: os.fsdecode(blob.data) for path, blob in links.items()},
        written=frozenset((*edited, *checkout.untracked, *_files_in(git.root, ignored))),
    )


def mode_in(tree: Tree, path: str) -> str:
    return tree[path][0] if path in tree else ""


def with_parents(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.rpartition("/")[0]


def _has_attributes(paths: Iterable[str]) -> bool:
    return any(posixpath.basename(path).lower() == ".gitattributes" for path in paths)


def _also_from(object_folders: Sequence[str]) -> dict[str, str]:
    return {"GIT_ALTERNATE_OBJECT_DIRECTORIES": os.pathsep.join(object_folders)} if object_folders else {}


async def _tree(git: Git, revision: str, object_folders: Sequence[str] = ()) -> Tree:
    rows = (row.partition("\t") for row in await git.paths("ls-tree", "-r", revision, env=_also_from(object_folders)))
    return {path: (entry[:6], entry.rpartition(" ")[2]) for entry, _, path in rows}


async def _read(git: Git, tree: Tree, paths: Collection[str], object_folders: Sequence[str] = ()) -> dict[str, Blob]:
    if not (wanted := [path for path in paths if mode_in(tree, path) not in ("", SUBMODULE_MODE)]):
        return {}
    names = "".join(f"{tree[path][1]}\n" for path in wanted)
    output = io.BytesIO(
        await git.raw("cat-file", "--batch=%(objectsize)", stdin=names.encode(), env=_also_from(object_folders))
    )
    return {path: Blob(tree[path][0], output.read(int(output.readline()) + 1)[:-1]) for path in wanted}


def _files_in(root: Path, entries: Iterable[str]) -> Iterator[str]:
    """git lists a checkout within the checkout, or a link to a folder, as one entry."""
    for entry in entries:
        if (root / entry).is_dir():
            files = (file.relative_to(root) for file in (root / entry).rglob("*") if not file.is_dir())
            yield from (file.as_posix() for file in files if ".git" not in file.parts)
        else:
            yield entry
