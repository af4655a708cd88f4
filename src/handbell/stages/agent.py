"""Agent: Claude Code does the work."""

from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from handbell.agent.command import start_claude
from handbell.agent.own_servers import OwnServers
from handbell.checks.checker import Checker
from handbell.checks.tool import CheckTool
from handbell.connection import Connection
from handbell.delivery.debts import Debts
from handbell.delivery.progress import showing_progress
from handbell.domain.plan import Plan
from handbell.facts import Facts
from handbell.preload import preload_graphql
from handbell.request import Request
from handbell.runner.services import Services
from handbell.sandbox.seal import seal_imports
from handbell.stages.gather import Local
from handbell.workspace.hook_watch import HookWatch

if TYPE_CHECKING:
    from handbell.agent.session import Session


@asynccontextmanager
async def agent(
    services: Services,
    debts: Debts,
    request: Request,
    facts: Facts,
    plan: Plan,
    connection: Connection,
    local: Local,
    libraries: Awaitable[object],
) -> AsyncIterator["Session"]:
    """The session stays open for what follows its first response."""
    job, route, worktree = services.job, facts.model_route, debts.worktree
    needed = {name: value for name, value in facts.withheld_variables.items() if name in facts.model_variables}
    trace = job.scratch / "git-trace"
    git_hooks = HookWatch(worktree.baseline.git, trace, services.ledger) if worktree and plan.branch else None
    claude = await start_claude(
        request.claude,
        plan,
        local.processes,
        folder=job.folder,
        cwd=request.directory,
        env=needed | route.env | (git_hooks.variables if git_hooks else {}),
        pass_fds=route.pass_fds,
    )
    found = worktree.baseline if worktree else None
    checks = CheckTool(Checker(services, plan, local.processes, debts.gate, request.directory, found))
    servers = OwnServers(
        services=services,
        request=request,
        plan=plan,
        configuration=facts.configuration,
        thread=facts.thread,
        has_pull=bool(facts.revisions and facts.revisions.has_pull),
        forge=connection.forge,
        show_progress=connection.reply.show_progress if connection.reply else None,
        relay=local.relay,
        processes=local.processes,
        clone=local.clone,
        checks=checks,
    )
    tools = await servers.start(debts.cleanup)
    await libraries  # the SDK loads while Claude Code starts
    from handbell.agent.session import Session

    session = Session(
        claude=claude,
        plan=plan,
        servers=tools,
        transcript=debts.transcript,
        services=services,
        cwd=request.directory,
        checks=checks,
        after_command=[watcher.after_command for watcher in (worktree, git_hooks) if watcher],
        verbose=request.inputs.show_full_output or job.variable("ACTIONS_STEP_DEBUG").lower() == "true",
    )
    seal_imports(after=preload_graphql())
    tracking = connection.reply if request.mode.has_tracking_comment else None
    with showing_progress(tracking, debts.transcript, services.ledger, request.root or request.directory):
        async with session:
            yield session
