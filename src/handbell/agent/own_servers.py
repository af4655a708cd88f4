"""Builds the MCP servers that handbell serves itself, as far as the plan offers them."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from handbell.auth.tokens import GivenToken
from handbell.claude.names import CI, COMMENT, CUSTOM, FILE_OPS, GITHUB, INLINE
from handbell.claude.rules import Rule, mcp_name
from handbell.domain.errors import Problem
from handbell.domain.plan import Plan
from handbell.forge.github.client import GitHub
from handbell.policy.github_tools import choose_github_tools
from handbell.relay.mcp import github_mcp_tools
from handbell.stages.gather import Facts
from handbell.stages.state import Request, Run
from handbell.tools.ci import ci_tools
from handbell.tools.comment import comment_tools
from handbell.tools.file_ops import file_ops_tools
from handbell.tools.review import Review
from handbell.tools.spec import Tool
from handbell.workspace.git import Git
from handbell.workspace.history import History


async def own_servers(run: Run, request: Request, facts: Facts, plan: Plan) -> dict[str, Sequence[Tool]]:
    servers: dict[str, Sequence[Tool]] = {}
    for server in plan.tools.servers:
        if server.config is None:
            tools = await _tools(server.name, run, request, facts, plan)
            servers[server.name] = [tool for tool in tools if server.tools is None or tool.name in server.tools]
    return servers


async def _tools(server: str, run: Run, request: Request, facts: Facts, plan: Plan) -> Sequence[Tool]:
    if server == CUSTOM:
        return facts.configuration.custom_tools
    if server == COMMENT:
        assert request.reply
        return comment_tools(request.reply.show_progress, run.ledger)
    if server == CI:
        return _ci(run, request, facts)
    if server == INLINE:
        return _review(run, request, facts)
    if server == FILE_OPS:
        return _file_ops(run, request, facts, plan)
    return await _github(run, facts, plan)


async def _github(run: Run, facts: Facts, plan: Plan) -> list[Tool]:
    try:
        served = {tool.name: tool for tool in await run.resources.enter_async_context(github_mcp_tools(facts.relay))}
    except Problem as problem:  # like any other server that does not start, it does not end the run
        run.log.warning(str(problem))
        return []
    rules = [*plan.tools.allow, *(rule for command in facts.configuration.project.commands for rule in command.rules)]
    if plan.tools.permission_mode == "bypassPermissions":
        rules.append(mcp_name(GITHUB))
    offered, warnings = choose_github_tools(served, [Rule.parse(rule) for rule in rules])
    for warning in warnings:
        run.log.warning(warning)
    return [replace(served[tool], name=name) for name, tool in offered.items()]


def _ci(run: Run, request: Request, facts: Facts) -> list[Tool]:
    upstream, pull = request.event.upstream, facts.thread and facts.thread.pull

    def head() -> str:
        """The agent's own push makes the earlier verdicts stale."""
        if not pull:
            return upstream.head_sha if upstream else ""
        pushed = run.ledger.pushed_to(pull.head_ref)
        return pull.head_sha if pushed is None or pull.is_fork else pushed

    assert request.github
    as_job = [GitHub(run.http, run.job, GivenToken(run.job.token))] if run.job.token else []
    return ci_tools([*as_job, request.github], head, run.job.downloads, run.log)


def _review(run: Run, request: Request, facts: Facts) -> list[Tool]:
    assert request.github and facts.thread and facts.thread.pull
    pull, revisions = facts.thread.pull, facts.revisions
    if revisions and revisions.has_pull:
        history, cwd = revisions.history, request.directory
    else:  # a review through gh needs no checkout, but a finding is still checked against the diff
        cwd = run.job.folder / "tmp" / "review"
        cwd.mkdir(parents=True)
        history = History(Git(run.processes, cwd), f"{run.job.repository_url}.git", is_shallow=True)

    async def diff() -> str:
        if not (revisions and revisions.has_pull):
            await history.git("init", "--quiet")
            await history.fetch(branches=[pull.base_ref], commits=[pull.head_sha], ahead=pull.commit_count)
        return await history.diff(await history.merge_base(pull.base_ref, pull.head_sha), pull.head_sha)

    inputs, redact = request.inputs, run.log.redact
    return Review(
        request.github, facts.thread, diff, pull.head_sha, inputs, run.ledger, redact, git=history.git, cwd=cwd
    ).tools()


def _file_ops(run: Run, request: Request, facts: Facts, plan: Plan) -> list[Tool]:
    assert facts.committer and facts.checkout
    git, found = facts.checkout.git, facts.checkout.ref.removeprefix("refs/heads/")
    usual = plan.branch.name if plan.branch else _branch_for_api_commits(run, request, facts)

    async def branch() -> str:
        """In agent mode a prompt may have the agent make a branch of its own."""
        if plan.branch or run.job.variable("CLAUDE_BRANCH"):
            return usual
        current = await git("branch", "--show-current")
        return usual if current in ("", found, facts.default_branch) else current

    return file_ops_tools(
        facts.committer,
        git,
        branch,
        cwd=request.directory,
        ledger=run.ledger,
        redact=run.log.redact,
    )


def _branch_for_api_commits(run: Run, request: Request, facts: Facts) -> str:
    """In agent mode: the branch that the workflow names or runs on, but the default branch only if it names it."""
    job, pull = run.job, facts.thread and facts.thread.pull
    if named := job.variable("CLAUDE_BRANCH"):
        return named
    if pull and pull.is_open and not pull.is_fork:
        return pull.head_ref
    ref = facts.checkout.ref if facts.checkout else ""
    if not pull and (current := ref.removeprefix("refs/heads/")) not in ("", facts.default_branch):
        return current
    return f"{request.inputs.branch_prefix}run-{job.run_id}-{datetime.now():%Y%m%d-%H%M}"
