"""The agent's tool for checks, on a checkout that a test works in."""

from handbell.checks.checker import Check, Checker
from handbell.checks.tool import CheckTool
from handbell.domain.ledger import Checked
from handbell.domain.plan import Limits, Plan, Prompt
from handbell.policy.tool_request import ToolRequest
from handbell.policy.tools import plan_tools
from handbell.runner.processes import Processes


class Checking:
    def __init__(self, work, *, caps=None, overlaid=(), settings=None, env=None):
        plan = Plan(
            tools=plan_tools(ToolRequest(tag_mode=True, unasked_shell=True)),
            prompt=Prompt(()),
            flags=(),
            file_flags={},
            settings={},
            limits=Limits(scripts=caps or {}),
            push=work.unsaved.gate.policy,
            branch=work.unsaved.branch,
            wants_structured_output=False,
            overlaid=frozenset(overlaid),
        )
        processes, found = Processes(work.env | (env or {})), work.unsaved.worktree.baseline
        self.checker = Checker(work.services, plan, processes, work.unsaved.gate, work.root, found)
        self.checker.read_settings({"sources": [{"settings": settings or {}}], "effective": settings or {}})
        self.tool, self._ledger = CheckTool(self.checker), work.services.ledger

    async def call(self, command, *tests, **more):
        """What the agent is told."""
        return await self.tool.tools()[0].call({"command": command, "tests": list(tests), **more})

    async def passes(self, command, *tests):
        """With the change, and without it if that was tried."""
        await self.call(command, *tests)
        checked = self._ledger.last(Checked)
        return checked.result.passed, checked.without_change and checked.without_change.passed

    async def on_commit(self, script):
        commit = await self.checker.found.git("rev-parse", "HEAD")
        return (await self.checker.run(Check("verify", script), commit)).result
