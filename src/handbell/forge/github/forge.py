"""The `Forge` protocol on GitHub."""

import base64
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote

from handbell.domain.errors import Problem
from handbell.domain.job import Job
from handbell.domain.ledger import Finding, VerdictName
from handbell.domain.thread import Comment, Post, PullRequest, ReviewThread, Thread
from handbell.domain.write import Write
from handbell.forge.errors import Forbidden, NotFound, Unavailable
from handbell.forge.github import classify_mcp, classify_rest, images, threads
from handbell.forge.github.ci import GitHubCI
from handbell.forge.github.client import GitHub
from handbell.forge.github.watch import Watch
from handbell.forge.protocol import Grant, GraphQLOperation, Service, TreeEntry
from handbell.forge.rest import RestForge
from handbell.forge.reviews import marked_body, with_dismissals
from handbell.forge.shapes import from_rest, is_same, read_pull

_TYPES = {"160000": "commit"}  # by mode; any other is a blob's
_NEEDS_WORKFLOWS = (
    "A change to a workflow file needs an app's token with `workflows: write` in `additional_permissions`, "
    "or a personal token with the `workflow` scope."
)
_CONTENT = ("raw", "media", "objects", "release-assets")
_REGISTRIES = ("npm", "maven", "nuget", "rubygems", "docker")


class GitHubForge(RestForge[GitHub]):
    def __init__(self, client: GitHub) -> None:
        super().__init__(client)
        self.ci = GitHubCI(client)
        self.classifier = classify_rest
        self.endpoints = _endpoints(self.job)
        self._watch = Watch(client)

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
        return read_pull(await self.client.get(f"pulls/{number}"))

    async def download_images(
        self, number: int, sources: Sequence[tuple[Post | None, str]], warn: Callable[[str], None]
    ) -> dict[str, Path]:
        return await images.download_images(self.client, number, sources, warn)

    async def open_pull_request(self, *, head: str, base: str, title: str, body: str, draft: bool) -> str:
        return str((await self._open_or_update(head, base, title, body, draft)).get("html_url", ""))

    async def _pulls_from(self, branch: str, state: str) -> list[Any]:
        return await self.client.pages("pulls", head=f"{self.client.owner}:{branch}", state=state)

    async def fold_comment(self, post: Post) -> None:
        await self.client.graphql("fold_comment", subjectId=post.node)

    async def post_review(
        self, thread: Thread, commit: str, verdict: VerdictName, body: str, findings: Sequence[Finding], *, shown: str
    ) -> str:
        newest_before = max((review.id for review in thread.reviews), default=0)

        async def find_existing() -> Any:
            reviews = await self._own(thread, "reviews")
            return next((review for review in reviews if review["id"] > newest_before and review["body"] == body), None)

        path, comments = f"pulls/{thread.number}/reviews", [_comment(each, self.job.identity) for each in findings]
        request = {"commit_id": commit, "event": verdict.upper(), "body": body, "comments": comments}
        try:
            review = await self.client.write("POST", path, request, find_existing=find_existing, shown=shown)
        except Unavailable:
            if not (review := await find_existing()):  # a large one is often made although the request times out
                raise
        return str(review.get("html_url", ""))

    async def post_finding(self, thread: Thread, commit: str, finding: Finding) -> Comment:
        request = {"commit_id": commit, **_comment(finding, self.job.identity)}

        async def find_existing() -> Any:
            own = await self._own(thread, "comments")
            return next((c for c in own if (c["body"], c["original_line"]) == (request["body"], finding.line)), None)

        path, shown = f"pulls/{thread.number}/comments", f"{finding.place}\n\n{finding.body}"
        posted = await self.client.write("POST", path, request, find_existing=find_existing, shown=shown)
        return Comment(posted.get("id", 0), "inline", posted.get("html_url", ""))

    async def _own(self, thread: Thread, collection: str) -> list[Any]:
        posts = await self.client.pages(f"pulls/{thread.number}/{collection}")
        return [post for post in posts if is_same(from_rest(post["user"]), thread.viewer)]

    async def resolve_thread(self, opened: ReviewThread) -> None:
        await self.client.graphql("resolve_thread", threadId=opened.id)

    async def ref_tip(self, ref: str) -> str | None:
        found = await self.client.find(f"git/ref/{quote(ref.removeprefix('refs/'))}")
        return found["object"]["sha"] if found else None

    async def is_ancestor(self, ancestor: str, commit: str) -> bool:
        comparison = await self.client.find(f"compare/{ancestor}...{commit}", per_page=1)
        return comparison is not None and comparison["status"] in ("ahead", "identical")

    async def was_merged(self, branch: str) -> bool:
        try:
            closed = await self._pulls_from(branch, "closed")
        except Forbidden:  # a workflow for issues need not grant `pull-requests: read`
            return False
        return any(pull["merged_at"] for pull in closed)

    async def has_commit(self, sha: str) -> bool:
        return await self.client.find(f"git/commits/{sha}") is not None

    async def upload_blob(self, content: bytes) -> None:
        await self._create("blobs", {"content": base64.b64encode(content).decode(), "encoding": "base64"})

    async def create_commit(
        self, parent: str, base_tree: str, entries: Sequence[TreeEntry], message: str
    ) -> tuple[str, bool]:
        """GitHub signs a commit that names no author or committer."""
        # Deletions first, so that a file can take the place of a folder.
        ordered = sorted(entries, key=lambda entry: entry.sha is not None)
        listed = [asdict(entry) | {"type": _TYPES.get(entry.mode, "blob")} for entry in ordered]
        try:
            tree = await self._create("trees", {"base_tree": base_tree, "tree": listed})
        except (Forbidden, NotFound) as error:  # GitHub's answer does not say that this is why
            if any(entry.path.startswith(".github/workflows/") for entry in entries):
                raise Problem(error.cause, _NEEDS_WORKFLOWS) from error
            raise
        created = await self._create("commits", {"message": message, "tree": tree["sha"], "parents": [parent]})
        return created["sha"], created["verification"]["verified"]

    async def move_branch(self, branch: str, tip: str | None, sha: str) -> None:
        async def find_existing() -> str | None:
            return sha if await self.ref_tip(f"refs/heads/{branch}") == sha else None

        if not tip:
            await self.client.write(
                "POST", "git/refs", {"ref": f"refs/heads/{branch}", "sha": sha}, find_existing=find_existing
            )
        elif tip != sha:
            await self.client.write("PATCH", f"git/refs/heads/{quote(branch)}", {"sha": sha, "force": False})

    async def _create(self, kind: str, body: dict[str, Any]) -> Any:
        return await self.client.write("POST", f"git/{kind}", body, repeatable=True)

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


