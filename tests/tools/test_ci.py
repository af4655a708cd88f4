import json
from pathlib import Path

import pytest
from fakes import Check, WorkflowJob

from handbell.auth.tokens import GivenToken
from handbell.domain.errors import Problem
from handbell.domain.tool import ToolError
from handbell.forge.connect import connect
from handbell.tools import ci


@pytest.fixture
def sha(github):
    return github.git.find("HEAD")


@pytest.fixture
def call(github, http, job, log, sha):
    async def call(name, tokens=({"*": "read"},), **arguments):
        clients = [connect(http, job, GivenToken(github.issue_token(permissions=scopes))) for scopes in tokens]
        tools = {tool.name: tool for tool in ci.CIReader(clients, lambda: sha, job.downloads, log).tools()}
        return json.loads(await tools[name].call(arguments))

    return call


async def test_the_status_counts_runs_and_other_services_checks(call, github, sha):
    for conclusion in ("success", "failure", "cancelled", None):
        github.add_run(sha, [WorkflowJob(name="test", conclusion=conclusion)])
    github.add_run("0" * 40, [WorkflowJob(name="of another commit")])
    github.checks += [
        Check(name="scan", head_sha=sha, conclusion="timed_out", summary="Too slow"),
        Check(name="deploy", head_sha=sha, conclusion="error", is_status=True),
        Check(name="coverage", head_sha=sha, conclusion=None, is_status=True),
    ]

    status = await call("get_ci_status")

    assert status["summary"] == {"total_runs": 7, "failed": 4, "passed": 1, "pending": 2}
    assert list(status["runs"][0]) == ["id", "name", "status", "conclusion", "html_url", "created_at"]
    assert [check["name"] for check in status["other_checks"]] == ["scan", "deploy", "coverage"]
    assert (await call("get_ci_status", status="failure"))["summary"]["total_runs"] == 2


async def test_a_run_that_waits_for_approval_is_pending_and_explained(call, github, sha):
    github.add_run(sha, [WorkflowJob(name="test", conclusion="action_required")])
    status = await call("get_ci_status")
    assert status["summary"] == {"total_runs": 1, "failed": 0, "passed": 0, "pending": 1}
    assert "maintainer's approval" in status["notes"][0]


async def test_checks_that_cannot_be_read_are_noted(call, github, sha):
    github.add_run(sha, [WorkflowJob(name="test")])
    status = await call("get_ci_status", [{"actions": "read"}])
    assert status["summary"]["passed"] == 1
    assert all(permission in " ".join(status["notes"]) for permission in ("checks: read", "statuses: read"))


async def test_whichever_token_can_read_is_used(call):
    status = await call("get_ci_status", [{"checks": "read"}, {"actions": "read", "statuses": "read"}])
    assert list(status) == ["summary", "runs"]
    with pytest.raises(ToolError, match="`actions: read`"):
        await call("get_ci_status", [{"checks": "read"}, {}])


async def test_details_name_the_failed_steps_of_every_job(call, github, sha):
    steps = {"checkout": "success", "py\u200btest": "failure", "upload": "cancelled"}
    jobs = [WorkflowJob(name=str(n)) for n in range(120)] + [WorkflowJob(name="t", conclusion="failure", steps=steps)]
    details = await call("get_workflow_run_details", run_id=github.add_run(sha, jobs).id)
    assert len(details["jobs"]) == 121
    assert details["jobs"][-1]["failed_steps"] == [{"name": "pytest", "number": 2}, {"name": "upload", "number": 3}]


async def test_a_wrong_id_is_explained(call):
    with pytest.raises(ToolError, match="id is wrong"):
        await call("download_job_log", job_id=1)


async def test_a_log_is_fetched_without_the_token_and_saved_redacted(call, github, job, secrets, sha):
    secrets.add("a-secret-value")
    [failed] = github.add_run(sha, [WorkflowJob(name="test", log="\ufeffKEY=a-secret-value\nBoom\n")]).jobs
    saved = await call("download_job_log", job_id=failed.id)
    assert saved == {"path": str(job.downloads / f"job-{failed.id}.log"), "size_bytes": 20}
    assert Path(saved["path"]).read_text() == "KEY=[REDACTED]\nBoom\n"
    assert [request.token for request in github.seen("/storage/")] == [""]


async def test_a_long_log_keeps_its_last_whole_lines(call, github, sha, monkeypatch):
    monkeypatch.setattr("handbell.forge.ci_logs.LOG_BYTES", 12)
    [failed] = github.add_run(sha, [WorkflowJob(name="test", log="a long line\n" * 100 + "Boom\n")]).jobs
    saved = await call("download_job_log", job_id=failed.id)
    assert Path(saved["path"]).read_text() == "[The first 1,200 bytes of this log are left out.]\nBoom\n"


@pytest.mark.parametrize("status", [0, 503])
async def test_a_failed_download_is_explained(call, github, sha, status):
    [failed] = github.add_run(sha, [WorkflowJob(name="test")]).jobs
    github.fail("/storage/", status)
    with pytest.raises((ToolError, Problem), match="Try once more"):
        await call("download_job_log", job_id=failed.id)
