"""What came of a check."""

from dataclasses import dataclass
from typing import Literal

Source = Literal["verify", "agent"]


@dataclass(frozen=True)
class ScriptResult:
    code: int | None  # None if a time limit or a cancel ended it
    output: str  # its end, redacted
    restored: tuple[str, ...] = ()  # files that it changed, and that were put back
    lost: tuple[str, ...] = ()  # files that it changed, and of which there was no copy

    @property
    def passed(self) -> bool:
        return self.code == 0


@dataclass(frozen=True)
class Checked:
    source: Source
    script: str
    result: ScriptResult
    tree: str = ""  # the work that it ran on, if there is a checkout
    without_change: ScriptResult | None = None
    is_final: bool = False  # the agent had stopped, and `tree` was what would be delivered
