"""The `github_ci` tools: what CI made of a commit, and why."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

import httpx2

from handbell.domain.errors import Problem
from handbell.forge.errors import Forbidden, NotFound, Unauthorized
from handbell.forge.github.client import GitHub
from handbell.runner.log import Log
from handbell.text.sanitise import sanitise_line
from handbell.tools.custom.function import as_tool
from handbell.tools.spec import Tool, ToolError

LIST_LIMIT = 300  # of runs, checks or jobs; a matrix has at most 256
LOG_BYTES = 5 * 2**20
LOG_SECONDS = 120

T = TypeVar("T")
Record = dict[str, Any]
Status = Literal[
    "completed", "action_required", "cancelled", "failure", "neutral", "skipped", "stale", "success", "timed_out",
    "in_progress", "queued", "requested", "waiting", "pending",
]  # fmt: skip

_FAILED = {"failure", "timed_out", "cancelled", "startup_failure"}


def ci_tools(clients: Sequence[GitHub], head: Callable[[], str], downloads: Path, log: Log) -> list[Tool]:
    """Each read is made with the first of `clients` that is allowed to."""
    ci = _CI(clients, head, downloads, log)
    return [as_tool(ci.get_ci_status), as_tool(ci.get_workflow_run_details), as_tool(ci.download_job_log)]


@dataclass(frozen=True)
class _CI:
    clients: Sequence[GitHub]
    head: Callable[[], str]
    downloads: Path
    log: Log

    async def get_ci_status(self, status: Status | None = None) -> Any:
        """List the head commit's workflow runs and other checks."""
        head_sha = self.head()
        notes: list[str] = []
        commit = f"commits/{head_sha}"
        runs, checks, statuses = await asyncio.gather(
            self._list("actions/runs", "workflow_runs", "actions", head_sha=head_sha),
            _or_note(self._list(f"{commit}/check-runs", "check_runs", "checks"), notes),
            _or_note(self._list(f"{commit}/status", "statuses", "statuses"), notes),
        )
        if LIST_LIMIT in map(len, (runs, checks, statuses)):
            notes.append(f"Only the newest {LIST_LIMIT} of each kind are listed.")
        runs = [_pick(run, "id", "name", "status", "conclusion", "html_url", "created_at") for run in runs]
        others = [_check(check) for check in checks if (check["app"] or {}).get("slug") != "github-actions"]
        others += map(_commit_status, statuses)
        runs, others = _having(status, runs), _having(status, others)
        extras = {name: items for name, items in (("other_checks", others), ("notes", notes)) if items}
        return self.log.redact.data({"summary": _summary(runs + others), "runs": runs, **extras})

    async def get_workflow_run_details(self, run_id: int) -> Any:
        """List a workflow run's jobs and their failed steps."""
        jobs = await self._list(f"actions/runs/{run_id}/jobs", "jobs", "actions")
        return self.log.redact.data({"jobs": [_job(job) for job in jobs]})

    async def download_job_log(self, job_id: int) -> Record:
        """Save a finished job's log to a file, to Grep or Read."""
        link = await self._read(lambda github: github.download_link(f"actions/jobs/{job_id}/logs"), "actions")
        text = await _end_of_log(self.clients[0].http, link)
        content = (await asyncio.to_thread(self.log.redact, text)).encode()
        self.downloads.mkdir(parents=True, exist_ok=True)
        path = self.downloads / f"job-{job_id}.log"
        path.unlink(missing_ok=True)  # so that a link in its place is not written through
        path.write_bytes(content)
        return {"path": str(path), "size_bytes": len(content)}

    async def _list(self, path: str, key: str, permission: str, **params: str) -> list[Record]:
        return await self._read(lambda github: github.pages(path, key=key, limit=LIST_LIMIT, **params), permission)

    async def _read(self, request: Callable[[GitHub], Awaitable[T]], permission: str) -> T:
        refused = f"No token of this run may read that. The workflow's `permissions` need `{permission}: read`."
        cause = refused
        for github in self.clients:
            try:
                return await request(github)
            except (Forbidden, Unauthorized):
                continue
            except NotFound:
                cause = (
                    "GitHub has no such thing: the id is wrong, the job is still running, its log has expired, "
                    f"or the workflow's `permissions` lack `{permission}: read`."
                )
            except Problem as problem:
                raise ToolError(self.log.redact(str(problem))) from problem
        if cause == refused and permission == "actions":  # the other two only add to the list
            self.log.warning("The agent could not read CI results. Add `actions: read` to the job's `permissions`.")
        raise ToolError(cause)


async def _or_note(listing: Awaitable[list[Record]], notes: list[str]) -> list[Record]:
    try:
        return await listing
    except ToolError as error:
        notes.append(f"Checks from outside Actions may be missing. {error}")
        return []


async def _end_of_log(http: httpx2.AsyncClient, link: str) -> str:
    """A failure is at the end of a log, so that is the part to keep."""
    tail, size = bytearray(), 0
    try:
        async with asyncio.timeout(LOG_SECONDS), http.stream("GET", link, follow_redirects=True) as response:
            if not response.is_success:
                raise ToolError(f"The log's download was answered with HTTP {response.status_code}. Try once more.")
            async for chunk in response.aiter_bytes():
                size += len(chunk)
                tail += chunk
                del tail[:-LOG_BYTES]
    except (httpx2.RequestError, TimeoutError) as error:
        raise ToolError(f"The log's download failed ({type(error).__name__}). Try once more.") from error
    if size > len(tail):
        del tail[: tail.find(b"\n") + 1]  # half a line may hold half a secret, which would not be recognised
        tail[:0] = f"[The first {size - len(tail):,} bytes of this log are left out.]\n".encode()
    return tail.decode("utf-8-sig", errors="replace")


def _pick(record: Mapping[str, Any], *names: str) -> Record:
    """A pull request's author chooses the names of its workflows, jobs and steps."""
    return {name: record.get(name) for name in names} | {"name": sanitise_line(record.get("name") or "")}


def _check(check: Record) -> Record:
    title = (check.get("output") or {}).get("title") or ""
    return _pick(check, "name", "status", "conclusion", "html_url") | {"description": sanitise_line(title)}


def _commit_status(status: Record) -> Record:
    """In the terms of a check run."""
    conclusion = {"pending": None, "success": "success"}.get(status["state"], "failure")
    return _check(
        {
            "name": status["context"],
            "status": "completed" if conclusion else "pending",
            "conclusion": conclusion,
            "html_url": status["target_url"],
            "output": {"title": status["description"]},
        }
    )


def _job(job: Record) -> Record:
    failed = [_pick(step, "name", "number") for step in job.get("steps") or () if step["conclusion"] in _FAILED]
    return _pick(job, "id", "name", "conclusion", "html_url") | {"failed_steps": failed}


def _having(status: Status | None, records: list[Record]) -> list[Record]:
    return [record for record in records if status is None or status in (record["status"], record["conclusion"])]


def _summary(records: list[Record]) -> Record:
    conclusions = Counter(record["conclusion"] for record in records if record["status"] == "completed")
    return {
        "total_runs": len(records),
        "failed": sum(conclusions[conclusion] for conclusion in _FAILED),
        "passed": conclusions["success"],
        "pending": len(records) - conclusions.total(),
    }
