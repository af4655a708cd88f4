"""Agent: Claude Code does the work, and the checks run while its session is still open for a repair."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from handbell.agent.command import start_claude
from handbell.agent.transcript import Transcript
from handbell.boot.pending_sdk import wait_for_sdk
from handbell.checks.checker import Checker
from handbell.checks.final import FinalChecks
from handbell.checks.tool import CheckTool
from handbell.conversation.listener import Listener
from handbell.conversation.rounds import Rounds
from handbell.delivery.progress import showing_progress
from handbell.domain.outcome import DISK_FULL, Ending, Outcome
from handbell.domain.plan import Plan
from handbell.events.request import Request
from handbell.run.apply import Applied
from handbell.run.connection import Connection
from handbell.run.conversation import make_listener
from handbell.run.facts import Facts
from handbell.run.own_servers import OwnServers
from handbell.run.preload import load_for_delivery, load_sdk
from handbell.runner.services import Services
from handbell.runner.spare_space import hold_spare_space, is_disk_full
from handbell.runner.steps import Steps, outcome_of_stop
from handbell.sandbox.seal import seal_imports
from handbell.work.hook_watch import HookWatch
from handbell.work.saving import Saving
from handbell.work.unsaved import SavedWork, UnsavedWork

if TYPE_CHECKING:
    from handbell.agent.session import Session


async def run_agent(
    services: Services,
    request: Request,
    facts: Facts,
    plan: Plan,
    connection: Connection,
    applied: Applied,
    transcript: Transcript,
    cleanup: AsyncExitStack,
) -> Outcome:
    """Never raises, and leaves none of the agent's processes."""
    job, listener = services.job, make_listener(services, request, connection, facts)
    rounds = Rounds(listener) if listener else None
    with hold_spare_space([job.folder, request.directory]):
        try:
            async with (
                services.deadlines.limit(None, after_cancel=0),
                listener.listening() if listener else nullcontext(),
                _session(services, request, facts, plan, connection, applied, listener, transcript, cleanup) as session,
            ):
                outcome, check = await session.start(), partial(_verify, services, request, applied.work, session)
                outcome = await (rounds.run(outcome, session.resume, check) if rounds else check(outcome))
        except Exception as error:
            outcome = outcome_of_stop(error, services)
        outcome = rounds.complete(outcome, transcript.answer) if rounds else outcome
        await applied.processes.end_all()
        if outcome.ending in (Ending.CRASH, Ending.BUG) and is_disk_full([job.temp, job.workspace]):
            return replace(DISK_FULL, answer=outcome.answer)
    return outcome


async def _verify(
    services: Services, request: Request, work: UnsavedWork | None, session: "Session", outcome: Outcome
) -> Outcome:
    commit = None
    if work and work.branch:
        commit = Saving(services, work, Steps(services), SavedWork(), finished=True).commit_to_push
    checks = FinalChecks(verify=request.inputs.verify, tool=session.checks, agent=session, commit_to_push=commit)
    return await checks.run(outcome)


@asynccontextmanager
async def _session(
    services: Services,
    request: Request,
    facts: Facts,
    plan: Plan,
    connection: Connection,
    applied: Applied,
    listener: Listener | None,
    transcript: Transcript,
    cleanup: AsyncExitStack,
) -> AsyncIterator["Session"]:
    """The session stays open for what follows its first response."""
    job, route, worktree = services.job, facts.model_route, applied.work.worktree if applied.work else None
    needed = {name: value for name, value in facts.withheld_variables.items() if name in facts.model_variables}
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
    checks = CheckTool(Checker(services, plan, applied.processes, connection.gate, request.directory, found))
    servers = OwnServers(
        services=services,
        request=request,
        plan=plan,
        custom_tools=applied.custom_tools,
        thread=facts.thread,
        has_pull=bool(facts.revisions and facts.revisions.has_pull),
        forge=connection.forge,
        show_progress=connection.reply.show_progress if connection.reply else None,
        relay=applied.relay,
        processes=applied.processes,
        clone=applied.work.clone if applied.work else None,
        checks=checks,
    )
    tools = await servers.start(cleanup)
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
        new_messages=listener.new_messages if listener else None,
        chosen_model=request.choices.model,
        verbose=request.inputs.show_full_output or job.variable("ACTIONS_STEP_DEBUG").lower() == "true",
    )
    seal_imports(after=load_for_delivery())
    tracking = connection.reply if request.mode.has_tracking_comment else None
    with showing_progress(tracking, transcript, services.ledger, request.root or request.directory):
        async with session:
            yield session
