"""The `Forge` protocol on GitHub."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from handbell.domain.job import Job
from handbell.domain.ledger import Finding, VerdictName
from handbell.domain.thread import Account, Comment, Post, PullRequest, ReviewThread, Thread
from handbell.forge.github import accounts, comments, images, pulls, refs, reviews, threads
from handbell.forge.github.apps import GitHubApps
from handbell.forge.github.ci import GitHubCI
from handbell.forge.github.client import GitHub
from handbell.forge.github.endpoints import endpoints
from handbell.forge.github.git_data import GitHubGitData
from handbell.forge.protocol import CI, Apps, Classifier, Forge, GitData, Service


class GitHubForge(Forge):
    def __init__(self, client: GitHub) -> None:
        self.client = client

    @property
    def job(self) -> Job:
        return self.client.job

    @property
    def is_dry_run(self) -> bool:
        return self.client.is_dry_run

    def of_repository(self, repository: str) -> Forge:
        return GitHubForge(self.client.of_repository(repository))

    async def viewer(self) -> Account:
        return await accounts.viewer(self.client)

    async def find_account(self, login: str) -> Account | None:
        return await accounts.find_account(self.client, login)

    async def can_write(self, login: str) -> bool | None:
        return await accounts.can_write(self.client, login)

    async def thread(self, number: int, *, is_pull: bool) -> Thread:
        return await threads.fetch_thread(self.client, number, is_pull=is_pull)

    async def pull_request(self, number: int) -> PullRequest:
        return await pulls.pull_request(self.client, number)

    async def download_images(
        self, number: int, sources: Sequence[tuple[Post | None, str]], warn: Callable[[str], None]
    ) -> dict[str, Path]:
        return await images.download_images(self.client, self.client.http, self.job, number, sources, warn)

    async def open_pull_request(self, *, head: str, base: str, title: str, body: str, draft: bool) -> str:
        return await pulls.open_or_update(self.client, head=head, base=base, title=title, body=body, draft=draft)

    async def post_comment(self, number: int, body: str, *, reply_to: int | None = None) -> Comment:
        return await comments.post(self.client, number, body, reply_to=reply_to)

    async def edit_comment(self, comment: Comment, body: str) -> Comment:
        return await comments.edit(self.client, comment, body)

    async def delete_comment(self, comment: Comment) -> None:
        await comments.delete(self.client, comment)

    async def post_review(
        self, thread: Thread, commit: str, verdict: VerdictName, body: str, findings: Sequence[Finding], *, shown: str
    ) -> str:
        return await reviews.post_review(self.client, thread, commit, verdict, body, findings, shown=shown)

    async def post_finding(self, thread: Thread, commit: str, finding: Finding) -> Comment:
        return await reviews.post_finding(self.client, thread, commit, finding)

    async def resolve_thread(self, opened: ReviewThread) -> None:
        await reviews.resolve(self.client, opened)

    async def default_branch(self) -> str:
        return await refs.default_branch(self.client)

    async def branch_tip(self, branch: str) -> str | None:
        return await refs.branch_tip(self.client, branch)

    async def ref_tip(self, ref: str) -> str | None:
        return await refs.ref_tip(self.client, ref)

    async def is_ancestor(self, ancestor: str, commit: str) -> bool:
        return await refs.is_ancestor(self.client, ancestor, commit)

    async def was_merged(self, branch: str) -> bool:
        return await refs.was_merged(self.client, branch)

    @property
    def ci(self) -> CI:
        return GitHubCI(self.client)

    @property
    def git_data(self) -> GitData:
        return GitHubGitData(self.client)

    @property
    def apps(self) -> Apps:
        return GitHubApps(self.client)

    @property
    def classifier(self) -> Classifier:
        from handbell.forge.github import classify_rest  # the first comment does without it

        return classify_rest

    @property
    def endpoints(self) -> Mapping[str, Service]:
        return endpoints(self.job)

    async def locate_node(self, node: str) -> tuple[str, str] | None:
        return await refs.locate_node(self.client, node)
