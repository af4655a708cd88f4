"""Builds the MCP servers that handbell serves itself, as far as the plan offers them."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from datetime import datetime

from handbell.checks.tool import CheckTool
from handbell.domain.errors import Problem
from handbell.domain.plan import Plan
from handbell.domain.rules import CHECKS, CI, COMMENT, CUSTOM, FILE_OPS, GITHUB, INLINE, Rule, mcp_name
from handbell.domain.thread import PullRequest
from handbell.domain.tool import Tool
from handbell.events.request import Request
from handbell.git.command import Git
from handbell.git.history import History
from handbell.policy.own_servers import choose_github_tools
from handbell.relay.container import Container
from handbell.run.apply import Applied
from handbell.run.connection import Connection, ci_readers
from handbell.run.gather import Facts
from handbell.runner.services import Services
from handbell.tools.ci import CIReader
from handbell.tools.comment import comment_tools
from handbell.tools.file_ops import FileOps
from handbell.tools.review import FindingChecker, Review


@dataclass(frozen=True)
class OwnServers:
    services: Services
    request: Request
    connection: Connection
    facts: Facts
    plan: Plan
    applied: Applied

    async def start(self, checks: CheckTool, cleanup: AsyncExitStack) -> dict[str, Sequence[Tool]]:
        builders: dict[str, Callable[[], Sequence[Tool]]] = {
            CUSTOM: lambda: self.applied.custom_tools,
            COMMENT: self._comment,
            CHECKS: checks.tools,
            CI: self._ci,
            FILE_OPS: self._file_ops,
        }
        starters: dict[str, Callable[[], Awaitable[list[Tool]]]] = {
            GITHUB: lambda: self._github(cleanup),
            INLINE: self._review,
        }
        servers: dict[str, Sequence[Tool]] = {}
        for server in self.plan.tools.servers:
            if server.config is None:
                tools = await starters[server.name]() if server.name in starters else builders[server.name]()
                servers[server.name] = [tool for tool in tools if server.tools is None or tool.name in server.tools]
        return servers

    @property
    def _pull(self) -> PullRequest | None:
        return self.facts.thread.pull if self.facts.thread else None

    def _comment(self) -> list[Tool]:
        assert self.connection.reply
        return comment_tools(self.connection.reply.show_progress, self.services.ledger)

    async def _github(self, cleanup: AsyncExitStack) -> list[Tool]:
        log, policy = self.services.log, self.plan.tools
        try:
            served = {tool.name: tool for tool in await Container(self.applied.relay, cleanup).tools()}
        except Problem as problem:  # like any other server that does not start, it does not end the run
            log.warning(str(problem))
            return []
        rules = [*policy.rules_that("allow", "inherited")]
        if policy.permission_mode == "bypassPermissions":
            rules.append(Rule(mcp_name(GITHUB)))
        offered, warnings = choose_github_tools(served, rules)
        for warning in warnings:
            log.warning(warning)
        return [replace(served[tool], name=name) for name, tool in offered.items()]

    def _ci(self) -> list[Tool]:
        services, job, upstream, pull = self.services, self.services.job, self.request.event.upstream, self._pull

        def head() -> str:
            """The agent's own push makes the earlier verdicts stale."""
            if not pull:
                return upstream.head_sha if upstream else ""
            pushed = services.ledger.pushed_to(pull.head_ref)
            return pull.head_sha if pushed is None or pull.is_fork else pushed

        assert self.connection.forge
        forges = ci_readers(services, self.request, self.connection.forge)
        return CIReader(forges, head, job.downloads, services.log).tools()

    async def _review(self) -> list[Tool]:
        job, forge, thread, pull = self.services.job, self.connection.forge, self.facts.thread, self._pull
        assert forge and thread and pull
        has_pull = self.facts.revisions and self.facts.revisions.has_pull
        if self.applied.work and has_pull:
            history, cwd = self.applied.work.clone.history, self.request.directory
        else:  # a review through gh needs no checkout, but a finding is still checked against the diff
            cwd = job.scratch / "review"
            cwd.mkdir(parents=True)
            history = History(Git(self.applied.processes, cwd), f"{job.repository_url}.git", is_shallow=True)

        async def diff() -> str:
            if not has_pull:
                await history.git("init", "--quiet")
                await history.fetch(branches=[pull.base_ref], commits=[pull.head_sha], ahead=pull.commit_count)
            return await history.diff(await history.merge_base(pull.base_ref, pull.head_sha), pull.head_sha)

        checker = FindingChecker(thread, diff, pull.head_sha, history.git, cwd)
        review = Review(self.services, self.request, forge, thread, checker)
        await review.count_earlier_findings()
        return review.tools()

    def _file_ops(self) -> list[Tool]:
        clone = self.applied.work.clone if self.applied.work else None
        assert clone and clone.committer
        services, working, git = self.services, self.plan.branch, clone.checkout.git
        found = clone.checkout.ref.removeprefix("refs/heads/")
        fixed = working.name if working else services.job.variable("CLAUDE_BRANCH")
        usual = self._branch_for_api_commits(found)

        async def branch() -> str:
            """In agent mode a prompt may have the agent make a branch of its own."""
            if fixed:
                return fixed
            current = await git("branch", "--show-current")
            return usual if current in ("", found, self.plan.push.default_branch) else current

        cwd, redact = self.request.directory, services.secrets.redact
        return FileOps(clone.committer, git, branch, cwd=cwd, ledger=services.ledger, redact=redact).tools()

    def _branch_for_api_commits(self, checked_out: str) -> str:
        """In agent mode: the branch that the workflow runs on, unless that is the default branch."""
        pull = self._pull
        if pull and pull.is_open and not pull.is_fork:
            return pull.head_ref
        if not pull and checked_out not in ("", self.plan.push.default_branch):
            return checked_out
        return f"{self.request.inputs.branch_prefix}run-{self.services.job.run_id}-{datetime.now():%Y%m%d-%H%M}"
