"""Finds a repository's template for pull requests."""

import posixpath
import re

from handbell.git.command import Git

_FOLDERS = (".gitea", ".github", "", "docs")  # in the order in which a forge looks
_ENTRY = re.compile(
    r"(100\d+|040000) (?P<kind>\w+) (?P<id>\w+)\t(?P<path>(.*/)?pull_request_template(\.md|\.txt)?)", re.IGNORECASE
)


async def read_pull_template(git: Git, commit: str) -> str:
    """Empty if the commit has none, or only a folder with several to choose from."""
    entries = await git.paths("ls-tree", commit, "--", *(f"./{folder}/" for folder in _FOLDERS))
    found = [match for match in map(_ENTRY.fullmatch, entries) if match]
    if not found:
        return ""
    first = min(found, key=lambda match: (match["kind"] == "tree", _FOLDERS.index(posixpath.dirname(match["path"]))))
    blobs = [first["id"]]
    if first["kind"] == "tree":
        blobs = [entry.split()[2] for entry in await git.paths("ls-tree", first["id"]) if entry.startswith("100")]
    return (await git("cat-file", "blob", *blobs)).removeprefix("\ufeff") if len(blobs) == 1 else ""
