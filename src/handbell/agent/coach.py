"""Tells the agent what it cannot see: how much is left, that it goes in circles, or that a program missed the relay."""

import math
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from handbell.claude.calls import MANY_REPEATS, Repeats, ToolCall
from handbell.domain.plan import Limits
from handbell.runner.log import Log
from handbell.text.templating import render

REMINDERS_AT = (0.5, 0.75)
_UNAUTHORISED = r"\b(HTTP\S*|status|code|error)\W{0,4}E?401\b|\b401\W{0,3}Unauthori[sz]ed|^401$"
_DISTRUSTED = (
    r"certificate signed by unknown authority|unable to get local issuer|CERTIFICATE_VERIFY_FAILED"
    r"|UNABLE_TO_VERIFY_LEAF|PKIX path building|UnknownIssuer"
)
# For each value of `bypass_relay`: the service's own words for a placeholder, and what names the service.
_SIGNS = {
    "github": (r"Bad credentials|Invalid username or (token|password)", r"github|ghcr\.io|GH_TOKEN"),
    "model": (r"invalid x-api-key|Invalid bearer token", r"anthropic"),
}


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


class RelayHint:
    def __init__(self, bypassed: Collection[str], log: Log) -> None:
        self._signs = {service: signs for service, signs in _SIGNS.items() if service not in bypassed}
        self._log = log

    def after(self, call: ToolCall) -> str:
        """What to tell the agent of a call's output. It is said once for each service, and logged too."""
        if call.commands and all(command.only_reads or command.reads_github for command in call.commands):
            return ""  # it shows somebody's text, or is gh, which uses the relay
        text = f"{call.tool} {call.argument('command')}\n{call.output}"
        for service, (words, name) in self._signs.items():
            if _has(words, call.output) or (_has(f"{_UNAUTHORISED}|{_DISTRUSTED}", call.output) and _has(name, text)):
                del self._signs[service]
                self._log.notice(hint := render("agent/relay_hint.md", service=service))
                return hint
        return ""


def _has(pattern: str, text: str) -> bool:
    return bool(re.search(pattern, text, re.IGNORECASE | re.MULTILINE))
