"""The agent's configuration as a trusted revision has it, exported to a private folder."""

import json
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path

from handbell.checkout.state import Checkout
from handbell.claude.instructions import NAMES, Instruction, Instructions, exclusion, is_instructions
from handbell.claude.settings import SettingsFile, without_grants
from handbell.text.templating import render
from handbell.trusted.files import PLAIN, Blob, TrustedFiles, list_trusted_files
from handbell.trusted.instructions import find_instructions

THEIR_COPIES = ".claude-pr"
INLINE_CHARACTERS = 40_000  # the size from which Claude Code itself warns of a CLAUDE.md
_TAG_CHARACTERS = 200  # around each text
_EXECUTING = re.compile(
    r"(?:^|/)(?:\.claude|\.mcp\.json)(?:/|$)"
    r"|^(?:\.claude\.json|\.claude-pr|\.gitmodules|\.lfsconfig|\.ripgreprc|\.husky)(?:/|$)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Difference:
    """What the overlay puts at a path, and the version of the revision that the agent works on."""

    trusted: Blob | None
    theirs: Blob | None


@dataclass(frozen=True)
class Trusted:
    root: Path  # of the checkout
    export: Path  # the checkout's root itself, where that is trusted as it stands
    tracked: frozenset[str] | None = None  # the paths in and of `.claude` folders; None without a checkout
    differences: Mapping[str, Difference] = field(default_factory=dict)
    instructions: Instructions = field(default_factory=Instructions)
    left_out: tuple[str, ...] = ()  # submodules whose trusted commit is not at hand, and links into them

    def locate(self, path: Path) -> Path:
        """Where to read the trusted version of a path."""
        path = Path(os.path.normpath(path))
        return self.export / path.relative_to(self.root) if path.is_relative_to(self.root) else path

    @property
    def exclusions(self) -> list[str]:
        """For `claudeMdExcludes`."""
        root = exclusion(self.root.as_posix())
        return [f"**/{THEIR_COPIES}/**", *(f"{root}/{pattern}" for pattern in self.instructions.excluded)]

    @property
    def overlaid(self) -> frozenset[Path]:
        return frozenset(self.root / path for path in (THEIR_COPIES, *self.differences) if self.differences)

    @property
    def may_have_skills(self) -> bool:
        """At any depth, since Claude Code also loads those beside a file that it reads."""
        return any(re.search(r"(^|/)\.claude($|/skills)", path) for path in self.tracked or ())

    def note(self, unwanted: Collection[str], overflow: Path) -> str:
        """For the system prompt. What does not fit is written to `overflow`. `unwanted` are `claudeMdExcludes`."""
        inline: list[Instruction] = []
        rest: list[Instruction] = []
        dropped, room = set[str](), INLINE_CHARACTERS

        def is_dropped(path: str) -> bool:
            return path in dropped or any(fnmatchcase((self.root / path).as_posix(), each) for each in unwanted)

        for each in self.instructions.supplied:  # an importer comes before what it imports
            if is_dropped(each.path) or (each.importers and all(map(is_dropped, each.importers))):
                dropped.add(each.path)
            elif (size := len(each.text) + _TAG_CHARACTERS) <= room:
                inline.append(each)
                room -= size
            else:
                rest.append(each)
        if rest:
            overflow.write_text(render("trusted/instructions.md", instructions=rest), "utf-8", errors="replace")
        text = render("trusted/instructions.md", instructions=inline)
        return render("trusted/note.md", trusted=self, inline=text, rest=rest, overflow=overflow)

    def without_grants_of(self, files: Iterable[SettingsFile], *, folder_is_trusted: bool) -> "Trusted":
        """Claude Code heeds a file's allow rules in a folder that it trusts, and those of an untracked local file.

        It has no switch against that but one that also turns hooks off, so such a file is overlaid without them.
        """
        if self.tracked is None:
            return self
        differences = dict(self.differences)
        for file in files:
            real = file.path.resolve()
            top = next((top for top in (self.export.resolve(), self.root) if real.is_relative_to(top)), None)
            if top is None:
                continue
            path = real.relative_to(top).as_posix()
            is_untracked = file.name not in self.tracked or path in differences
            if folder_is_trusted or (file.path.name != "settings.json" and is_untracked):
                blob = Blob(PLAIN, json.dumps(without_grants(file.values), indent=2).encode() + b"\n")
                differences[path] = replace(differences.get(path, Difference(None, None)), trusted=blob)
        return replace(self, differences=differences)


def is_configuration(path: str) -> bool:
    return bool(_EXECUTING.search(path)) or is_instructions(path)


async def export_trusted(
    checkout: Checkout,
    *,
    revision: str,
    theirs: Sequence[str],
    also: Collection[Path],
    folder: Path,
    directory: Path,
    sources: Collection[str],
    commands: Collection[str] = (),
) -> Trusted:
    """Exports the configuration that executes, and the paths in `also`.

    `theirs` are the revisions that the agent may work on, and `directory` is where it starts. `sources` are the setting
    sources from which it takes instructions, and `commands` are the slash commands that it may run.
    """
    root = checkout.root
    named = _inside(root, also)
    ignorable = _inside(root, (place / name for place in (root, directory) for name in NAMES))
    files = await list_trusted_files(checkout, revision=revision, theirs=theirs, named=[*named, *ignorable])
    files = await files.with_submodules(filter(_executes, files.changed))
    executing = _with_targets(files, (path for path in files.paths if _executes(path)))
    wanted = executing | _with_targets(files, named)
    blobs = await files.read(wanted)

    left_out = {path for path in executing if _needs_their_submodule(files, path)}
    differing = {path for path in executing if files.differs_on_disk(path)}
    if files.has_other_attributes:
        differing |= executing & blobs.keys()
    blobs = {path: blob for path, blob in blobs.items() if path not in left_out}
    their_blobs = await files.read_theirs(differing)
    _export(files, blobs, wanted, folder)

    start = "".join(f"{name}/" for name in directory.relative_to(root).parts) if directory.is_relative_to(root) else ""
    return Trusted(
        root,
        folder,
        tracked=frozenset(path for path in files.tree if ".claude" in path),
        differences={path: Difference(blobs.get(path), their_blobs.get(path)) for path in sorted(differing | left_out)},
        instructions=await find_instructions(files, start, sources, commands),
        left_out=tuple(sorted(left_out)),
    )


def _inside(root: Path, paths: Iterable[Path]) -> list[str]:
    plain = (Path(os.path.normpath(path)) for path in paths)
    return [path.relative_to(root).as_posix() for path in plain if path.is_relative_to(root)]


def _executes(path: str) -> bool:
    """A command or a subagent may be named like instructions, as `.claude/agents/agents.md` is."""
    inner = f"/{path.lower()}".partition("/.claude/")[2]
    is_where_instructions_are = "/" not in inner or (inner.startswith("rules/") and ".claude/" not in inner)
    return bool(_EXECUTING.search(path)) and not (is_where_instructions_are and is_instructions(path))


def _with_targets(files: TrustedFiles, places: Iterable[str]) -> set[str]:
    """The places, all in them, and wherever their links lead. With whatever the pull request puts on the way there."""
    found: set[str] = set()
    ahead, listed = list(places), set[str]()
    while ahead:
        place = ahead.pop()
        if place in files.links and "/.claude/rules/" in f"/{place}/":
            found.add(place)  # it leads to instructions
            continue
        resolved = files.resolve(place)
        found.update(step for step in resolved.steps if step in files.links or _is_changed_step(files, step))
        if resolved.real and resolved.real not in listed:
            listed.add(resolved.real)
            below = files.below(resolved.real)
            found.update(below or [resolved.real])
            ahead += (path for path in below if path in files.links)
    return found


def _is_changed_step(files: TrustedFiles, step: str) -> bool:
    """A submodule that a link only passes through is not replaced, so that the agent can work on it."""
    return step in files.changed and not files.is_submodule(step)


def _needs_their_submodule(files: TrustedFiles, path: str) -> bool:
    if not (path in files.links or files.is_submodule(path)):
        return False
    return any(files.lacks_submodule(step) for step in files.resolve(path).steps)


def _export(files: TrustedFiles, blobs: Mapping[str, Blob], wanted: Iterable[str], folder: Path) -> None:
    folder.mkdir()
    real_folder = folder.resolve()

    def is_free(path: str) -> bool:
        parent = (real_folder / path).parent
        return not os.path.lexists(folder / path) and parent.resolve() == parent

    for path in sorted(blobs):
        if is_free(path):
            blobs[path].write(folder / path)
    # Submodules and installed dependencies are in no tree, and are read where they are.
    for path in sorted(wanted):
        if files.is_untouched(path) and is_free(path) and (files.git.root / path).exists():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).symlink_to(files.git.root / path)
