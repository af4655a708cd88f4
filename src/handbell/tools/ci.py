"""The `github_ci` tools: a commit's CI results, failed steps and logs."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

from handbell.domain.checks import FAILED, Check
from handbell.domain.errors import Problem
from handbell.domain.tool import Tool, ToolError
from handbell.forge.ci_logs import LIST_LIMIT, end_of_log
from handbell.forge.errors import Forbidden, NotFound, Unauthorized
from handbell.forge.protocol import CI, Forge
from handbell.runner.log import Log
from handbell.secrets.matcher import redact_data
from handbell.text.sanitise import sanitise_line
from handbell.tools.custom.function import as_tool

HELD = "action_required"

T = TypeVar("T")
Record = dict[str, Any]
Status = Literal[
    "completed", "action_required", "cancelled", "failure", "neutral", "skipped", "stale", "success", "timed_out",
    "in_progress", "queued", "requested", "waiting", "pending",
]  # fmt: skip


@dataclass(frozen=True)
class CIReader:
    forges: Sequence[Forge]  # each read is made with the first that is allowed to
    head: Callable[[], str]
    downloads: Path
    log: Log

    def tools(self) -> list[Tool]:
        return [as_tool(self.get_ci_status), as_tool(self.get_workflow_run_details), as_tool(self.download_job_log)]

    async def get_ci_status(self, status: Status | None = None) -> Any:
        """List the head commit's workflow runs and other checks."""
        head_sha = self.head()
        notes: list[str] = []
        runs, checks, statuses = await asyncio.gather(
            self._read(lambda ci: ci.runs(head_sha, LIST_LIMIT), "actions"),
            _or_note(self._read(lambda ci: ci.checks(head_sha, LIST_LIMIT), "checks"), notes),
            _or_note(self._read(lambda ci: ci.statuses(head_sha, LIST_LIMIT), "statuses"), notes),
        )
        if LIST_LIMIT in map(len, (runs, checks, statuses)):
            notes.append(f"Only the newest {LIST_LIMIT} of each kind are listed.")
        if any(HELD in (run.status, run.conclusion) for run in runs):
            notes.append(f"Runs that are `{HELD}` wait for a maintainer's approval. They have tested nothing yet.")
        runs, others = (
            [check for check in listed if status is None or status in (check.status, check.conclusion)]
            for listed in (runs, checks + statuses)
        )
        report = {
            "summary": _summary(runs + others),
            "runs": [{"id": run.id, **_outcome(run), "created_at": run.created_at} for run in runs],
        }
        other_checks = [_outcome(check) | {"description": sanitise_line(check.description)} for check in others]
        extras = {name: items for name, items in (("other_checks", other_checks), ("notes", notes)) if items}
        return redact_data(report | extras, self.log.redact)

    async def get_workflow_run_details(self, run_id: int) -> Any:
        """List a workflow run's jobs and their failed steps."""
        jobs = await self._read(lambda ci: ci.jobs(run_id, LIST_LIMIT), "actions")
        return redact_data({"jobs": [_job(job) for job in jobs]}, self.log.redact)

    async def download_job_log(self, job_id: int) -> Record:
        """Save a finished job's log to a file, to Grep or Read."""
        text = await self._read(lambda ci: end_of_log(ci.log(job_id)), "actions")
        content = (await asyncio.to_thread(self.log.redact, text)).encode()
        self.downloads.mkdir(parents=True, exist_ok=True)
        path = self.downloads / f"job-{job_id}.log"
        path.unlink(missing_ok=True)  # so that a link in its place is not written through
        path.write_bytes(content)
        return {"path": str(path), "size_bytes": len(content)}

    async def _read(self, request: Callable[[CI], Awaitable[T]], permission: str) -> T:
        platform = self.forges[0].job.platform
        remedy = platform.remedy(f"{permission}: read")
        cause = refused = f"No token of this run may read that. {remedy}"
        for forge in self.forges:
            try:
                return await request(forge.ci)
            except (Forbidden, Unauthorized):
                continue
            except NotFound:
                cause = (
                    f"{platform.name} has no such thing: the id is wrong, the job is still running, or its log has "
                    f"expired. If not, the token may not see it. {remedy}"
                )
        if cause == refused and permission == "actions":  # the other two only add to the list
            self.log.warning(f"The agent could not read CI results. {remedy}")
        raise ToolError(cause)


async def _or_note(listing: Awaitable[list[Check]], notes: list[str]) -> list[Check]:
    try:
        return await listing
    except (ToolError, Problem) as error:
        notes.append(f"Checks from outside Actions may be missing. {error}")
        return []


def _outcome(check: Check) -> Record:
    name = sanitise_line(check.name)
    return {"name": name, "status": check.status, "conclusion": check.conclusion, "html_url": check.url}


def _job(job: Check) -> Record:
    failed = [{"name": sanitise_line(s.name), "number": s.number} for s in job.steps if s.conclusion in FAILED]
    named = {"id": job.id, "name": sanitise_line(job.name)}
    return named | {"conclusion": job.conclusion, "html_url": job.url, "failed_steps": failed}


def _summary(checks: list[Check]) -> Record:
    conclusions = Counter(check.conclusion for check in checks if check.status == "completed")
    del conclusions[HELD]
    return {
        "total_runs": len(checks),
        "failed": sum(conclusions[conclusion] for conclusion in FAILED),
        "passed": conclusions["success"],
        "pending": len(checks) - conclusions.total(),
    }
