"""The `Forge` protocol on GitHub."""

import time
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from handbell.domain.job import Job
from handbell.domain.ledger import Finding, VerdictName
from handbell.domain.thread import Comment, Post, PullRequest, ReviewThread, Thread
from handbell.domain.write import Write
from handbell.forge import pulls
from handbell.forge.errors import Forbidden, NotFound
from handbell.forge.github import classify_mcp, classify_rest, images, reviews, threads
from handbell.forge.github.ci import GitHubCI
from handbell.forge.github.client import GitHub
from handbell.forge.github.endpoints import endpoints
from handbell.forge.github.git_data import GitHubGitData
from handbell.forge.github.watch import Watch
from handbell.forge.protocol import GitData, Grant, GraphQLOperation
from handbell.forge.rest import RestForge
from handbell.forge.reviews import with_dismissals


class GitHubForge(RestForge[GitHub]):
    def __init__(self, client: GitHub) -> None:
        super().__init__(client)
        self.ci = GitHubCI(client)
        self.classifier = classify_rest
        self.endpoints = endpoints(self.job)
        self._watch = Watch(client)

    async def complete_job(self) -> Job:
        return self.job

    async def translate_event(self, payload: object) -> object:
        return payload

    async def run_created_at(self) -> datetime | None:
        try:
            created = (await self.client.get(f"actions/runs/{self.job.run_id}")).get("created_at")
        except (Forbidden, NotFound):
            return None
        return datetime.fromisoformat(created) if created else None

    async def thread(self, number: int, *, is_pull: bool) -> Thread:
        return await with_dismissals(await threads.fetch_thread(self.client, number, is_pull=is_pull), self.can_write)

    async def wait_for_posts(self, thread: Thread) -> None:
        await self._watch.wait(thread)

    async def react(self, post: Post) -> None:
        if post.kind == "review":  # REST has no reactions for those
            await self.client.graphql("react", subjectId=post.node)
        else:
            await self._react_to_comment(Comment(post.id, post.kind, post.url))

    async def pull_request(self, number: int) -> PullRequest:
        return pulls.read_pull(await self.client.get(f"pulls/{number}"))

    async def download_images(
        self, number: int, sources: Sequence[tuple[Post | None, str]], warn: Callable[[str], None]
    ) -> dict[str, Path]:
        return await images.download_images(self.client, number, sources, warn)

    async def open_pull_request(self, *, head: str, base: str, title: str, body: str, draft: bool) -> str:
        already_open = partial(self.client.pages, "pulls", head=f"{self.client.owner}:{head}", state="open")
        pull = await pulls.open_or_update(
            self.client, already_open, head=head, base=base, title=title, body=body, draft=draft
        )
        return str(pull.get("html_url", ""))

    async def fold_comment(self, post: Post) -> None:
        await self.client.graphql("fold_comment", subjectId=post.node)

    async def post_review(
        self, thread: Thread, commit: str, verdict: VerdictName, body: str, findings: Sequence[Finding], *, shown: str
    ) -> str:
        return await reviews.post_review(self.client, thread, commit, verdict, body, findings, shown=shown)

    async def post_finding(self, thread: Thread, commit: str, finding: Finding) -> Comment:
        return await reviews.post_finding(self.client, thread, commit, finding)

    async def resolve_thread(self, opened: ReviewThread) -> None:
        await self.client.graphql("resolve_thread", threadId=opened.id)

    async def ref_tip(self, ref: str) -> str | None:
        return await GitHubGitData(self.client).ref_tip(ref)

    async def is_ancestor(self, ancestor: str, commit: str) -> bool:
        comparison = await self.client.find(f"compare/{ancestor}...{commit}", per_page=1)
        return comparison is not None and comparison["status"] in ("ahead", "identical")

    async def was_merged(self, branch: str) -> bool:
        try:
            closed = await self.client.pages("pulls", head=f"{self.client.owner}:{branch}", state="closed")
        except Forbidden:  # a workflow for issues need not grant `pull-requests: read`
            return False
        return any(pull["merged_at"] for pull in closed)

    @property
    def git_data(self) -> GitData:
        return GitHubGitData(self.client)

    async def mint_token(self, permissions: Mapping[str, str]) -> Grant:
        installation = await self.client.get("installation")
        path = f"/app/installations/{installation['id']}/access_tokens"
        body = {"repositories": [self.client.name], "permissions": permissions}
        granted = await self.client.write("POST", path, body, repeatable=True)
        expires = datetime.fromisoformat(granted["expires_at"]).timestamp()
        return Grant(granted["token"], expires - self.client.time_at(time.monotonic()))

    async def revoke_token(self) -> None:
        await self.client.write("DELETE", "/installation/token")

    def read_graphql(self, request: Any, clean: Callable[[str], str]) -> GraphQLOperation:
        from handbell.forge.github.classify_graphql import read_operation  # GraphQL's parser is slow to load

        return read_operation(request, clean)

    def classify_tool(self, tool: str, arguments: Any) -> Write | None:
        return classify_mcp.classify(tool, arguments)

    async def locate_node(self, node: str) -> tuple[str, str] | None:
        match (await self.client.graphql("ref_of_node", id=node))["node"]:
            case {"nameWithOwner": repository}:
                return repository, ""
            case {"repository": {"nameWithOwner": repository}, "prefix": prefix, "name": name}:
                return repository, prefix + name
            case {"headRepository": {"nameWithOwner": repository}, "headRefName": name}:
                return repository, f"refs/heads/{name}"
        return None
