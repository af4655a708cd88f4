"""Apply: the branch, the trusted configuration, the relay's policy and the confinement. Delivery undoes them."""

from handbell.delivery.debts import Debts, OwedEvidence, OwedWork
from handbell.delivery.pending import keep_in_journal, keep_review_in_journal
from handbell.delivery.routing import watch_pull
from handbell.domain.plan import Plan
from handbell.facts import Facts
from handbell.policy.sandbox import describe_sandbox
from handbell.relay.git_config import set_git_identity
from handbell.report.tool_table import describe_policy
from handbell.request import Request
from handbell.runner.services import Services
from handbell.runner.spare_space import hold_spare_space
from handbell.sandbox.confinement import confine
from handbell.sandbox.repositories import keep_git_settings
from handbell.stages.gather import Local
from handbell.workspace.clone import Clone
from handbell.workspace.worktree import Worktree


async def apply(services: Services, debts: Debts, request: Request, facts: Facts, plan: Plan, local: Local) -> None:
    log, job = services.log, services.job
    log.info(f"Model: {facts.model_description}.")
    log.group("Tools, and why", describe_policy(plan.tools))
    for warning in plan.tools.warnings:
        log.warning(warning.text)
    for text in facts.configuration.warnings:
        log.warning(text)
    for path, text in plan.prompt.files.items():
        path.write_text(text, encoding="utf-8", errors="replace")
    if facts.author:
        set_git_identity(job, facts.author)

    if local.relay.forge:
        debts.gate = local.relay.forge.gate
    git_dir = request.root / ".git" if debts.gate and request.root and (request.root / ".git").is_dir() else None
    debts.cleanup.enter_context(keep_git_settings(job, git_dir, local.sandbox_setup.persistent_folders, log))
    debts.cleanup.push_async_callback(local.processes.end_all)
    if debts.review:
        keep_review_in_journal(debts.review, services.ledger, services.journal)
    await _enter_branch(services, debts, request, facts, plan, local.clone)
    debts.evidence = OwedEvidence(
        bool(request.inputs.verify),
        plan.sandbox,
        plan.sandbox.applies and not plan.tools.has_allow_list and request.mode.has_tracking_comment,
    )
    if plan.branch:
        log.info(f"Branch: {plan.branch.name}, at {plan.branch.start[:12]}.")

    debts.spare_space = hold_spare_space([job.folder, request.directory])
    if debts.gate:
        debts.gate.policy = plan.push
    writable = [job.workspace, request.root or request.directory]
    may_sudo, untrusted = plan.tools.may_sudo, request.untrusted_actor
    confinement = confine(local.processes, job, may_sudo=may_sudo, untrusted_actor=untrusted, writable=writable)
    local.sandbox_setup.move_in(plan.sandbox)
    log.info(describe_sandbox(plan.sandbox, services.job.platform.name))
    if plan.sandbox.withheld_variables:
        log.info(f"Withheld from commands, as they look like secrets: {', '.join(plan.sandbox.withheld_variables)}.")
    if plan.sandbox.hidden_files:
        log.group("Private files, hidden from commands", "\n".join(map(str, plan.sandbox.hidden_files)))
    if not plan.sandbox.applies:
        log.info(confinement)


async def _enter_branch(
    services: Services, debts: Debts, request: Request, facts: Facts, plan: Plan, clone: Clone | None
) -> None:
    if not (clone and debts.gate and facts.revisions):
        return
    worktree = debts.worktree = Worktree(clone.checkout, plan.branch, services.journal)
    await worktree.enter(facts.configuration.trusted.differences)
    if worktree.set_aside_changes:
        services.log.warning(
            "Earlier steps changed files that differ on the branch. They are set aside until the run ends."
        )
    debts.work = OwedWork(
        clone=clone,
        gate=debts.gate,
        worktree=worktree,
        start=facts.revisions.start,
        branch=plan.branch,
        subject=request.event.subject,
        mode=request.mode,
        inputs=request.inputs,
        may_commit=plan.tools.may_commit,
        pull_watch=watch_pull(clone.forge, request.event.subject, plan.branch, services.ledger),
    )
    keep_in_journal(debts.work, facts.author, services.ledger, services.journal)
