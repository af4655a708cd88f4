import pytest
from fakes import WorkflowJob

from handbell.auth.tokens import GivenToken
from handbell.domain.checks import Step
from handbell.forge.ci_logs import CHARACTERS_SHOWN, failed_jobs, failed_step_output
from handbell.forge.connect import connect
from handbell.forge.shapes import read_check


def redact(text):
    return text.replace("hunter2", "***")


@pytest.fixture
def read(github, http, job):
    async def read(*conclusions, tokens=({"actions": "read"},)):
        sha = github.git.find("HEAD")
        for conclusion in conclusions:
            steps = {"checkout": "success", "py\u200btest": conclusion}
            github.add_run(sha, [WorkflowJob(name="test", conclusion=conclusion, steps=steps, log="boom hunter2\n")])
        forges = [connect(http, job, GivenToken(github.issue_token(permissions=scopes))) for scopes in tokens]
        return await failed_jobs(forges, sha, redact)

    return read


async def test_a_red_build_gives_its_job_step_and_log_by_whichever_token_may_read(read):
    [job] = await read("failure", tokens=[{}, {"actions": "read"}])
    assert job.name.endswith("/ test") and (job.step, job.log) == ("pytest", "boom ***")


@pytest.mark.parametrize("conclusions", [["success"], [None], ["cancelled"], ["failure", "success"]])
async def test_a_build_that_is_not_red_now_gives_nothing(read, conclusions):
    assert await read(*conclusions) == []


async def test_a_run_goes_on_without_the_right_to_read_builds(read):
    assert await read("failure", tokens=[{}]) == []


@pytest.mark.parametrize(
    "end", ["##[error]Process completed with exit code 1.", "  ❌  Failure - Main Test", "##[error]No."]
)
def test_only_the_step_that_failed_is_shown(end):
    lines = [
        "##[group]Run pip install",
        "installed",
        "##[group]Run pytest",
        "##[error]a.py:1",
        "\x1b[31mE\x1b[0m\u202e",
        end,
    ]
    log = "".join(f"2025-01-01T00:00:00.0000000Z {line}\r\n" for line in [*lines, "##[group]Run upload", "Cleaning up"])
    assert failed_step_output(log, [], redact).splitlines() == ["##[group]Run pytest", "##[error]a.py:1", "E", end]


def test_a_long_output_is_cut_after_it_is_redacted():
    shown = failed_step_output("noise hunter2" + "x" * (CHARACTERS_SHOWN - 4), [], redact)
    assert shown.startswith("[...]\n ***x") and len(shown) < CHARACTERS_SHOWN + 10


def log_of(*steps):
    ending = "##[error]Process completed with exit code 1."
    lines = ((second, line) for second, name in steps for line in (f"##[group]Run {name}", ending))
    return "".join(f"2025-01-01T00:00:0{second}.5000000Z {line}\n" for second, line in lines)


def test_steps_that_may_fail_are_told_from_the_failed_one_by_its_times():
    times = {"started_at": "2025-01-01T02:00:03+02:00", "completed_at": "2025-01-01T00:00:04Z"}
    job = read_check({"status": "completed", "steps": [{"name": "Test", "number": 2, **times}]})
    log = log_of((1, "advisory"), (3, "quick advisory"), (4, "pytest"), (6, "upload"))
    assert failed_step_output(log, job.steps, redact).startswith("##[group]Run pytest")


def test_without_times_the_first_failed_step_is_counted_from_the_end():
    failed = [Step(name=name, number=1, conclusion="failure") for name in ("Test", "Upload")]
    log = log_of((1, "advisory"), (2, "pytest"), (3, "upload"))
    assert failed_step_output(log, failed, redact).startswith("##[group]Run pytest")


async def test_a_green_run_for_another_event_hides_no_red_one(github, read):
    github.add_run(github.git.find("HEAD"), [WorkflowJob(name="test", conclusion="failure")]).event = "pull_request"
    assert len(await read("success")) == 1


async def test_a_failed_job_is_shown_while_its_run_goes_on(github, read):
    jobs = [WorkflowJob(name="lint", conclusion="failure"), WorkflowJob(name="test", conclusion=None)]
    github.add_run(github.git.find("HEAD"), jobs)
    assert [job.name for job in await read()] == ["CI / lint"]


async def test_the_other_failed_jobs_of_a_run_are_named(github, read):
    jobs = [WorkflowJob(name=name, conclusion="failure") for name in ("lint", "test")]
    github.add_run(github.git.find("HEAD"), jobs)
    [job] = await read()
    assert job.others == (f"CI / test (id {jobs[1].id})",)
