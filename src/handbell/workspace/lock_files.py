"""Reads from a commit's lock files where their packages come from."""

from handbell.workspace.git import Git

_NAMES = (
    *("package-lock.json", "npm-shrinkwrap.json", "yarn.lock", "pnpm-lock.yaml"),
    *("uv.lock", "poetry.lock", "Gemfile.lock", "gems.locked"),
)
# A key that says where a package comes from, and its address up to the path. A link to a sponsor is no match.
_DOWNLOAD = (
    r"""("resolved": *"|^ +resolved "?|^ +resolution: "[^" ]*@|tarball: |(url|registry|git) = "|^ +remote: )"""
    r"""(git\+)?https?://[^/"'[:space:]]+"""
)


async def download_addresses(git: Git, commit: str) -> list[str]:
    """Each with its key, from lock files at any depth. They count as text even if their attributes say otherwise."""
    options = ("--text", "-h", "--only-matching", "--no-color", "--no-line-number", "--no-column", "--extended-regexp")
    paths = (f":(top,glob)**/{name}" for name in _NAMES)
    found = await git.find("--no-literal-pathspecs", "grep", *options, "-e", _DOWNLOAD, commit, "--", *paths)
    return list(set(found.splitlines()))