def _comment(finding: Finding, job: str) -> dict[str, Any]:
    comment = {"path": finding.path, "line": finding.line, "side": finding.side, "body": marked_body(finding, job)}
    return comment | ({"start_line": finding.start_line, "start_side": finding.side} if finding.start_line else {})


def _endpoints(job: Job) -> dict[str, Service]:
    """GitHub's services have hosts of their own in the cloud, and mostly lie under paths on Enterprise Server."""

    def below(name: str) -> str:
        return job.server_url.replace("://", f"://{name}.", 1)

    found: dict[str, Service] = {job.server_url: "site", job.api_url: "api", job.graphql_url: "graphql"}
    if job.host == "github.com":
        return found | {
            below("uploads"): "uploads",
            below("codeload"): "content",
            **dict.fromkeys((f"https://{name}.githubusercontent.com" for name in _CONTENT), "content"),
            "https://api.githubcopilot.com/mcp": "mcp",
            "https://ghcr.io": "packages",
            **dict.fromkeys((below(f"{name}.pkg") for name in _REGISTRIES), "packages"),
        }
    if job.api_url == below("api"):  # with data residency
        found |= {f"{below('copilot-api')}/mcp": "mcp"}
    else:
        found |= {f"{job.server_url}/api/uploads": "uploads", f"{job.server_url}/_registry": "packages"}
        found |= {f"{job.server_url}/raw": "content", f"{job.server_url}/codeload": "content"}
    if ":" in job.host:  # no server with a port in its address has subdomains
        return found
    return found | {
        below("uploads"): "uploads",
        **dict.fromkeys(map(below, ("raw", "codeload", "media")), "content"),
        **dict.fromkeys(map(below, (*_REGISTRIES, "containers")), "packages"),
    }
