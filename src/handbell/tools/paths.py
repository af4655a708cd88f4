"""The repository's name for a path that the agent gave."""

import os
from pathlib import Path

from handbell.domain.tool import ToolError


def repository_path(given: str, root: Path, cwd: Path) -> str:
    """Links among the folders are followed. One at the end is not: it is a file of its own."""
    if not given.strip() or "\0" in given:
        raise ToolError(f"{given!r} is not a path. Name a file of the repository.")
    whole = Path(os.path.normpath(cwd / given))
    path, top = Path(os.path.realpath(whole.parent), whole.name), root.resolve()
    if not path.is_relative_to(top) or ".git" in map(str.casefold, path.relative_to(top).parts):
        raise ToolError(f"{given!r} is outside the repository's files. Name a file below {root}, and not in .git.")
    return path.relative_to(top).as_posix()
