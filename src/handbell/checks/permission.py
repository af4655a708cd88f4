"""Which commands the agent's check may run: none that Claude Code would have refused to Bash, and none past a cap."""

import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from handbell.claude.settings import denying_rules, other_denial
from handbell.domain.plan import Plan
from handbell.domain.rules import Rule
from handbell.policy.tools import could_refuse_command
from handbell.text.templating import render


class Capped(Exception):
    """The command would run a script too often. The message is for the agent."""


class Permission:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._runs_any = False
        self._has_run: set[str] = set()
        self._left = Counter(plan.limits.scripts)

    def read_settings(self, report: Mapping[str, Any]) -> None:
        """Only Claude Code's answer to `get_settings` shows all rules and hooks, those of managed settings too."""
        sources = [source["settings"] for source in report.get("sources", ())]
        self._runs_any = self._plan.tools.checks_any_command and bool(sources) and not any(map(_could_refuse, sources))

    def note_unknown_hooks(self) -> None:
        """A skill or a subagent can bring hooks of its own."""
        self._runs_any = False

    def note_run(self, command: str) -> None:
        self._has_run.add(command.strip())

    def allows(self, command: str) -> bool:
        return self._runs_any or command.strip() in self._has_run

    def spend(self, command: str) -> None:
        """Counts a run towards CLAUDE_CODE_SCRIPT_CAPS, for Bash as for a check. One that is refused costs nothing."""
        wanted = self._calls_in(command)
        if script := next((script for script, calls in wanted.items() if calls > self._left[script]), ""):
            raise Capped(render("agent/capped.md", script=script, cap=self._plan.limits.scripts[script]))
        self._left.subtract(wanted)

    def refund(self, command: str) -> None:
        self._left.update(self._calls_in(command))

    def _calls_in(self, command: str) -> dict[str, int]:
        return {script: command.count(script) for script in self._left}


def _could_refuse(settings: Mapping[str, Any]) -> bool:
    hooks = {
        event: [each for each in given if _is_for_bash(each)] for event, given in settings.get("hooks", {}).items()
    }
    harmless = [rule for rule in denying_rules(settings) if not could_refuse_command(Rule.parse(rule.strip()))]
    has_unseen_rules = settings.get("allowManagedPermissionRulesOnly") or settings.get("enabledPlugins")
    return bool(has_unseen_rules or other_denial({**settings, "hooks": hooks}, harmless))


def _is_for_bash(hook: Mapping[str, Any]) -> bool:
    with suppress(re.error):
        return bool(re.search(re.sub(r"\s*,\s*", "|", hook.get("matcher", "")), "Bash"))
    return True  # such as `*`
