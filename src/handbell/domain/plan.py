"""Everything that is decided before the agent starts."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from handbell.domain.policy import PushPolicy, SandboxPolicy, ToolPolicy


@dataclass(frozen=True, kw_only=True)
class Branch:
    """Where tag mode's work goes."""

    name: str
    start: str  # the commit that the agent starts from
    base: str  # what it would be merged into
    side_prefix: str  # how the name of a side branch begins
    is_own: bool  # handbell's, and not a pull request's
    tip: str = ""  # where the forge had it before this run, if it did
    unfinished: str = ""  # a side branch with work that an earlier run did not finish
    stands_in_for_fork: bool = False


@dataclass(frozen=True)
class FileChange:
    path: str
    added: int | None  # None for a binary file
    removed: int | None


@dataclass(frozen=True)
class Prompt:
    """The first message. Claude Code looks for a slash command, and for `@path`, in the last block alone."""

    blocks: tuple[str, ...]
    files: Mapping[Path, str] = field(default_factory=dict, repr=False)  # the whole of each text that was cut


@dataclass(frozen=True)
class Limits:
    turns: int | None = None
    minutes: float | None = None
    scripts: Mapping[str, int] = field(default_factory=dict)  # text in a command → how often it may run


@dataclass(frozen=True, kw_only=True)
class Plan:
    tools: ToolPolicy
    prompt: Prompt
    flags: tuple[str, ...]  # for Claude Code
    file_flags: Mapping[str, str] = field(repr=False)  # flag → text that is too long or too private for a command line
    settings: Mapping[str, Any] = field(repr=False)
    limits: Limits
    push: PushPolicy
    branch: Branch | None
    wants_structured_output: bool
    sandbox: SandboxPolicy = field(default_factory=SandboxPolicy)
    bypassed: tuple[str, ...] = ()  # what does not go through the relay
    overlaid: frozenset[Path] = frozenset()  # files and folders that git does not see, so that an edit would be lost
