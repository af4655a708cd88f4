"""What the agent would otherwise look up: the files, the installed programs and the template for pull requests."""

import asyncio
import posixpath
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass

from handbell.claude.calls import split_commands
from handbell.claude.instructions import NAMES
from handbell.git.command import Git

PROGRAM_LIMIT = 20
_USUAL_PROGRAMS = {
    ".py": ("python", "python3", "pytest"),
    "package.json": ("node", "npm"),
    "go.mod": ("go",),
    "Cargo.toml": ("cargo",),
}
# These count in any code. Another word counts only where it is plainly a command, since it may be any name.
_WELL_KNOWN = """
    bazel black bun bundle cargo cmake composer deno docker dotnet eslint flake8 go golangci-lint gradle hatch isort
    just make mkdocs mvn mypy node nox npm npx pdm pip pnpm poetry pre-commit prettier pylint pyright pytest python
    python3 rake ruff shellcheck sphinx-build terraform tox tsc uv yarn
""".split()  # noqa: SIM905
_CODE = re.compile(
    r"^ *```(?P<language>\w*)[^\n]*\n(?P<block>.*?)^ *```"
    r"|(?P<run>\b[Rr]un:? |\bwith (?=`[\w-]+ [\w./-]))?`(?P<span>[^`\n]+)`",
    re.MULTILINE | re.DOTALL,
)
_PROMPTED = re.compile(r"^ *\$ (.*)", re.MULTILINE)
_PROGRAM = re.compile(r"[a-z][a-z0-9-]*")
_BUILT_IN = frozenset({"cd", "export", "source", "set", "unset", "exit", "eval", "exec", "alias"})
_FOLDERS = (".gitea", ".github", "", "docs")  # in the order in which a forge looks
_ENTRY = re.compile(
    r"(100\d+|040000) (?P<kind>\w+) (?P<id>\w+)\t(?P<path>(.*/)?pull_request_template(\.md|\.txt)?)", re.IGNORECASE
)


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
    for code in _CODE.finditer(markdown.replace("\r\n", "\n")):
        text = code["block"] or code["span"] or ""
        prompted = "\n".join(_PROMPTED.findall(text))  # the other lines are output
        is_command = prompted or code["run"] or code["language"] in ("bash", "sh", "shell")
        for command in split_commands(prompted or text) if is_command or not code["language"] else ():
            name = command.action.split()[0]
            if name in _WELL_KNOWN or (is_command and _PROGRAM.fullmatch(name) and name not in _BUILT_IN):
                yield name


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
