"""Tells the agent what it cannot see for itself: how much is left, and that it is going in circles."""

import json
import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

from handbell.domain.plan import Limits
from handbell.templating import render

REMINDERS_AT = (0.5, 0.75)
REPEATS = 3
EDITING_TOOLS = ("Edit", "Write", "NotebookEdit")


class Coach:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._reminders = Counter[str]()
        self._calls = Counter[str]()

    def advise(self, tool: str, arguments: Mapping[str, Any], *, turns: int, seconds: float) -> str:
        """What to say beside a call's result. Usually nothing."""
        limits = self._limits
        values = {
            "turns": self._left("turns", turns, limits.turns),
            "minutes": self._left("minutes", seconds / 60, limits.minutes),
            "repeats": self._repeats(tool, arguments),
        }
        return render("agent/advice.md", **values) if any(values.values()) else ""

    def _left(self, unit: str, used: float, limit: float | None) -> int:
        """What is left of a limit, when a reminder of it falls due."""
        due = sum(used >= limit * share for share in REMINDERS_AT) if limit else 0
        if not limit or due <= self._reminders[unit]:
            return 0
        self._reminders[unit] = due
        return max(0, math.ceil(limit - used))

    def _repeats(self, tool: str, arguments: Mapping[str, Any]) -> int:
        call = json.dumps([tool, {name: value for name, value in arguments.items() if name != "description"}])
        if tool in EDITING_TOOLS and call not in self._calls:
            self._calls.clear()  # after an edit, the same test is a new question
        self._calls[call] += 1
        return 0 if self._calls[call] % REPEATS else self._calls[call]
