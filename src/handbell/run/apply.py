"""Apply: the branch, the trusted configuration, the relay's policy and the confinement."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace

from handbell.checkout.clone import Clone
from handbell.delivery.pending import keep_in_journal, keep_review_in_journal
from handbell.domain.plan import Plan
from handbell.domain.tool import Tool
from handbell.events.request import Request
from handbell.forge.write_gate import WriteGate
from handbell.policy.sandbox import describe_sandbox
from handbell.relay.git_config import set_git_identity
from handbell.relay.server import Relay
from handbell.report.tool_table import describe_policy
from handbell.run.gather import Facts, Runtime
from handbell.runner.processes import Processes
from handbell.runner.services import Services
from handbell.sandbox.confinement import confine
from handbell.sandbox.repositories import keep_git_settings
from handbell.sandbox.setup import launchers
from handbell.work.unsaved import UnsavedWork, watch_pull
from handbell.work.worktree import Worktree


@dataclass(frozen=True)
class Applied:
    """What the agent runs with. Every process that is started through these is confined."""

    relay: Relay
    processes: Processes
    custom_tools: Sequence[Tool]
    work: UnsavedWork | None


async def apply(
    services: Services, request: Request, facts: Facts, plan: Plan, runtime: Runtime, cleanup: AsyncExitStack
) -> Applied:
    job, gate = services.job, runtime.relay.forge.gate if runtime.relay.forge else None
    _log_plan(services, facts, plan)
    for path, text in plan.prompt.files.items():
        path.write_text(text, encoding="utf-8", errors="replace")
    if facts.author:
        set_git_identity(job, facts.author)
    if facts.review:
        keep_review_in_journal(facts.review, services.ledger, services.journal)

    git_dir = request.root / ".git" if gate and request.root and (request.root / ".git").is_dir() else None
    persistent = runtime.sandbox.persistent_folders if runtime.sandbox else ()
    cleanup.enter_context(keep_git_settings(job, git_dir, persistent, services.log))
    writable = [job.workspace, request.root or request.directory]
    confined, confinement = confine(
        runtime.processes, job, may_sudo=plan.tools.may_sudo, untrusted_actor=request.untrusted_actor, writable=writable
    )
    if not plan.sandbox.applies:
        services.log.info(confinement)
    processes, for_tools = launchers(services, confined, plan.sandbox, runtime.sandbox)
    cleanup.push_async_callback(processes.end_all)

    work, policy = None, plan.push
    if gate and runtime.clone:
        work = await _enter_branch(services, request, facts, plan, runtime.clone, gate, processes)
        policy = replace(policy, earlier=work.worktree.unpublishable)
    if gate:
        cleanup.enter_context(gate.allowing(policy))
    return Applied(runtime.relay, processes, facts.custom_tools(for_tools), work)


def _log_plan(services: Services, facts: Facts, plan: Plan) -> None:
    log = services.log
    log.info(f"Model: {facts.model.description}.")
    log.group("Tools, and why", describe_policy(plan.tools))
    for warning in plan.tools.warnings:
        log.warning(warning.text)
    for text in facts.configuration.warnings:
        log.warning(text)
    if plan.branch:
        log.info(f"Branch: {plan.branch.name}, at {plan.branch.start[:12]}.")
    log.info(describe_sandbox(plan.sandbox, services.job.platform.name))
    if plan.sandbox.withheld_variables:
        log.info(f"Withheld from commands, as they look like secrets: {', '.join(plan.sandbox.withheld_variables)}.")
    if plan.sandbox.removed_logins:
        log.info(f"Copied without their logins: {', '.join(map(str, plan.sandbox.removed_logins))}.")
    if plan.sandbox.hidden_files:
        log.group("Private files, hidden from commands", "\n".join(map(str, plan.sandbox.hidden_files)))


async def _enter_branch(
    services: Services, request: Request, facts: Facts, plan: Plan, found: Clone, gate: WriteGate, processes: Processes
) -> UnsavedWork:
    assert facts.revisions
    subject, branch, ledger = request.subject, plan.branch, services.ledger
    worktree = Worktree(found.checkout, plan.branch, services.journal)
    try:
        await worktree.enter(services.job.hidden)  # outside the sandbox, which hides some files that it must note
        if worktree.set_aside_changes:
            services.log.warning(
                "Earlier steps changed files that differ on the branch. They are set aside until the run ends."
            )
        worktree = worktree.run_by(processes)
        await worktree.apply_overlay(facts.configuration.trusted.differences)
        work = UnsavedWork(
            clone=found.run_by(processes),
            gate=gate,
            worktree=worktree,
            start=facts.revisions.start,
            branch=None if plan.push.plans_only else plan.branch,  # so that nothing is saved
            request=request,
            may_commit=plan.tools.may_commit,
            pull_lookups=watch_pull(found.forge, gate, subject.number, branch, ledger) if subject and branch else (),
        )
        keep_in_journal(work, facts.author, services.ledger, services.journal)
    except BaseException:  # a cancel too
        await worktree.leave()
        raise
    return work
