"""Workflow runs, check runs and commit statuses."""

from collections.abc import AsyncIterator
from dataclasses import dataclass

from handbell.domain.checks import Check
from handbell.forge.errors import Unavailable
from handbell.forge.github.client import GitHub
from handbell.forge.shapes import read_check, read_status


@dataclass(frozen=True)
class GitHubCI:
    github: GitHub

    async def runs(self, commit: str, limit: int) -> list[Check]:
        runs = await self.github.pages("actions/runs", key="workflow_runs", limit=limit, head_sha=commit)
        return list(map(read_check, runs))

    async def checks(self, commit: str, limit: int) -> list[Check]:
        checks = await self.github.pages(f"commits/{commit}/check-runs", key="check_runs", limit=limit)
        return [read_check(check) for check in checks if (check["app"] or {}).get("slug") != "github-actions"]

    async def statuses(self, commit: str, limit: int) -> list[Check]:
        return list(map(read_status, await self.github.pages(f"commits/{commit}/status", key="statuses", limit=limit)))

    async def jobs(self, run: int, limit: int) -> list[Check]:
        return list(map(read_check, await self.github.pages(f"actions/runs/{run}/jobs", key="jobs", limit=limit)))

    async def log(self, job: int) -> AsyncIterator[bytes]:
        link = await self.github.download_link(f"actions/jobs/{job}/logs")
        async with self.github.http.stream("GET", link, follow_redirects=True) as response:
            if not response.is_success:
                raise Unavailable(f"The log's download was answered with HTTP {response.status_code}. Try once more.")
            async for chunk in response.aiter_bytes():
                yield chunk
