"""Workflow runs, their jobs and logs, and what other services say of a commit."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from starlette.responses import PlainTextResponse, RedirectResponse, Response

from handbell.rehearsal import events, shapes
from handbell.rehearsal.call import ApiCall, Routes
from handbell.rehearsal.records import ApiError, Json, User
from handbell.rehearsal.rest.git_data import require_signature

route = Routes()


@dataclass(kw_only=True)
class WorkflowJob:
    name: str
    conclusion: str | None = "success"  # None while it runs
    log: str = ""
    steps: Mapping[str, str] = field(default_factory=dict)  # name → conclusion
    id: int = 0


@dataclass(kw_only=True)
class WorkflowRun:
    id: int
    name: str
    head_sha: str
    actor: User
    jobs: list[WorkflowJob]
    created_at: datetime
    event: str = "push"

    @property
    def conclusion(self) -> str | None:
        conclusions = {job.conclusion for job in self.jobs}
        return next(
            (worst for worst in (None, "action_required", "failure", "cancelled") if worst in conclusions), "success"
        )


@dataclass(kw_only=True)
class Check:
    """The verdict of a service other than Actions: a check run, or with `is_status` a commit status."""

    name: str
    head_sha: str
    conclusion: str | None
    summary: str = ""
    is_status: bool = False


def completed(repo, run: WorkflowRun) -> events.Delivery:
    """The `workflow_run` event."""
    return events.event(repo, "workflow_run", by=run.actor.login, action="completed", workflow_run=_run_json(repo, run))


def _progress(conclusion: str | None) -> Json:
    return {"status": "completed" if conclusion else "in_progress", "conclusion": conclusion}


def _run_json(repo, record: WorkflowRun) -> Json:
    return _progress(record.conclusion) | {
        "id": record.id,
        "name": record.name,
        "event": record.event,
        "run_attempt": 1,
        "head_sha": record.head_sha,
        "head_repository": shapes.repository(repo),
        "actor": shapes.user(record.actor),
        "triggering_actor": shapes.user(record.actor),
        "html_url": f"{repo.html_url}/actions/runs/{record.id}",
        "created_at": shapes.stamp(record.created_at),
    }


def _job_json(repo, parent: WorkflowRun, record: WorkflowJob) -> Json:
    steps = enumerate(record.steps.items(), 1)
    return _progress(record.conclusion) | {
        "id": record.id,
        "run_id": parent.id,
        "name": record.name,
        "head_sha": parent.head_sha,
        "html_url": f"{repo.html_url}/actions/runs/{parent.id}/job/{record.id}",
        "steps": [_progress(conclusion) | {"name": name, "number": number} for number, (name, conclusion) in steps],
    }


def _run(call: ApiCall, number: str) -> WorkflowRun:
    for run in call.repo.runs:
        if run.id == int(number):
            return run
    raise ApiError(404, "Not Found")


def _job(call: ApiCall, number: str) -> tuple[WorkflowRun, WorkflowJob]:
    for run in call.repo.runs:
        for job in run.jobs:
            if job.id == int(number):
                return run, job
    raise ApiError(404, "Not Found")


def _checks(call: ApiCall, sha: str | None, *, statuses: bool) -> list[Check]:
    return [check for check in call.repo.checks if check.head_sha == sha and check.is_status == statuses]


@route("GET ~/actions/runs", "actions")
def list_runs(call: ApiCall) -> Response:
    runs = [_run_json(call.repo, run) for run in reversed(call.repo.runs)]
    runs = [run for run in runs if call.query.get("head_sha") in (None, run["head_sha"])]
    if status := call.query.get("status"):
        runs = [run for run in runs if status in (run["status"], run["conclusion"])]
    return call.page(runs, "workflow_runs")


@route(r"GET ~/actions/runs/(\d+)", "actions")
def get_run(call: ApiCall, number: str) -> Json:
    return _run_json(call.repo, _run(call, number))


@route(r"GET ~/actions/runs/(\d+)/jobs", "actions")
def list_jobs(call: ApiCall, number: str) -> Response:
    run = _run(call, number)
    return call.page([_job_json(call.repo, run, job) for job in run.jobs], "jobs")


@route(r"GET ~/actions/jobs/(\d+)", "actions")
def get_job(call: ApiCall, number: str) -> Json:
    return _job_json(call.repo, *_job(call, number))


@route(r"GET ~/actions/jobs/(\d+)/logs", "actions")
def locate_log(call: ApiCall, number: str) -> Response:
    _, job = _job(call, number)
    return RedirectResponse(f"{call.repo.url}/storage/logs/{job.id}?jwt={call.repo.signature}", 302)


@route(r"GET /storage/logs/(\d+)", None)
def download_log(call: ApiCall, number: str) -> Response:
    require_signature(call)
    return PlainTextResponse(_job(call, number)[1].log)


@route("GET ~/commits/(.+)/check-runs", "checks")
def list_check_runs(call: ApiCall, revision: str) -> Response:
    sha = call.repo.git.find(revision)
    of_actions = [
        _job_json(call.repo, run, job) | {"app": {"slug": "github-actions"}, "output": {"title": None, "summary": None}}
        for run in call.repo.runs
        for job in run.jobs
        if run.head_sha == sha
    ]
    of_others = [
        _progress(check.conclusion)
        | {
            "id": number,
            "name": check.name,
            "app": {"slug": "other-ci"},
            "html_url": f"{call.repo.html_url}/runs/{number}",
        }
        | {"output": {"title": check.summary, "summary": check.summary}}
        for number, check in enumerate(_checks(call, sha, statuses=False), 1)
    ]
    return call.page(of_actions + of_others, "check_runs")


@route("GET ~/commits/(.+)/status", "statuses")
def get_status(call: ApiCall, revision: str) -> Json:
    statuses = [
        {
            "context": check.name,
            "state": check.conclusion or "pending",
            "description": check.summary,
            "target_url": None,
        }
        for check in _checks(call, call.repo.git.find(revision), statuses=True)
    ]
    states = {status["state"] for status in statuses}
    unless_failed = "success" if states == {"success"} else "pending"
    state = "failure" if states & {"failure", "error"} else unless_failed
    return {"state": state, "total_count": len(statuses), "statuses": statuses}
