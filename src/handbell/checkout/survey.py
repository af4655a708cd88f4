"""What the agent would otherwise spend its first turn on: the repository's files, and which programs are installed."""

import asyncio
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass

from handbell.claude.instructions import NAMES
from handbell.git.command import Git

PROGRAM_LIMIT = 20
_USUAL_PROGRAMS = {
    ".py": ("python", "python3", "pytest"),
    "package.json": ("node", "npm"),
    "go.mod": ("go",),
    "Cargo.toml": ("cargo",),
}
# A lower-case word at the start of code. It must have an argument, or follow a word like "run", or it may be any name.
_COMMAND = re.compile(
    r"(?:(?<!\S)`|^\$ )([a-z][\w-]*) [\w./-]|(?i:\b(?:run|use|with)) `([a-z][a-z0-9-]*)`", re.MULTILINE | re.ASCII
)
_SCRIPT = re.compile(r"^ *```(?:bash|sh|shell)\s*$(.*?)^ *```", re.MULTILINE | re.DOTALL)
_FIRST_WORD = re.compile(r"^ *([a-z][\w-]*)(?=\s)", re.MULTILINE | re.ASCII)
_SHELL_WORDS = frozenset({"cd", "export", "source", "set", "if", "then", "else", "fi", "for", "while", "do", "done"})


@dataclass(frozen=True)
class Survey:
    paths: tuple[str, ...] = ()
    installed: tuple[str, ...] = ()  # of the programs that the project is likely to need
    missing: tuple[str, ...] = ()


async def survey(git: Git, start: str, trusted: str, search_path: str | None) -> Survey:
    """The files are those of `start`, and the instructions that name programs are those of `trusted`."""
    paths, instructions = await asyncio.gather(
        git.paths("ls-tree", "-r", "--name-only", start),
        git.find("grep", "-hI", "--no-color", "--no-line-number", "", trusted, "--", *NAMES, ".claude/CLAUDE.md"),
    )
    usual = [name for end, names in _USUAL_PROGRAMS.items() if any(p.endswith(end) for p in paths) for name in names]
    programs = list(dict.fromkeys([*usual, *named_programs(instructions)]))[:PROGRAM_LIMIT]
    installed = tuple(name for name in programs if shutil.which(name, path=search_path))
    return Survey(tuple(paths), installed, tuple(name for name in programs if name not in installed))


def named_programs(markdown: str) -> Iterator[str]:
    in_scripts = (word for script in _SCRIPT.findall(markdown) for word in _FIRST_WORD.findall(script))
    in_text = (first or second for first, second in _COMMAND.findall(markdown))
    return (name for name in (*in_text, *in_scripts) if name not in _SHELL_WORDS)
