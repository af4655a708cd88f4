"""Apply: the branch, the trusted configuration, the relay's policy and the confinement. Delivery undoes them."""

from handbell.domain.plan import Plan
from handbell.report.tool_table import describe_policy
from handbell.sandbox.confinement import confine
from handbell.stages.gather import Facts
from handbell.stages.state import Request, Run
from handbell.workspace.worktree import Worktree


async def apply(run: Run, request: Request, facts: Facts, plan: Plan) -> None:
    log, job = run.log, run.job
    log.info(f"Model: {facts.model.description}.")
    log.group("Tools, and why", describe_policy(plan.tools))
    for warning in plan.tools.warnings:
        log.warning(warning)
    for path, text in plan.prompt.files.items():
        path.write_text(text, encoding="utf-8", errors="replace")

    if facts.checkout:
        run.arrangement = Worktree(facts.checkout, plan.branch, run.journal)
        await run.arrangement.enter(facts.configuration.trusted.differences)
        if run.arrangement.set_aside_changes:
            log.warning("Earlier steps changed files that differ on the branch. They are set aside until the run ends.")
    if plan.branch:
        log.info(f"Branch: {plan.branch.name}, at {plan.branch.start[:12]}.")
    facts.relay.policy = plan.push
    writable = [job.workspace, request.root or request.directory]
    log.info(
        confine(
            run.processes, job, may_sudo=plan.tools.may_sudo, untrusted_actor=request.untrusted_actor, writable=writable
        )
    )
