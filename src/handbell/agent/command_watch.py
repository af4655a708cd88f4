"""Notes each command of the agent's that may be a test: how it ended, and what the files held before and after it."""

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
from handbell.workspace.checkout import Checkout
from handbell.workspace.contents import read_contents
from handbell.workspace.git import GitError

CUSTOM_TOOL = f"mcp__{CUSTOM}__"
_EXIT_CODE = re.compile(r"Exit code (\d+)")


@dataclass(frozen=True)
class CommandWatch:
    found: Checkout
    ledger: Ledger
    log: Log
    _before: dict[str, Contents] = field(default_factory=dict)  # by the call's id

    async def before(self, call_id: str, call: ToolCall) -> None:
        if call.tool.startswith(CUSTOM_TOOL) or any(command.may_test for command in call.commands):
            with suppress(GitError):  # the command is then no evidence
                self._before[call_id] = await self._contents()

    async def after(self, hook: Mapping[str, Any]) -> None:
        if not (before := self._before.pop(hook.get("tool_use_id", ""), None)):
            return
        tool = hook["tool_name"]
        line, code = (hook["tool_input"]["command"], _exit_code(hook)) if tool == "Bash" else (tool, None)
        if code and not hook.get("agent_id"):
            self.log.info(f"  It failed with exit code {code}.")
        with suppress(GitError):
            self.ledger.add(Ran(line, code, before, await self._contents()))

    async def _contents(self) -> Contents:
        return await read_contents(self.found, self.ledger.all(Edited))


def _exit_code(hook: Mapping[str, Any]) -> int | None:
    if "error" in hook:
        return int(named[1]) if (named := _EXIT_CODE.match(hook["error"])) else None
    # Claude Code takes a few programs' exit code 1 for a success, and then says how it read it.
    unseen = ("backgroundTaskId", "interrupted", "returnCodeInterpretation")
    return None if any(map(hook["tool_response"].get, unseen)) else 0
