"""The patterns of `protected_paths`."""

import posixpath
import re
from collections.abc import Callable
from functools import cache

from handbell.domain.errors import Problem


@cache
def protected_by(text: str) -> Callable[[str], bool]:
    """Whether a path is protected by an input's patterns. Letter case is ignored, as some file systems ignore it."""
    lines = [line.strip() for line in text.lower().splitlines()]
    patterns = [part.strip() for line in lines if not line.startswith("#") for part in line.split(",")]
    if not any(patterns):
        return lambda path: False
    from pathspec import GitIgnoreSpec  # most runs have no patterns

    try:
        # In a .gitignore, a pattern that starts with ./ would match nothing.
        spec = GitIgnoreSpec.from_lines(re.sub(r"^(!?)\./", r"\1/", pattern) for pattern in patterns)
    except (ValueError, re.error) as error:
        raise Problem(
            f"The input `protected_paths` has a pattern that cannot be read ({error}).",
            "Write one pattern a line, as in .gitignore.",
        ) from error
    return lambda path: bool(path) and spec.match_file(posixpath.normpath(f"/{path.lower()}").lstrip("/"))
