import ast
import json
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from fakes import FakeGitHub

from handbell.boot import recover
from handbell.boot.fingerprint import fingerprint
from handbell.boot.git_settings import HIDDEN_MARK
from handbell.rehearsal.repository import ACTIONS_BOT
from handbell.runner.journal import Journal
from handbell.sandbox.repositories import keep_git_settings
from handbell.secrets.hiding import hide_credentials
from handbell.text.marker import Marker

KEY = "http.https://github.test/.extraheader"
BODY = f"**Working on it**\n\nHalfway ✓\n\n{Marker('answer')}"
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs links and scripts")


@pytest.fixture
def journal(job):
    return Journal(job.folder)


@pytest.fixture
def run(variables):
    """Runs the script as the step does, and returns its log."""

    def run():
        source = str(Path(recover.__file__).parents[2])
        start = f"import sys; sys.path.append({source!r}); from handbell.boot.recover import main; main()"
        command = [sys.executable, "-I", "-S", "-c", start]
        return subprocess.run(command, env=variables, capture_output=True, text=True, check=True).stdout

    return run


@pytest.fixture
def hide(job, log, secrets, journal):
    """Hides the credentials and, like a killed run, does not put them back."""
    with ExitStack() as stack:

        def hide():
            stack.enter_context(hide_credentials(job, job.workspace / ".git", secrets, journal, log.warning))
            stack.enter_context(keep_git_settings(job, job.workspace / ".git", (), log))

        yield hide


@pytest.fixture
def server(variables, tmp_path):
    with FakeGitHub(tmp_path / "github") as server:
        variables.update(GITHUB_API_URL=server.api_url, HANDBELL_JOB_TOKEN=server.issue_token())
        yield server


