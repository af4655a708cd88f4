"""The checks once the agent has stopped: `verify`, whose failure goes back to the agent, and the agent's last check."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Protocol

from handbell.checks.checker import Check, Checker
from handbell.checks.permission import Capped
from handbell.checks.script import last_part
from handbell.checks.tool import CheckTool
from handbell.domain.ledger import Checked, Edited, Pushed
from handbell.domain.outcome import Ending, Outcome
from handbell.git.command import GitError
from handbell.git.trees import changes
from handbell.text.templating import plural, render
from handbell.work.contents import has_changes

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
            self._checker.services.log.warning(f"The agent's check was not repeated. {error}")  # it fails no job
            return outcome

    async def _run(self, outcome: Outcome) -> Outcome:
        if (sandbox := self._checker.plan.sandbox).fork and not sandbox.applies:
            self._checker.services.log.warning("`verify` is not run on a fork's code without the sandbox.")
            return outcome
        if (commit := await self._work()) is None:
            self._checker.services.log.info("Nothing is checked, since the agent changed nothing.")
            return outcome
        verify, repairs, previous, reuse = Check("verify", self.verify), 0, None, True
        while True:
            may_repair = repairs < REPAIRS and self.agent.has_turns_left
            checked = await self._check(verify, commit, reuse=reuse) if self.verify else None
            if checked and not checked.result.passed:
                if not may_repair or (checked.tree and checked.tree == previous):
                    await self._repeat_own_check(commit)
                    return self._failed(outcome, checked, repairs)
            elif not ((checked := await self._repeat_own_check(commit)) and may_repair and not repairs):
                return outcome
            repairs, previous, actions = repairs + 1, checked.tree, self.agent.actions
            outcome = await self.agent.resume(await self._request(checked, is_last=repairs == REPAIRS))
            await self.tool.stop()
            if not outcome.succeeded:
                return outcome
            # A command may have mended what git ignores, such as an installed dependency.
            commit, reuse = await self._commit(), self.agent.actions == actions

    async def _repeat_own_check(self, commit: str) -> Checked | None:
        """Returns it if it had passed on the agent's files, and fails on a commit that lacks some of them."""
        before = [each for each in self._checker.services.ledger.all(Checked) if each.source == "agent"]
        if self.tool.last:
            with suppress(Capped):
                checked = await self._check(self.tool.last, commit, reuse=True)
                if before[-1].result.passed and checked.result.code and await self._left_out(checked):
                    return checked
        return None

    async def _check(self, check: Check, commit: str, *, reuse: bool) -> Checked:
        await self.agent.end_leftover_processes()
        return await self._checker.run(check, commit, is_final=True, reuse=reuse)

    async def _left_out(self, checked: Checked) -> list[str]:
        found, files = self._checker.found, await self._checker.files()
        if not (found and files):
            return []
        on_disk = [each.path for each in await changes(found.git, checked.tree, files.tree)]
        return [path for path in (*on_disk, *sorted(files.uncopied)) if path not in found.modified]

    async def _work(self) -> str | None:
        """The commit to check, or nothing for the files as they are. None if the agent changed nothing."""
        found, commit = self._checker.found, await self._commit()
        if not found:  # with no git to ask, any command may have changed something
            return "" if self.agent.actions else None
        if commit:
            return commit if await changes(found.git, found.head, commit) else None
        return "" if await has_changes(found, self._checker.services.ledger.all(Edited)) else None

    async def _commit(self) -> str:
        """In agent mode the work stays in the checkout, unless the agent has pushed all that it changed."""
        if self.commit_to_push:
            return await self.commit_to_push()
        found, pushed = self._checker.found, self._checker.services.ledger.last(Pushed)
        is_pushed = found and pushed and await found.git.ok("diff", "--quiet", pushed.sha, "--")
        return pushed.sha if pushed and is_pushed else ""

    async def _request(self, checked: Checked, *, is_last: bool) -> list[str]:
        """The output is not in the last block, where Claude Code would attach any `@path` in it."""
        without = checked.without_change
        failure = render(
            "checks/verify_failed.md",
            script=self._checker.services.secrets.redact(checked.script),
            checked=checked,
            output=last_part(checked.result.output, SHOWN_TO_AGENT),
            output_without=last_part(without.output, SHOWN_TO_AGENT // 4) if without else "",
            left_out=await self._left_out(checked),
        )
        structured = self._checker.plan.wants_structured_output
        return [failure, render("checks/repair.md", is_last=is_last, structured=structured)]

    def _failed(self, outcome: Outcome, checked: Checked, repairs: int) -> Outcome:
        after = f"also after {plural(repairs, 'attempt')} at a repair" if repairs else "with no turn left for a repair"
        outcome = replace(outcome, ending=Ending.UNVERIFIED, cause=f"`verify` failed, {after}.")
        if not checked.without_change or checked.without_change.passed:
            return replace(outcome, remedy="Ask the agent to go on.")
        remedy = "It failed before the change too, so look at the base, at `verify` and at the steps before it."
        if branch := self._checker.plan.branch:
            remedy += f" The work is delivered all the same; the commit to go back to is {branch.start[:7]}."
        return replace(outcome, remedy=remedy, failed_before=True)

    @property
    def _checker(self) -> Checker:
        return self.tool.checker
