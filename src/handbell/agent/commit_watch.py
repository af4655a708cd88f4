"""Notices when Claude Code forbids the agent to commit or push, so that handbell does not do it in its stead."""

from collections.abc import Iterator, Mapping
from typing import Any

from handbell.claude.calls import ToolCall
from handbell.claude.settings import denying_rules
from handbell.domain.rules import FILE_OPS, Rule, mcp_name
from handbell.policy.tools import commit_denial

_COMMIT, _PUSH = "git commit", "git push"
_PLAIN_PUSH = {"origin", "HEAD", "-u", "--set-upstream", "-q", "--quiet"}
_UNUSUAL_COMMIT = {"--amend", "--no-verify", "-n"}


class CommitWatch:
    """The lack of an allow rule forbids nothing, and nor does the refusal of a forced push or of another branch."""

    def __init__(self, branch: str, *, by_api: bool) -> None:
        self._branch = branch
        self._by_api = by_api
        self._rule: Rule | None = None
        self._refusals: dict[str, str] = {}  # action → by what, until the same action runs after all

    @property
    def denial(self) -> str:
        """The reason as a sentence, or nothing."""
        if self._rule:
            return f"The rule `{self._rule}` forbids committing or pushing."
        return next((f"A {by} refused the agent's `{action}`." for action, by in self._refusals.items()), "")

    def read_settings(self, report: Mapping[str, Any]) -> None:
        """Only Claude Code's answer to `get_settings` shows the rules of managed settings."""
        rules = (Rule.parse(rule) for source in report.get("sources", ()) for rule in denying_rules(source["settings"]))
        self._rule = commit_denial(rules, by_api=self._by_api, branch=self._branch)

    def refused(self, call: ToolCall, *, by: str) -> None:
        actions = list(self._actions(call))
        others = [each for each in call.commands if each.action != "git add" and not each.only_reads]
        # In a longer command line a rule may have meant another part. What a hook meant cannot be known.
        if by == "hook" or (by == "rule" and len(others) <= len(actions)):
            self._refusals |= dict.fromkeys(actions, by)

    def ran(self, call: ToolCall) -> None:
        for action in self._actions(call):
            self._refusals.pop(action, None)

    def _actions(self, call: ToolCall) -> Iterator[str]:
        """Those parts of a call that are what handbell itself would do."""
        if call.tool == mcp_name(FILE_OPS, "commit_files"):
            yield "commit_files"
        for command in call.commands:
            if command.action == _COMMIT and _UNUSUAL_COMMIT.isdisjoint(command.words):
                yield _COMMIT
            elif command.action == _PUSH:
                arguments = {word.strip("\"'") for word in command.words[command.words.index("push") + 1 :]}
                if arguments <= {*_PLAIN_PUSH, self._branch, f"HEAD:{self._branch}"}:
                    yield _PUSH
