import pytest
from fakes import WorkflowJob

from handbell.auth.tokens import GivenToken
from handbell.forge.ci_logs import CHARACTERS_SHOWN, failed_jobs, failed_step_output
from handbell.forge.connect import connect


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
    assert failed_step_output(log, redact).splitlines() == ["##[group]Run pytest", "##[error]a.py:1", "E", end]


def test_a_long_output_is_cut_after_it_is_redacted():
    shown = failed_step_output("noise hunter2" + "x" * (CHARACTERS_SHOWN - 4), redact)
    assert shown.startswith("[...]\n ***x") and len(shown) < CHARACTERS_SHOWN + 10
