"""What handbell saw of the work being tested."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Contents:
    """The files that differ from the commit at which the agent started."""

    digests: Mapping[str, str]
    work: frozenset[str]  # the others are untracked files that commands left, such as caches

    def has_same_work(self, other: "Contents") -> bool:
        return all(self.digests.get(path) == other.digests.get(path) for path in self.work | other.work)


@dataclass(frozen=True)
class Ran:
    """A command line of the agent's, or the name of a custom tool, that may have been a test."""

    line: str
    code: int | None  # None if none was seen
    before: Contents
    after: Contents


@dataclass(frozen=True)
class Checked:
    """One run of `verify`."""

    code: int | None  # None if the run's deadline or a cancel ended it
    output: str  # its end, redacted
    tree: str = ""  # what it ran on, if there is a checkout
    restored: tuple[str, ...] = ()  # files that it changed, and that were put back

    @property
    def passed(self) -> bool:
        return self.code == 0
