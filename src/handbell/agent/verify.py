"""Runs the workflow's `verify` on the agent's work, and sends the agent back to a failure."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from handbell.agent.script import Script, last_part
from handbell.claude.calls import Activity
from handbell.domain.evidence import Checked
from handbell.domain.ledger import Edited
from handbell.domain.outcome import Ending, Outcome
from handbell.report.analysis import analyse
from handbell.runner.services import Services
from handbell.sandbox.processes import Processes
from handbell.templating import render
from handbell.workspace.checkout import Checkout
from handbell.workspace.contents import has_changes
from handbell.workspace.savepoint import savepoint

if TYPE_CHECKING:
    from handbell.agent.session import Session

REPAIRS = 2
SHOWN_TO_AGENT = 12_000  # characters


@dataclass(frozen=True, kw_only=True)
class Verifier:
    script: str
    services: Services
    session: "Session"
    processes: Processes
    cwd: Path
    found: Checkout | None  # as the agent found it

    async def verify(self, outcome: Outcome) -> Outcome:
        """`outcome` is that of the agent's first response."""
        if not (self.script and outcome.succeeded):
            return outcome
        if not await self._has_changes():
            self.services.log.info("`verify` is not run, since the agent changed nothing.")
            return outcome
        repairs = REPAIRS
        while outcome.succeeded and not (checked := await self._check()).passed:
            if not (repairs and self.session.has_turns_left):
                return _failed(outcome, out_of_turns=bool(repairs))
            repairs -= 1
            outcome = await self.session.resume(self._request(checked, is_last=not repairs))
        return outcome

    async def _has_changes(self) -> bool:
        if self.found:
            branch = self.session.plan.branch.name if self.session.plan.branch else ""
            return await has_changes(self.found, self.services.ledger.all(Edited), branch)
        calls = analyse(self.session.transcript.messages).calls  # with no git to ask, any command may have
        return any(call.activity in (Activity.EDIT, Activity.RUN) for call in calls)

    async def _check(self) -> Checked:
        log, found, script = self.services.log, self.found, Script(self.script, self.processes, self.cwd)
        code = saved = None
        log.info("Running `verify`.")
        try:
            async with (
                savepoint(found.git, found.untracked, self.session.plan.overlaid) if found else nullcontext() as saved,
                self.services.deadlines.within(self.session.plan.limits.minutes),
            ):
                code = await script.run()
        finally:
            checked = Checked(code, script.output(log.redact))
            if saved:
                checked = replace(checked, tree=saved.tree, restored=tuple(saved.restored))
            self.services.ledger.add(checked)
            log.group(f"`verify` {'was stopped' if code is None else f'ended with exit code {code}'}", checked.output)
        return checked

    def _request(self, checked: Checked, *, is_last: bool) -> list[str]:
        """The output is not in the last block, where Claude Code would attach any `@path` in it."""
        output = last_part(checked.output, SHOWN_TO_AGENT)
        return [
            render(
                "agent/verify_failed.md", script=self.services.log.redact(self.script), check=checked, output=output
            ),
            render("agent/repair.md", is_last=is_last, structured=self.session.plan.wants_structured_output),
        ]


def _failed(outcome: Outcome, *, out_of_turns: bool) -> Outcome:
    after = "and no turn was left for a repair" if out_of_turns else f"also after {REPAIRS} attempts at a repair"
    remedy = "Ask the agent to go on. If it fails without the change too, correct `verify` or the steps before it."
    return replace(outcome, ending=Ending.UNVERIFIED, cause=f"`verify` failed, {after}.", remedy=remedy)
