"""The checks once the agent has stopped: `verify`, whose failure goes back to the agent, and the agent's last check."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Protocol

from handbell.checks.checker import Check
from handbell.checks.files import has_changes
from handbell.checks.permission import Capped
from handbell.checks.script import last_part
from handbell.checks.tool import CheckTool
from handbell.domain.ledger import Checked, Pushed
from handbell.domain.outcome import Ending, Outcome
from handbell.git.command import GitError
from handbell.git.trees import changes
from handbell.text.templating import render

REPAIRS = 2
SHOWN_TO_AGENT = 12_000  # characters


class Agent(Protocol):
    @property
    def has_turns_left(self) -> bool: ...

    @property
    def actions(self) -> int:
        """How many of its calls so far did more than read."""

    async def resume(self, blocks: Sequence[str]) -> Outcome: ...

    async def end_leftover_processes(self) -> None: ...


@dataclass(frozen=True, kw_only=True)
class FinalChecks:
    verify: str
    tool: CheckTool
    agent: Agent
    commit_to_push: Callable[[], Awaitable[str]] | None  # in tag mode

    async def run(self, outcome: Outcome) -> Outcome:
        """`outcome` is that of the agent's first response."""
        await self.tool.stop()
        if not (outcome.succeeded and (self.verify or self.tool.last)):
            return outcome
        try:
            return await self._run(outcome)
        except GitError as error:
            if self.verify:
                raise
            self.tool.checker.services.log.warning(f"The agent's check was not repeated. {error}")  # it fails no job
            return outcome

    async def _run(self, outcome: Outcome) -> Outcome:
        checker, log = self.tool.checker, self.tool.checker.services.log
        if checker.plan.sandbox.fork and not checker.plan.sandbox.applies:
            log.warning("`verify` is not run on a fork's code without the sandbox.")
            return outcome
        if not await self._has_changed(commit := await self._commit()):
            log.info("Nothing is checked, since the agent changed nothing.")
            return outcome
        repairs, previous, actions = 0, None, None
        while outcome.succeeded:
            if actions != self.agent.actions:
                checker.forget_failures()
            may_repair = repairs < REPAIRS and self.agent.has_turns_left
            failed = await self._check(Check("verify", self.verify), commit) if self.verify else None
            if not failed or failed.result.passed:
                failed = await self._repeat_own_check(commit)
                if not failed or repairs or not may_repair:
                    break
            elif not may_repair or (failed.tree and failed.tree == previous):
                await self._repeat_own_check(commit)
                return self._failed(outcome, failed, repairs)
            repairs, previous, actions = repairs + 1, failed.tree, self.agent.actions
            outcome = await self.agent.resume(await self._request(failed, is_last=repairs == REPAIRS))
            await self.tool.stop()
            commit = await self._commit() if outcome.succeeded else commit
        return outcome

    async def _repeat_own_check(self, commit: str) -> Checked | None:
        """Returns it if it had passed on the agent's files, and fails on a commit that lacks some of them."""
        before = [each for each in self.tool.checker.services.ledger.all(Checked) if each.source == "agent"]
        if self.tool.last:
            with suppress(Capped):
                checked = await self._check(self.tool.last, commit)
                if before[-1].result.passed and checked.result.code and await self._left_out(checked):
                    return checked
        return None

    async def _check(self, check: Check, commit: str) -> Checked:
        await self.agent.end_leftover_processes()
        return await self.tool.checker.run(check, commit, is_final=True)

    async def _left_out(self, checked: Checked) -> list[str]:
        found, files = self.tool.checker.found, await self.tool.checker.files()
        if not (found and files):
            return []
        on_disk = [each.path for each in await changes(found.git, checked.tree, files.tree)]
        return [path for path in (*on_disk, *sorted(files.uncopied)) if path not in found.modified]

    async def _has_changed(self, commit: str) -> bool:
        if not (found := self.tool.checker.found):  # with no git to ask, any command may have changed something
            return bool(self.agent.actions)
        return bool(await changes(found.git, found.head, commit)) if commit else await has_changes(found)

    async def _commit(self) -> str:
        """Nothing stands for the files as they are: in agent mode, unless the agent has pushed all that it changed."""
        if self.commit_to_push:
            return await self.commit_to_push()
        found, pushed = self.tool.checker.found, self.tool.checker.services.ledger.last(Pushed)
        is_pushed = found and pushed and await found.git.ok("diff", "--quiet", pushed.sha, "--")
        return pushed.sha if pushed and is_pushed else ""

    async def _request(self, checked: Checked, *, is_last: bool) -> list[str]:
        """The output is not in the last block, where Claude Code would attach any `@path` in it."""
        without = checked.without_change
        failure = render(
            "checks/verify_failed.md",
            script=self.tool.checker.services.secrets.redact(checked.script),
            checked=checked,
            output=last_part(checked.result.output, SHOWN_TO_AGENT),
            output_without=last_part(without.output, SHOWN_TO_AGENT // 4) if without else "",
            left_out=await self._left_out(checked),
        )
        structured = self.tool.checker.plan.wants_structured_output
        return [failure, render("checks/repair.md", is_last=is_last, structured=structured)]

    def _failed(self, outcome: Outcome, checked: Checked, repairs: int) -> Outcome:
        failed_before = bool(checked.without_change and not checked.without_change.passed)
        facts = {"repairs": repairs, "failed_before": failed_before, "branch": self.tool.checker.plan.branch}
        cause, remedy = render("checks/unverified.txt", **facts).split("\n")
        return replace(outcome, ending=Ending.UNVERIFIED, cause=cause, remedy=remedy, failed_before=failed_before)
