"""What the agent may run, so that it spends no turn on finding out."""

from dataclasses import dataclass

from handbell.claude.rules import Rule
from handbell.domain.policy import Effect, ToolPolicy


@dataclass(frozen=True)
class AllowedCommands:
    tools: ToolPolicy

    @property
    def has_shell(self) -> bool:
        return self.tools.offers("Bash")

    @property
    def is_unrestricted(self) -> bool:
        needs_no_rule = self.tools.permission_mode in ("bypassPermissions", "auto")
        return needs_no_rule or any(rule.covers_tool("Bash") for rule in self._rules("allow", "inherited"))

    @property
    def named(self) -> list[str]:
        """The patterns of the allow rules, but for tag mode's own, which are for committing."""
        own = {entry.rule for entry in self.tools.rules if entry.source == "tag mode"}
        return _patterns([rule for rule in self._rules("allow", "inherited") if str(rule) not in own])

    @property
    def can_run_code(self) -> bool:
        return self.has_shell and (
            self.is_unrestricted or any(not each.startswith(("gh ", "git ")) for each in self.named)
        )

    @property
    def denied(self) -> list[str]:
        return _patterns(self._rules("deny", "ask"))

    def allow(self, command: str) -> bool:
        def is_covered(*effects: Effect) -> bool:
            return any(rule.covers_command(command) for rule in self._rules(*effects))

        is_allowed = self.is_unrestricted or is_covered("allow", "inherited")
        return self.has_shell and is_allowed and not is_covered("deny", "ask")

    def _rules(self, *effects: Effect) -> list[Rule]:
        return [rule for rule in map(Rule.parse, self.tools.rules_that(*effects)) if rule.tool == "Bash"]


def _patterns(rules: list[Rule]) -> list[str]:
    return [rule.scope.replace(":*", " *") for rule in rules if rule.scope]
