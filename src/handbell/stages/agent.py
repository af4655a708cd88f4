"""Agent: Claude Code does the work."""

from handbell.agent.command import start_claude
from handbell.agent.own_servers import own_servers
from handbell.domain.outcome import Outcome
from handbell.domain.plan import Plan
from handbell.sandbox.seal import seal_imports
from handbell.stages import later
from handbell.stages.gather import Facts
from handbell.stages.state import Request, Run


async def agent(run: Run, request: Request, facts: Facts, plan: Plan) -> Outcome:
    job = run.job
    claude = await start_claude(
        request.claude, plan, run.processes, folder=job.folder, cwd=request.directory, pass_fds=facts.route.pass_fds
    )
    servers = await own_servers(run, request, facts, plan)
    await later.loaded()  # the SDK loads while Claude Code starts
    from handbell.agent.session import Session

    session = Session(
        plan=plan,
        servers=servers,
        transcript=run.transcript,
        ledger=run.ledger,
        log=run.log,
        deadlines=run.deadlines,
        cwd=request.directory,
        verbose=request.inputs.show_full_output or job.variable("ACTIONS_STEP_DEBUG").lower() == "true",
    )
    seal_imports()
    return await session.run(claude)
