"""Reads what a trusted commit's files say. The files on disk may be a pull request's."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from handbell.git.command import Git

# Packages and test data that were committed do not speak for the project.
_NOT_OWN = ("node_modules", "vendor", "third_party", "*fixture*", "testdata")


async def search(git: Git, commit: str, names: Iterable[str], *options: str) -> str:
    """`git grep` in the files that match `names`. They count as text even if their attributes say otherwise."""
    plain = ("--text", "--no-color", "--no-line-number", "--no-column", "--extended-regexp")
    paths = [*(f":(top,glob){name}" for name in names), *(f":(top,glob,exclude)**/{name}/**" for name in _NOT_OWN)]
    return await git.find("--no-literal-pathspecs", "grep", *plain, *options, commit, "--", *paths)


async def read_files(git: Git, commit: str, names: Iterable[str], containing: str) -> dict[str, str]:
    found = await search(git, commit, names, "--null", "--all-match", "-e", "^", "-e", containing)
    lines = (line.removesuffix("\r").partition("\0") for line in found.split("\n") if line)
    files = groupby(lines, lambda parts: parts[0].removeprefix(f"{commit}:"))
    return {name: "\n".join(parts[2] for parts in group).removeprefix("\ufeff") for name, group in files}


def leaves(document: Any, keys: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    """Each plain value of a parsed file, with the keys that lead to it."""
    if isinstance(document, dict):
        yield from (leaf for key, value in document.items() for leaf in leaves(value, (*keys, str(key))))
    elif isinstance(document, list):
        yield from (leaf for value in document for leaf in leaves(value, keys))
    elif keys:
        yield keys, str(document)
