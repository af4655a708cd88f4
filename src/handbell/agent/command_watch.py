"""Follows the agent's commands in the checkout. One that may be a test is noted, with the files before and after."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from handbell.claude.calls import ToolCall
from handbell.claude.names import CUSTOM
from handbell.domain.evidence import Contents, Ran
from handbell.domain.ledger import Edited, Ledger
from handbell.runner.log import Log
from handbell.workspace.contents import read_contents
from handbell.workspace.git import GitError
from handbell.workspace.hook_watch import HookWatch
from handbell.workspace.worktree import Worktree

CUSTOM_TOOL = f"mcp__{CUSTOM}__"
_EXIT_CODE = re.compile(r"Exit code (\d+)")


@dataclass(frozen=True)
class CommandWatch:
    worktree: Worktree
    git_hooks: HookWatch | None
    ledger: Ledger
    log: Log
    _before: dict[str, Contents] = field(default_factory=dict)  # by the call's id

    async def before(self, call_id: str, call: ToolCall) -> None:
        if call.tool.startswith(CUSTOM_TOOL) or any(command.may_test for command in call.commands):
            with suppress(GitError):  # the command is then no evidence
                self._before[call_id] = await self._contents()

    async def after(self, hook: Mapping[str, Any]) -> None:
        await self._note(hook)
        await self.worktree.after_command()
        if self.git_hooks:
            await self.git_hooks.after_command()

    async def _note(self, hook: Mapping[str, Any]) -> None:
        if not (before := self._before.pop(hook.get("tool_use_id", ""), None)):
            return
        tool = hook["tool_name"]
        line, code = (hook["tool_input"]["command"], _exit_code(hook)) if tool == "Bash" else (tool, None)
        if code and not hook.get("agent_id"):
            self.log.info(f"  It failed with exit code {code}.")
        with suppress(GitError):
            self.ledger.add(Ran(line, code, before, await self._contents()))

    async def _contents(self) -> Contents:
        return await read_contents(self.worktree.baseline, self.ledger.all(Edited))


def _exit_code(hook: Mapping[str, Any]) -> int | None:
    if "error" in hook:
        return int(named[1]) if (named := _EXIT_CODE.match(hook["error"])) else None
    # Claude Code takes a few programs' exit code 1 for a success, and then says how it read it.
    unseen = ("backgroundTaskId", "interrupted", "returnCodeInterpretation")
    return None if any(map(hook["tool_response"].get, unseen)) else 0
