"""The files that deny rules keep from Claude Code's tools, and that a script could read all the same."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from handbell.claude.rules import Rule
from handbell.git.command import Git

# A rule that covers more in one folder is there to keep bulk from the model, and builds need those files.
MAX_IN_FOLDER = 20
_INSTALLED = ("node_modules", "site-packages")


async def denied_files(git: Git, directory: Path, rules: Iterable[Rule]) -> list[Path]:
    """Untracked ones only, since git would show any other. `directory` is where the agent starts."""
    scopes = [rule.scope for rule in rules if rule.tool == "Read" and rule.scope]
    patterns = [pattern for scope in scopes for pattern in _patterns(scope, git.root, directory)]
    if not patterns:
        return []
    found = await git.paths("ls-files", "--others", "--ignored", *(f"--exclude={pattern}" for pattern in patterns))
    names = [name for name in map(Path, found) if not any(part in _INSTALLED for part in name.parts)]
    counts = Counter(name.parts[0] for name in names)
    paths = (git.root / name for name in names if counts[name.parts[0]] <= MAX_IN_FOLDER)
    return [path for path in paths if path.is_file() and not path.is_symlink()]


def _patterns(scope: str, root: Path, directory: Path) -> Iterator[str]:
    """A rule's pattern is gitignore's, from the file system's root, the checkout's or the agent's folder."""
    if scope.startswith("//"):
        below = scope[1:].removeprefix(root.as_posix())
        yield from [below] if below != scope[1:] or below.startswith("/**/") else []
    elif not scope.startswith("~"):
        yield (pattern := scope.removeprefix("./"))
        if directory != root and directory.is_relative_to(root):
            yield f"/{directory.relative_to(root).as_posix()}/{pattern.removeprefix('/')}"
