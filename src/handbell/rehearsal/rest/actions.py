"""Workflow runs, their jobs and logs, and what other services say of a commit."""

from starlette.responses import PlainTextResponse, RedirectResponse, Response

from handbell.rehearsal.records import ApiError, Check, Json, WorkflowJob, WorkflowRun
from handbell.rehearsal.rest import shapes
from handbell.rehearsal.rest.routing import RestCall, Routes
from handbell.rehearsal.rest.storage import require_signature

route = Routes()


def _run(call: RestCall, number: str) -> WorkflowRun:
    for run in call.repo.runs:
        if run.id == int(number):
            return run
    raise ApiError(404, "Not Found")


def _job(call: RestCall, number: str) -> tuple[WorkflowRun, WorkflowJob]:
    for run in call.repo.runs:
        for job in run.jobs:
            if job.id == int(number):
                return run, job
    raise ApiError(404, "Not Found")


def _checks(call: RestCall, sha: str | None, *, statuses: bool) -> list[Check]:
    return [check for check in call.repo.checks if check.head_sha == sha and check.is_status == statuses]


@route("GET ~/actions/runs", "actions")
def list_runs(call: RestCall) -> Response:
    runs = [shapes.run(call.repo, run) for run in reversed(call.repo.runs)]
    runs = [run for run in runs if call.query.get("head_sha") in (None, run["head_sha"])]
    if status := call.query.get("status"):
        runs = [run for run in runs if status in (run["status"], run["conclusion"])]
    return call.page(runs, "workflow_runs")


@route(r"GET ~/actions/runs/(\d+)", "actions")
def get_run(call: RestCall, number: str) -> Json:
    return shapes.run(call.repo, _run(call, number))


@route(r"GET ~/actions/runs/(\d+)/jobs", "actions")
def list_jobs(call: RestCall, number: str) -> Response:
    run = _run(call, number)
    return call.page([shapes.job(call.repo, run, job) for job in run.jobs], "jobs")


@route(r"GET ~/actions/jobs/(\d+)", "actions")
def get_job(call: RestCall, number: str) -> Json:
    return shapes.job(call.repo, *_job(call, number))


@route(r"GET ~/actions/jobs/(\d+)/logs", "actions")
def locate_log(call: RestCall, number: str) -> Response:
    _, job = _job(call, number)
    return RedirectResponse(f"{call.repo.url}/storage/logs/{job.id}?jwt={call.repo.signature}", 302)


@route(r"GET /storage/logs/(\d+)", None)
def download_log(call: RestCall, number: str) -> Response:
    require_signature(call)
    return PlainTextResponse(_job(call, number)[1].log)


@route("GET ~/commits/(.+)/check-runs", "checks")
def list_check_runs(call: RestCall, revision: str) -> Response:
    sha = call.repo.git.find(revision)
    of_actions = [
        shapes.job(call.repo, run, job)
        | {"app": {"slug": "github-actions"}, "output": {"title": None, "summary": None}}
        for run in call.repo.runs
        for job in run.jobs
        if run.head_sha == sha
    ]
    of_others = [
        shapes.progress(check.conclusion)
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
def get_status(call: RestCall, revision: str) -> Json:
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
