"""Tells the agent what it cannot see for itself: how much is left, and that it is going in circles."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

from handbell.claude.calls import MANY_REPEATS, Repeats, ToolCall
from handbell.domain.plan import Limits
from handbell.text.templating import render

REMINDERS_AT = (0.5, 0.75)


class Coach:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._reminders = Counter[str]()
        self._repeats = Repeats()
        self._tasks_named: set[str] = set()

    def advise(self, call: ToolCall, *, seconds: float) -> str:
        """What to say beside a call's result. Usually nothing."""
        limits, times = self._limits, self._repeats.count(call)
        values = {
            "turns": self._left("turns", call.turn + 1, limits.turns),
            "minutes": self._left("minutes", seconds / 60, limits.minutes),
            "repeats": 0 if times % MANY_REPEATS else times,
        }
        return render("agent/advice.md", **values) if any(values.values()) else ""

    def before_leaving(self, tasks: Sequence[Mapping[str, str]]) -> str:
        """What to say when the agent stops while these commands run in the background. Each is named once."""
        new = [task for task in tasks if task["id"] not in self._tasks_named]
        self._tasks_named.update(task["id"] for task in new)
        return render("agent/unfinished_tasks.md", tasks=new) if new else ""

    def _left(self, unit: str, used: float, limit: float | None) -> int:
        """What is left of a limit, when a reminder of it falls due."""
        due = sum(used >= limit * share for share in REMINDERS_AT) if limit else 0
        if not limit or due <= self._reminders[unit]:
            return 0
        self._reminders[unit] = due
        return max(0, math.ceil(limit - used))
