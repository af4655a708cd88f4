"""Finds a repository's template for pull requests."""

import posixpath
import re

from handbell.workspace.git import Git

_FOLDERS = (".gitea", ".github", "", "docs")  # in the order in which a forge looks
_ENTRY = re.compile(r"100\d+ blob (?P<id>\w+)\t(?P<path>(.*/)?pull_request_template(\.md|\.txt)?)", re.IGNORECASE)


async def read_pull_template(git: Git, commit: str) -> str:
    """Empty if the commit has none."""
    entries = await git.paths("ls-tree", commit, "--", *(f"./{folder}/" for folder in _FOLDERS))
    found = {posixpath.dirname(match["path"]): match["id"] for match in map(_ENTRY.fullmatch, entries) if match}
    blob = next((found[folder] for folder in _FOLDERS if folder in found), None)
    return await git("cat-file", "blob", blob) if blob else ""
