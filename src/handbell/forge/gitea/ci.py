"""Workflow runs and commit statuses. Gitea has no check runs."""

import re
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from itertools import count, islice, takewhile
from typing import Any

from handbell.domain.checks import Check
from handbell.forge.errors import Forbidden, NotFound
from handbell.forge.gitea.client import Gitea
from handbell.forge.shapes import read_check, read_status

SEARCH_LIMIT = 100  # requests to find one run

Node = Mapping[str, Any]


@dataclass(frozen=True)
class GiteaCI:
    gitea: Gitea

    async def runs(self, commit: str, limit: int) -> list[Check]:
        try:
            listed = await self.gitea.pages("actions/runs", key="workflow_runs", limit=limit, head_sha=commit)
        except (Forbidden, NotFound):  # only the repository's owner may list them, but each job leaves a status
            statuses = [(self._run_number(status), status) for status in await self._statuses(commit, limit)]
            found = {page: await self._find_run(page) for page in {page for page, _ in statuses if page}}
            unfound = [read_status(status) for page, status in statuses if page and not found[page]]
            return [*(_run(run) for run in found.values() if run), *unfound]
        return list(map(_run, listed))

    async def checks(self, commit: str, limit: int) -> list[Check]:
        return []

    async def statuses(self, commit: str, limit: int) -> list[Check]:
        return [read_status(status) for status in await self._statuses(commit, limit) if not self._run_number(status)]

    async def jobs(self, run: int, limit: int) -> list[Check]:
        await self.gitea.get(f"actions/runs/{run}")  # one that does not exist would have an empty list
        return list(map(read_check, await self.gitea.pages(f"actions/runs/{run}/jobs", key="jobs", limit=limit)))

    async def log(self, job: int) -> AsyncIterator[bytes]:
        await self.gitea.get(f"actions/jobs/{job}")  # the log of one that does not exist would be a server error
        own = self.gitea.job
        async for chunk in self.gitea.download(f"{own.api_url}/repos/{own.repository}/actions/jobs/{job}/logs"):
            yield chunk

    async def _statuses(self, commit: str, limit: int) -> list[Node]:
        # The combined status would have only one page of them. This list is newest first, with superseded ones.
        listed = await self.gitea.pages(f"commits/{commit}/statuses", sort="leastindex")
        return list({node["context"]: node | {"state": node["status"]} for node in reversed(listed)}.values())[:limit]

    def _run_number(self, status: Node) -> int:
        """The number in the address of the run's page, or 0 for another service's status."""
        pattern = rf"/{re.escape(self.gitea.job.repository)}/actions/runs/(\d+)/jobs/\d+$"
        found = re.search(pattern, status["target_url"] or "", re.IGNORECASE)
        return int(found[1]) if found else 0

    async def _find_run(self, page: int) -> Node | None:
        """A page has the run's number in this repository, but the API wants its id on the whole server.

        Both only grow, so the ids of two runs differ by at least as much as their numbers. The search starts there.
        """
        job = self.gitea.job
        distance = page - int(job.run_page or job.run_id)
        ids = takewhile(lambda run: run > 0, count(int(job.run_id) + distance, 1 if distance > 0 else -1))
        for candidate in islice(ids, SEARCH_LIMIT):
            run: Node | None = await self.gitea.find(f"actions/runs/{candidate}")  # None for another repository's
            if run and run["html_url"].endswith(f"/{page}"):
                return run
        return None


def _run(run: Node) -> Check:
    return read_check({**run, "name": run["path"].partition("@")[0], "created_at": run["started_at"]})
