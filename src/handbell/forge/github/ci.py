"""Workflow runs, check runs and commit statuses."""

from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from typing import Any

from handbell.domain.checks import Check, Step
from handbell.forge.errors import Unavailable
from handbell.forge.github.client import GitHub


@dataclass(frozen=True)
class GitHubCI:
    github: GitHub

    async def runs(self, commit: str, limit: int) -> list[Check]:
        runs = await self.github.pages("actions/runs", key="workflow_runs", limit=limit, head_sha=commit)
        return list(map(_check, runs))

    async def checks(self, commit: str, limit: int) -> list[Check]:
        checks = await self.github.pages(f"commits/{commit}/check-runs", key="check_runs", limit=limit)
        return [_check(check) for check in checks if (check["app"] or {}).get("slug") != "github-actions"]

    async def statuses(self, commit: str, limit: int) -> list[Check]:
        return list(map(_status, await self.github.pages(f"commits/{commit}/status", key="statuses", limit=limit)))

    async def jobs(self, run: int, limit: int) -> list[Check]:
        return list(map(_check, await self.github.pages(f"actions/runs/{run}/jobs", key="jobs", limit=limit)))

    async def log(self, job: int) -> AsyncIterator[bytes]:
        link = await self.github.download_link(f"actions/jobs/{job}/logs")
        async with self.github.http.stream("GET", link, follow_redirects=True) as response:
            if not response.is_success:
                raise Unavailable(f"The log's download was answered with HTTP {response.status_code}. Try once more.")
            async for chunk in response.aiter_bytes():
                yield chunk


def _check(node: Mapping[str, Any]) -> Check:
    steps = node.get("steps") or ()
    return Check(
        id=node.get("id"),
        name=node.get("name") or "",
        status=node["status"],
        conclusion=node.get("conclusion"),
        url=node.get("html_url"),
        created_at=node.get("created_at"),
        description=(node.get("output") or {}).get("title") or "",
        steps=tuple(Step(name=step["name"], number=step["number"], conclusion=step["conclusion"]) for step in steps),
    )


def _status(node: Mapping[str, Any]) -> Check:
    conclusion = {"pending": None, "success": "success"}.get(node["state"], "failure")
    return Check(
        name=node["context"],
        status="completed" if conclusion else "pending",
        conclusion=conclusion,
        url=node["target_url"],
        description=node["description"] or "",
    )