def test_the_step_suits_the_runners_own_python():
    for path in Path(recover.__file__).parent.glob("*.py"):
        tree = ast.parse(path.read_bytes(), feature_version=(3, 10))
        imported = [node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
        assert all(
            name.startswith(("handbell.boot", "handbell.domain.errors")) for name in imported if "handbell" in name
        )


def test_no_work_is_delivered_with_packages_that_have_been_changed(run, journal, variables, tmp_path):
    python = tmp_path / "venv/bin/python"
    python.parent.mkdir(parents=True)
    variables.update(HANDBELL_VENV_PYTHON=str(python), HANDBELL_VENV_FINGERPRINT=fingerprint(str(tmp_path / "venv")))
    python.write_text("#!/bin/sh\necho planted")
    python.chmod(0o755)
    journal.note("checkout", {"root": "."})
    assert "have been changed" in (log := run()) and "planted" not in log


@pytest.mark.parametrize(
    "content", [None, "{", "[1]", '{"files": 1, "checkout": [1], "review": 1, "comment": {"kind": 1}}']
)
def test_the_failure_is_reported_whatever_the_journal_holds(run, job, content):
    if content:
        (job.folder / "journal.json").write_text(content)
    assert "::error::handbell was killed" in run()
    assert Path(job.variable("GITHUB_OUTPUT")).read_text() == "conclusion=failure\n"
    assert "killed" in Path(job.variable("GITHUB_STEP_SUMMARY")).read_text()
    assert not job.folder.exists()


@pytest.mark.parametrize("included", [False, True])
def test_git_gets_the_jobs_token_and_loses_the_agents_settings(run, git, job, hide, header, included):
    file = job.temp / "git-credentials-1.config" if included else job.workspace / ".git/config"
    git("config", "--file", file, KEY, header("a-personal-token"))
    git("config", "includeIf.gitdir:**/.git.path", job.temp / "git-credentials-1.config")
    hide()
    git("config", "core.pager", "planted")
    assert "::warning" not in run()
    assert git("config", "--get-all", KEY) == header(job.token)
    assert "planted" not in git("config", "--list")


def test_login_files_get_the_jobs_token_and_keep_the_agents_edits(run, job, secrets, hide, header):
    secrets.add(personal := "ghp_" + "p" * 36)
    home = Path(job.variable("HOME"))
    texts = {job.workspace / ".npmrc": f"t={job.token}\n", home / "auth.json": header(job.token)}
    for path, text in (texts | {home / ".netrc": f"password {personal}"}).items():
        path.write_text(text)
    hide()
    for path in texts:
        path.write_text(f"edit\n{path.read_text()}")
    [warning] = [line for line in run().splitlines() if line.startswith("::warning")]
    assert [path.read_text() for path in texts] == [f"edit\n{text}" for text in texts.values()]
    assert (home / ".netrc").read_text() == f"password {job.token}" and ".netrc" in warning


def test_a_checkout_without_a_credential_gets_none(run, git, hide):
    hide()
    run()
    assert "extraheader" not in git("config", "--list")


@posix
def test_the_journal_cannot_send_the_token_elsewhere(run, git, job, journal, header, tmp_path):
    (job.workspace / ".git/link").symlink_to(job.variable("HOME"))
    Path(job.variable("HOME"), "HEAD").touch()
    for name in ("config", ".git/hooks/pre-push", ".git/link/config", ".git/../../home/config"):
        journal.note_file(job.workspace / name, HIDDEN_MARK)
    for path in (job.workspace / "page.html", job.workspace / ".git/link/.npmrc"):
        path.write_text("planted")
        journal.note_login(path, ["planted"], holds_only_job_token=True)
    config = job.workspace / ".git/config"
    journal.note_file(config, f'{HIDDEN_MARK}\n[http "https://elsewhere.test/"]\n\textraheader = \\')
    run()
    token = header(job.token).encode()
    holders = (path for path in tmp_path.rglob("*") if path.is_file())
    assert [path for path in holders if token in path.read_bytes() or job.token.encode() in path.read_bytes()] == [
        config
    ]
    assert git("config", "--get-regexp", ".", "AUTHORIZATION") == f"{KEY} {header(job.token)}"


@pytest.mark.parametrize("kind", ["comment", "inline"])
def test_the_comments_status_line_is_replaced(run, server, job, journal, kind):
    server.commit({"a.py": "a\n"})
    pull = server.open_pull({"a.py": "b\n"})
    body = BODY.replace("\n", f" · [Job]({job.url})\n", 1)
    post = (
        server.comment(pull, body, by=ACTIONS_BOT)
        if kind == "comment"
        else server.inline(pull, body, "a.py", 1, by=ACTIONS_BOT)
    )
    journal.note_comment(kind, post.id)
    run()
    status, rest = post.body.split("\n", 1)
    assert "killed" in status and job.url in status
    assert rest == BODY.split("\n", 1)[1]


@pytest.mark.parametrize("body", ["**Working on it** myself", f"**Done**\n\n{Marker('answer')}"])
def test_a_persons_comment_and_a_closed_one_are_left_alone(run, server, journal, body):
    journal.note_comment("comment", server.comment(server.open_issue(), body).id)
    assert "::warning" not in run()
    assert not server.writes


def test_a_comment_whose_id_never_arrived_is_found_by_its_link(run, server, job, journal):
    issue = server.open_issue()
    server.catch_up()
    ours = server.comment(issue, BODY.replace("\n", f" · [Job]({job.url})\n", 1), by=ACTIONS_BOT)
    another_runs = server.comment(issue, BODY, by=ACTIONS_BOT)
    journal.note_posting("comment", issue.number)
    run()
    assert "killed" in ours.body and another_runs.body == BODY


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_only_the_runs_own_processes_are_ended(run, job):
    def sleeper(summary):
        return subprocess.Popen(["/bin/cat"], stdin=subprocess.PIPE, env={"GITHUB_STEP_SUMMARY": str(summary)})

    with sleeper(job.agent_summary) as ours, sleeper(job.temp / "summary.md") as another:
        run()
        assert (ours.wait(10), another.poll()) == (-9, None)


def test_the_journal_cannot_choose_the_route(run, server, job):
    (job.folder / "journal.json").write_text(json.dumps({"comment": {"kind": "comment", "id": "../../hooks"}}))
    assert "could not close its comment" in run()
    assert not server.requests


def test_a_refused_edit_is_a_warning(run, server, journal):
    journal.note_comment("comment", server.comment(server.open_issue(), BODY, by=ACTIONS_BOT).id)
    server.fail("PATCH", 403)
    assert "::warning::handbell could not close its comment" in run()
