"""Agent: Claude Code does the work, and the checks run while its session is still open for a repair."""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from handbell.agent.startup import start_claude
from handbell.agent.transcript import Transcript
from handbell.boot.pending_sdk import wait_for_sdk
from handbell.checks.checker import Checker
from handbell.checks.final import FinalChecks
from handbell.checks.tool import CheckTool
from handbell.conversation.handover import listens
from handbell.conversation.listener import Listener
from handbell.conversation.rounds import Rounds
from handbell.delivery.progress import showing_progress
from handbell.domain.outcome import DISK_FULL, Ending, Outcome
from handbell.domain.plan import Plan
from handbell.events.request import Request
from handbell.forge.connect import connect
from handbell.run.apply import Applied
from handbell.run.connection import Connection
from handbell.run.gather import Facts
from handbell.run.own_servers import OwnServers
from handbell.run.preload import load_for_delivery, load_sdk
from handbell.runner.services import Services
from handbell.runner.spare_space import hold_spare_space, is_disk_full
from handbell.runner.steps import DeliverySteps, outcome_of_stop
from handbell.sandbox.seal import seal_imports
from handbell.work.hook_watch import HookWatch
from handbell.work.saving import Saving
from handbell.work.unsaved import SavedWork

if TYPE_CHECKING:
    from handbell.agent.session import Session


@dataclass(frozen=True)
class Agent:
    services: Services
    request: Request
    connection: Connection
    facts: Facts
    plan: Plan
    applied: Applied

    async def run(self, transcript: Transcript, cleanup: AsyncExitStack) -> Outcome:
        """Never raises, and leaves none of the agent's processes."""
        services, job, listener = self.services, self.services.job, self._listener(transcript)
        rounds = Rounds(listener) if listener else None
        with hold_spare_space([job.folder, self.request.directory]):
            try:
                async with (
                    services.deadlines.limit(None, after_cancel=0),
                    listener.listening() if listener else nullcontext(),
                    self._session(rounds, transcript, cleanup) as session,
                ):
                    outcome, check = await session.start(), partial(self._verify, session)
                    outcome = await (rounds.run(outcome, session.resume, check) if rounds else check(outcome))
            except Exception as error:
                outcome = outcome_of_stop(error, services)
            outcome = rounds.complete(outcome, transcript.answer) if rounds else outcome
            await self.applied.processes.end_all()
            if outcome.ending in (Ending.CRASH, Ending.BUG) and is_disk_full([job.temp, job.workspace]):
                return replace(DISK_FULL, answer=outcome.answer)
        return outcome

    def _listener(self, transcript: Transcript) -> Listener | None:
        services, connection, thread = self.services, self.connection, self.facts.thread
        if not (listens(self.request) and connection.reply and connection.token and thread):
            return None
        reply, nonce, limit = connection.reply, self.facts.briefing.nonce, self.plan.limits.turns or math.inf
        forge = connect(services.http, services.job, connection.token, gate=connection.gate)
        return Listener(services, self.request, forge, reply, thread, nonce, lambda: limit - transcript.turns)

    async def _verify(self, session: "Session", outcome: Outcome) -> Outcome:
        services, work, verify, commit = self.services, self.applied.work, self.request.inputs.verify, None
        if work and work.branch:
            commit = Saving(services, work, DeliverySteps(services), SavedWork(), finished=True).commit_to_push
        return await FinalChecks(verify=verify, tool=session.checks, agent=session, commit_to_push=commit).run(outcome)

    @asynccontextmanager
    async def _session(
        self, rounds: Rounds | None, transcript: Transcript, cleanup: AsyncExitStack
    ) -> AsyncIterator["Session"]:
        """The session stays open after its first response, for repairs and for later messages."""
        services, request, facts, plan, applied = self.services, self.request, self.facts, self.plan, self.applied
        job, route, worktree = services.job, facts.model_route, applied.work.worktree if applied.work else None
        needed = {name: value for name, value in facts.withheld_variables.items() if name in facts.model.needs}
        trace = job.scratch / "git-trace"
        git_hooks = HookWatch(worktree.baseline.git, trace, services.ledger) if worktree and plan.branch else None
        async with services.deadlines.within(plan.limits.minutes):
            await asyncio.to_thread(wait_for_sdk, job.environment)
        claude = await start_claude(
            request.claude,
            plan,
            applied.processes,
            folder=job.folder,
            cwd=request.directory,
            env=needed | route.env | (git_hooks.variables if git_hooks else {}),
            pass_fds=route.pass_fds,
        )
        found = worktree.baseline if worktree else None
        checks = CheckTool(Checker(services, plan, applied.processes, self.connection.gate, request.directory, found))
        tools = await OwnServers(services, request, self.connection, facts, plan, applied).start(checks, cleanup)
        await load_sdk()  # while Claude Code starts
        from handbell.agent.session import Session

        session = Session(
            claude=claude,
            plan=plan,
            servers=tools,
            transcript=transcript,
            services=services,
            cwd=request.directory,
            checks=checks,
            after_command=[watcher.after_command for watcher in (worktree, git_hooks) if watcher],
            new_messages=rounds.listener.new_messages if rounds else None,
            keep_answer=rounds.keep_answer if rounds else None,
            was_stopped=lambda: bool(rounds and rounds.listener.reply.stopped_by),
            chosen_model=request.choices.model,
            verbose=request.inputs.show_full_output or job.variable("ACTIONS_STEP_DEBUG").lower() == "true",
        )
        seal_imports(after=load_for_delivery())
        tracking = self.connection.reply if request.mode.has_tracking_comment else None
        with showing_progress(tracking, transcript, services.ledger, request.root or request.directory):
            async with session:
                yield session
