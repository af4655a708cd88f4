"""The `Forge` protocol on Gitea."""

import asyncio
import json
import re
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote

from handbell.domain.errors import Problem
from handbell.domain.job import Job
from handbell.domain.ledger import Finding, VerdictName
from handbell.domain.thread import Comment, Post, PullRequest, Thread
from handbell.forge import images
from handbell.forge.errors import Forbidden, ForgeError, NotFound
from handbell.forge.gitea import classify, events, reviews, threads
from handbell.forge.gitea.ci import GiteaCI
from handbell.forge.gitea.client import Gitea
from handbell.forge.gitea.events import proven_access
from handbell.forge.rest import RestForge
from handbell.forge.reviews import with_dismissals
from handbell.forge.shapes import read_pull

POLL_SECONDS = 8  # Gitea has no conditional requests, and no rate limit
SEARCH_LIMIT = 500  # of the most recently changed pull requests
DRAFT_PREFIX = "WIP: "  # Gitea tells a draft by its title
_BARE_COMMITS: dict[str, Any] = {"stat": False, "files": False, "verification": False}


class GiteaForge(RestForge[Gitea]):
    def __init__(self, client: Gitea) -> None:
        super().__init__(client)
        self.ci = GiteaCI(client)
        self.classifier = classify
        server = self.job.server_url
        self.endpoints = {
            server: "site",
            self.job.api_url: "api",
            f"{server}/api/graphql": "graphql",  # gh asks here, and the relay tells it that there is no such API
            f"{server}/api/packages": "packages",
            f"{server}/v2": "packages",
        }

    async def complete_job(self) -> Job:
        """A run's page goes by its number up to Gitea 1.25 and on Forgejo, and by its id after that."""
        job = self.job
        with suppress(ForgeError):
            page = (await self.client.get(f"actions/runs/{job.run_id}")).get("html_url", "")
            if found := re.fullmatch(r"(.+)/[^/]+/[^/]+/actions/runs/(\d+)", page):
                return replace(job, public_url=found[1], run_page=found[2])
        return replace(job, run_page=job.variable("GITHUB_RUN_NUMBER"))

    async def translate_event(self, payload: object) -> object:
        return await events.translate(self.client, payload) if isinstance(payload, dict) else payload

    async def run_created_at(self) -> datetime | None:
        """Gitea records only when a run started, but its jobs were created together with it."""
        try:
            jobs = await self.ci.jobs(int(self.job.run_id), 1)
        except (Forbidden, NotFound):
            return None
        return next((datetime.fromisoformat(job.created_at) for job in jobs if job.created_at), None)

    async def can_write(self, login: str) -> bool | None:
        payload = json.loads(self.job.event_path.read_bytes())
        proven = proven_access(self.job.repository, self.job.event_name, payload).get(login.lower())
        # Gitea answers `read` even for someone who may push through a team's per-unit rights, so a no proves nothing.
        return proven if proven is not None else await super().can_write(login) or None

    async def thread(self, number: int, *, is_pull: bool) -> Thread:
        return await with_dismissals(await threads.fetch_thread(self.client, number, is_pull=is_pull), self.can_write)

    async def wait_for_posts(self, thread: Thread) -> None:
        known = {post.id for post in thread.comments}
        since = max((post.created_at.isoformat() for post in thread.comments), default=None)
        on_lines = thread.unfetched + sum(len(each.posts) for each in thread.review_threads)
        while True:
            await asyncio.sleep(POLL_SECONDS)
            recent = await self.client.get(f"issues/{thread.number}/comments", since=since)
            listed = await self.client.pages(f"pulls/{thread.number}/reviews") if thread.pull else []
            counts = [review["comments_count"] for review in listed if threads.is_submitted(review)]
            if {each["id"] for each in recent} - known or (len(counts), sum(counts)) != (len(thread.reviews), on_lines):
                return

    async def react(self, post: Post) -> None:
        """Every kind of post is stored as a comment, whose id is in its address."""
        await self._react_to_comment(Comment(int(post.key.rpartition("-")[2]), "comment", post.url))

    async def pull_request(self, number: int) -> PullRequest:
        return read_pull(threads.translated(await self.client.get(f"pulls/{number}")))

    async def download_images(
        self, number: int, sources: Sequence[tuple[Post | None, str]], warn: Callable[[str], None]
    ) -> dict[str, Path]:
        job = self.job

        async def fetch(attachment: images.Attachment) -> AsyncIterator[bytes]:
            try:
                async for chunk in self.client.download(f"{job.server_url}/attachments/{attachment.uuid}"):
                    yield chunk
            except NotFound as error:
                remedy = "In a private repository, only a personal token in `github_token` can."
                raise Problem("It is gone, or the token cannot see it.", remedy) from error

        address = rf"(?:{re.escape(job.public_url or job.server_url)})?/?(?:[\w.-]+/){{0,3}}attachments/"
        return await images.download(images.find_attachments(address, sources), fetch, job.downloads, warn)

    async def open_pull_request(self, *, head: str, base: str, title: str, body: str, draft: bool) -> str:
        name, title = self.job.platform.name, DRAFT_PREFIX + title if draft else title
        try:
            pull = await self._open_or_update(head, base, title, body, draft)
        except (Forbidden, NotFound) as error:
            if not error.status or not (await self.viewer()).is_bot:
                raise
            remedy = f"On {name} the job's token cannot open a pull request: set `github_token` to a personal token."
            raise Forbidden(error.cause, remedy) from error
        if draft and pull.get("title") == title and not pull["draft"]:
            raise ForgeError(
                f"{pull['html_url']} is open, but {name} does not take it for a draft.",
                f"Have `{DRAFT_PREFIX.strip()}` added to the server's `WORK_IN_PROGRESS_PREFIXES`.",
            )
        return str(pull.get("html_url", ""))

    async def _pulls_from(self, branch: str, state: str) -> list[Any]:
        """Gitea cannot filter the list by branch."""
        listed = await self.client.pages("pulls", limit=SEARCH_LIMIT, state=state, sort="recentupdate")
        pulls = map(threads.translated, filter(None, listed))
        return [pull for pull in pulls if pull["head"]["ref"] == branch and threads.has_branch_here(pull)]

    async def post_comment(self, number: int, body: str, *, reply_to: int | None = None) -> Comment:
        if reply_to:
            return await reviews.post_reply(self.client, number, reply_to, body)
        return await super().post_comment(number, body)

    async def post_review(
        self, thread: Thread, commit: str, verdict: VerdictName, body: str, findings: Sequence[Finding], *, shown: str
    ) -> str:
        return await reviews.post_review(self.client, thread.number, commit, verdict, body, findings, shown=shown)

    async def post_finding(self, thread: Thread, commit: str, finding: Finding) -> Comment:
        return await reviews.post_finding(self.client, thread.number, commit, finding)

    async def ref_tip(self, ref: str) -> str | None:
        found = await self.client.find(f"git/{quote(ref)}") or []  # every ref whose name starts with this one
        listed = found if isinstance(found, list) else [found]
        return next((each["object"]["sha"] for each in listed if each["ref"] == ref), None)

    async def is_ancestor(self, ancestor: str, commit: str) -> bool:
        try:
            await self.client.get(f"git/commits/{commit}", **_BARE_COMMITS)  # an unknown one would be a server error
            missing = await self.client.get("commits", sha=ancestor, limit=1, **{"not": commit, **_BARE_COMMITS})
        except NotFound:
            return False
        return not missing

    async def was_merged(self, branch: str) -> bool:
        return any(pull["merged"] for pull in await self._pulls_from(branch, "closed"))
