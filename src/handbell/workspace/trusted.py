"""The agent's configuration as a trusted revision has it, exported to a private folder."""

import io
import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from handbell.workspace.checkout import Checkout
from handbell.workspace.git import Git

THEIR_COPIES = ".claude-pr"
_CONFIGURATION = re.compile(
    r"(?:^|/)(?:\.claude|\.mcp\.json|claude\.md|claude\.local\.md|agents\.md)(?:/|$)"
    r"|^(?:\.claude\.json|\.claude-pr|\.gitmodules|\.lfsconfig|\.ripgreprc|\.husky)(?:/|$)",
    re.IGNORECASE,
)
# Only prose: to swap an imported `package.json` would be to build and review something other than the pull request.
_PROSE = r"\.(?:md[xc]?|markdown|txt|rst|adoc|cursorrules)"
_PROSE_IMPORT = re.compile(rf"(?<!\S)@(\S*{_PROSE})\b", re.IGNORECASE)
PLAIN, _LINK, _SUBMODULE, _EXECUTABLE = "100644", "120000", "160000", "100755"

Tree = dict[str, tuple[str, str]]  # path → mode and object name


@dataclass(frozen=True)
class Blob:
    mode: str
    data: bytes

    @staticmethod
    def read(path: Path) -> "Blob | None":
        if not path.is_file():
            return None
        return Blob(_EXECUTABLE if path.stat().st_mode & 0o100 else PLAIN, path.read_bytes())

    def write(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        if self.mode == _LINK:
            path.symlink_to(os.fsdecode(self.data))
        else:
            path.write_bytes(self.data)
            path.chmod(0o755 if self.mode == _EXECUTABLE else 0o644)


@dataclass(frozen=True)
class Difference:
    """A configuration file that is not the same at the trusted revision and at the one that the agent works on."""

    trusted: Blob | None
    theirs: Blob | None


@dataclass(frozen=True)
class Trusted:
    root: Path  # of the checkout
    export: Path  # the checkout's root itself, where that is trusted as it stands
    differences: Mapping[str, Difference] = field(default_factory=dict)

    def locate(self, path: Path) -> Path:
        """Where to read the trusted version of a path."""
        path = Path(os.path.normpath(path))
        return self.export / path.relative_to(self.root) if path.is_relative_to(self.root) else path


def is_configuration(path: str) -> bool:
    return bool(_CONFIGURATION.search(path))


async def export_trusted(
    checkout: Checkout, *, revision: str, theirs: Sequence[str], also: Collection[Path], folder: Path
) -> Trusted:
    """Exports the configuration and the paths in `also`. `theirs` are the revisions that the agent may work on."""
    git, root = checkout.git, checkout.root
    inside = [Path(os.path.normpath(path)) for path in also]
    named = [path.relative_to(root).as_posix() for path in inside if path.is_relative_to(root)]
    trees = {name: await _tree(git, name) for name in {revision, checkout.head, *theirs}}
    ours = trees[revision]
    changed = {path for name in theirs for path, _ in trees[name].items() ^ ours.items()}

    in_force = {path for path in (*ours, *changed) if is_configuration(path)}
    blobs, targets = await _with_references(git, ours, in_force)
    # A pull request can also add a file where a reference leads, or put a link on the way there.
    in_force |= blobs.keys() | {path for path in changed if _is_below(path, targets) or _leads_to(path, targets)}
    blobs |= (await _with_references(git, ours, {path for path in ours if _is_below(path, named)}))[0]

    # Attributes decide how git writes a file, so with other ones not even an unchanged file is the same on disk.
    has_other_attributes = any(posixpath.basename(path).lower() == ".gitattributes" for path in changed)
    differing = sorted(in_force if has_other_attributes else in_force & changed)
    their_tree = {
        path: entry for name in reversed(theirs) for path, entry in trees[name].items() if entry != ours.get(path)
    }
    their_blobs = await _read(git, their_tree, differing)

    # What earlier steps wrote is trusted too, unless the pull request had a hand in it.
    head = trees[checkout.head]
    edited = () if has_other_attributes else [p for p in checkout.modified if head.get(p) in (None, ours.get(p))]
    written = {path for path in (*edited, *checkout.untracked) if path in in_force or _is_below(path, named)}
    written.update(await git.paths("ls-files", "--others", "--", *named) if named else ())  # ignored files too
    on_disk = {path: Blob.read(root / path) for path in _files_in(root, written)}
    own = {path: blob for path, blob in on_disk.items() if not blob or blob != their_blobs.get(path)}
    exported = {path: blob for path, blob in (blobs | own).items() if blob}

    folder.mkdir()
    for path, blob in exported.items():
        blob.write(folder / path)
    return Trusted(root, folder, {path: Difference(exported.get(path), their_blobs.get(path)) for path in differing})


async def _tree(git: Git, revision: str) -> Tree:
    rows = (row.partition("\t") for row in await git.paths("ls-tree", "-r", revision))
    return {path: (entry[:6], entry.rpartition(" ")[2]) for entry, _, path in rows}


async def _read(git: Git, tree: Tree, paths: Collection[str]) -> dict[str, Blob]:
    blobs = {path: Blob(_SUBMODULE, b"") for path in paths if path in tree and tree[path][0] == _SUBMODULE}
    if wanted := [path for path in paths if path in tree and path not in blobs]:
        names = "".join(f"{tree[path][1]}\n" for path in wanted)
        output = io.BytesIO(await git.raw("cat-file", "--batch=%(objectsize)", stdin=names.encode()))
        for path in wanted:
            blobs[path] = Blob(tree[path][0], output.read(int(output.readline()) + 1)[:-1])
    return blobs


async def _with_references(git: Git, tree: Tree, paths: set[str]) -> tuple[dict[str, Blob], set[str]]:
    """The files with all that they link to or import, and those targets: a CLAUDE.md may only name another file."""
    blobs: dict[str, Blob] = {}
    targets: set[str] = set()
    while found := await _read(git, tree, paths - blobs.keys()):
        blobs |= found
        targets |= {target for path, blob in found.items() for target in _references(path, blob)}
        paths = {path for path in tree if _is_below(path, targets)} if targets else set()
    return {path: blob for path, blob in blobs.items() if blob.mode != _SUBMODULE}, targets


def _references(path: str, blob: Blob) -> Iterator[str]:
    if blob.mode == _LINK:
        targets = [os.fsdecode(blob.data)]
    else:
        is_prose = re.search(f"{_PROSE}$", path, re.IGNORECASE)
        targets = _PROSE_IMPORT.findall(blob.data.decode(errors="replace")) if is_prose else []
    for target in targets:
        yield posixpath.normpath(posixpath.join(posixpath.dirname(path), target))


def _is_below(path: str, places: Collection[str]) -> bool:
    return any(place in (".", path) or path.startswith(f"{place}/") for place in places)


def _leads_to(path: str, places: Collection[str]) -> bool:
    return any(place.startswith(f"{path}/") for place in places)


def _files_in(root: Path, entries: Iterable[str]) -> Iterator[str]:
    """git lists a checkout within the checkout as one entry."""
    for entry in entries:
        if (root / entry).is_dir():
            files = (file.relative_to(root) for file in (root / entry).rglob("*") if not file.is_dir())
            yield from (file.as_posix() for file in files if ".git" not in file.parts)
        else:
            yield entry
