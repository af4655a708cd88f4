"""handbell's own lines in git's files, such as `info/exclude`."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from handbell.boot.paths import replace_file
from handbell.git.command import Git


async def git_paths(git: Git, *names: str) -> list[Path]:
    found = await git.raw("rev-parse", *(word for name in names for word in ("--git-path", name)))
    return [git.root / line for line in os.fsdecode(found).splitlines()]


def set_block(file: Path, name: str, lines: str) -> None:
    """Replaces the block of that name. Without lines, it is removed."""
    start, end = f"# handbell: {name}", f"# /handbell: {name}"
    before = file.read_bytes() if file.is_file() else b""
    after = re.sub(rf"(?ms)(^\n)?^{start}\r?\n.*?^{end}(\r?\n|\Z)".encode(), b"", before)
    after += os.fsencode(f"\n{start}\n{lines}{end}\n") if lines else b""
    if after and after != before:
        file.parent.mkdir(exist_ok=True)
        replace_file(file, after)
    elif before and not after:
        file.unlink()


def patterns(paths: Iterable[str], prefix: str = "") -> str:
    """Lines in the syntax of `.gitignore` that match these paths alone."""
    escaped = (re.sub(r"[][*?\\ ]", r"\\\g<0>", path) for path in paths)
    # git takes a carriage return at the end of a line for part of the line break.
    in_one_line = (path.replace("\n", "?").replace("\r", "[\r]") for path in escaped)
    return "".join(f"{prefix}/{path}\n" for path in in_one_line)
