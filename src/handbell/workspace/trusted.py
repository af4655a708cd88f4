"""The agent's configuration as a trusted revision has it, exported to a private folder."""

import io
import os
import posixpath
import re
import shutil
from collections.abc import Collection, Iterator, Mapping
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
_MARKDOWN_IMPORT = re.compile(r"(?<!\S)@(\S+\.mdx?)\b", re.IGNORECASE)
_LINK, _SUBMODULE, _EXECUTABLE = "120000", "160000", "100755"

Tree = dict[str, tuple[str, str]]  # path → mode and object name


@dataclass(frozen=True)
class Blob:
    mode: str
    data: bytes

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
    checkout: Checkout, *, revision: str, theirs: str, also: Collection[Path], folder: Path
) -> Trusted:
    """Exports the configuration and the paths in `also`. What earlier steps wrote there is trusted, too."""
    git, root = checkout.git, checkout.root
    inside = [Path(os.path.normpath(path)) for path in also]
    named = [path.relative_to(root).as_posix() for path in inside if path.is_relative_to(root)]
    trusted_tree = await _tree(git, revision)
    their_tree = trusted_tree if theirs == revision else await _tree(git, theirs)

    in_force = {path for path in (*trusted_tree, *their_tree) if is_configuration(path)}
    blobs = await _with_references(git, trusted_tree, in_force)
    in_force |= blobs.keys()
    blobs |= await _with_references(git, trusted_tree, {path for path in trusted_tree if _is_below(path, named)})
    folder.mkdir()
    for path, blob in blobs.items():
        blob.write(folder / path)
    for path in await git.paths("ls-files", "--modified", "--others", "--", *named) if named else ():
        _overlay(root / path, folder / path)

    spared = checkout.modified | checkout.untracked
    differing = sorted(path for path in in_force - spared if trusted_tree.get(path) != their_tree.get(path))
    their_blobs = await _read(git, their_tree, differing)
    return Trusted(root, folder, {path: Difference(blobs.get(path), their_blobs.get(path)) for path in differing})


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


async def _with_references(git: Git, tree: Tree, paths: set[str]) -> dict[str, Blob]:
    """The files, and all that they link to or import: a trusted CLAUDE.md may be one line that names another file."""
    blobs: dict[str, Blob] = {}
    while found := await _read(git, tree, paths - blobs.keys()):
        blobs |= found
        targets = [target for path, blob in found.items() for target in _references(path, blob)]
        paths = {path for path in tree if _is_below(path, targets)} if targets else set()
    return {path: blob for path, blob in blobs.items() if blob.mode != _SUBMODULE}


def _references(path: str, blob: Blob) -> Iterator[str]:
    if blob.mode == _LINK:
        targets = [os.fsdecode(blob.data)]
    else:
        targets = _MARKDOWN_IMPORT.findall(blob.data.decode(errors="replace")) if path.endswith(".md") else []
    for target in targets:
        yield posixpath.normpath(posixpath.join(posixpath.dirname(path), target))


def _is_below(path: str, places: Collection[str]) -> bool:
    return any(place in (".", path) or path.startswith(f"{place}/") for place in places)


def _overlay(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():  # git lists a checkout within the checkout as one entry
        shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".git"))
        return
    target.unlink(missing_ok=True)
    if source.exists():
        shutil.copy(source, target)
