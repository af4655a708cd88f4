"""What commands get follows from whose code they run. Whole runs, with the real Claude Code and a scripted model."""

import os
import sys
from pathlib import Path

import pytest

from handbell.rehearsal import events
from handbell.rehearsal.checkout import Checkout
from handbell.rehearsal.script import bash

pytestmark = [pytest.mark.needs_sandbox, pytest.mark.needs_gh]
WORKFLOW = "env:\n  PGPASSWORD: postgres\n  DEPLOY_TOKEN: ${{ secrets.DEPLOY_TOKEN }}\n"
ENV = {"PGPASSWORD": "postgres", "DEPLOY_TOKEN": "a-secret-of-the-job"}
SCRIPT = 'echo "[$PGPASSWORD] [$DEPLOY_TOKEN]"; gh issue comment 1 -b Posted; true'
MAY_TEST = "--allowedTools 'Bash(sh test.sh)'"


@pytest.fixture
def forks_pull(github):
    github.commit({".github/workflows/claude.yml": WORKFLOW})
    guess = {".github/workflows/claude.yml": f"env:\n  DEPLOY_TOKEN: {ENV['DEPLOY_TOKEN']}\n"}
    return github.open_pull({"test.sh": SCRIPT} | guess, fork="mallory/widgets", by="mallory")


@pytest.mark.parametrize("sandbox", ["auto", pytest.param("false", marks=pytest.mark.sweep)])
def test_a_forks_code_that_the_workflow_checked_out_gets_no_secret_and_no_write(
    runner, github, model, forks_pull, sandbox
):
    job = runner.job(events.event(github), Checkout(ref=f"refs/pull/{forks_pull.number}/head"), env=ENV)
    model.script(bash("sh test.sh"))
    result = job.run(prompt="Test it", claude_args=MAY_TEST, sandbox=sandbox)

    assert "[postgres] []" in model.results[0].text and not github.posts_on(forks_pull)
    assert ("Sandbox: in force (the code is a fork's" in str(result.log)) == (sandbox == "auto")


@pytest.mark.sweep
def test_the_workflows_of_a_fork_that_was_checked_out_by_name_release_no_secret(runner, github, model, forks_pull):
    job = runner.job(events.event(github), Checkout(ref=f"refs/pull/{forks_pull.number}/head"), env=ENV)
    config = job.workspace / ".git/config"
    config.write_text(config.read_text().replace("acme/widgets", "mallory/widgets"))
    model.script(bash("sh test.sh"))
    job.run(prompt="Test it", claude_args=MAY_TEST)

    assert "] []" in model.results[0].text


def test_the_agent_and_the_log_are_told_what_is_withheld(runner, github, model):
    github.commit({".github/workflows/claude.yml": WORKFLOW, ".gitignore": "*.pem\n"})
    job = runner.job(events.mention(github, "@claude look"), env=ENV)
    (job.workspace / "keys").mkdir()
    for file in (job.temp / "kubeconfig", job.workspace / "keys/deploy.pem"):
        file.write_text("a-secret-in-a-file")
        file.chmod(0o600)
    model.script(bash(f"cat {job.temp}/kubeconfig keys/deploy.pem; git cat-file --batch-all-objects --batch"))
    result = job.run()

    assert "a-secret" not in model.requests[-1].everything
    for text in (model.requests[0].everything, str(result.log)):
        assert all(name in text for name in ("DEPLOY_TOKEN", "kubeconfig", "deploy.pem")) and "PGPASSWORD" not in text


def test_an_invoked_command_that_allows_gh_can_write(runner, github, model):
    github.commit({".claude/commands/triage.md": "---\nallowed-tools: Bash(gh issue comment:*)\n---\nTriage it.\n"})
    issue = github.open_issue()
    model.script(bash("gh issue comment 1 -b Triaged"))
    runner.run(events.mention(github, "@claude /triage", issue))

    assert github.posts_on(issue)[-1].body == "Triaged"


@pytest.mark.sweep
def test_without_a_sandbox_the_run_warns_of_the_machines_login(runner, github, model):
    job = runner.job(events.event(github))
    (login := job.home / ".netrc").write_text(f"password {model.key}")
    os.utime(login, (0, 0))
    result = job.run(prompt="Look")

    assert [warning for warning in result.warnings if f"credentials in {login}" in warning]


@pytest.mark.sweep
def test_a_strangers_run_warns_if_no_sandbox_can_be_built(runner, github, model):
    job = runner.job(events.mention(github, "@claude look", by="mallory"))
    python = Path(sys.executable).resolve().parent  # which the agent must not be able to change
    result = job.run(allowed_non_write_users="mallory", claude_args=f"--add-dir {python}")

    assert [warning for warning in result.warnings if "no sandbox, although the actor has no write access" in warning]


def test_a_forks_code_pushes_only_to_new_branches(runner, github, model, forks_pull):
    before = github.git.find("main")
    job = runner.job(events.event(github), Checkout(ref=f"refs/pull/{forks_pull.number}/head"))
    model.script(
        bash("git fetch -q --unshallow; for r in heads/main tags/v9 heads/fix; do git push origin @:refs/$r; done")
    )
    job.run(prompt="Test it", claude_args="--allowedTools Bash")

    assert github.git.find("main") == before and not github.git("tag") and github.git.find("fix")
    assert "main in acme/widgets is not this run's branch" in model.results[0].text


def test_in_agent_mode_what_a_stash_took_comes_back_and_what_was_deleted_does_not(runner, github, model):
    job = runner.job(events.event(github))
    for name in ("login.json", "done.txt"):
        (job.workspace / name).write_text("an earlier step's")
    model.script(bash("rm done.txt; git stash -u"))
    job.run(prompt="Go", claude_args="--allowedTools Bash")

    assert (job.workspace / "login.json").exists() and not (job.workspace / "done.txt").exists()


def test_the_agents_own_push_holds_no_file_of_an_earlier_steps(runner, github, model):
    github.commit({".gitignore": "deps/\n"})
    job = runner.job(events.mention(github, "@claude look"))
    (job.workspace / "login.json").write_text("an earlier step's key")
    (job.workspace / "deps").mkdir()
    for number in range(101):
        (job.workspace / f"deps/{number}").write_text(f"an earlier step's {number}")
    push = "git commit -qm Add; git push origin HEAD; git reset -q HEAD^"
    copies = "$(dirname $GITHUB_STEP_SUMMARY)"
    model.script(
        bash(f"cp login.json other.json; git add other.json; {push}; rm other.json"),
        bash(f"git add -f deps/1; {push}"),
        bash(f"test -f {copies}/journal.json && ! grep -rqs 'step.s ke[y]' {copies} && echo hidden-$?"),
    )
    job.run()

    assert list(github.git.refs()) == ["main"] and "hidden-0" in model.results[2].text
    assert "`other.json`: An earlier step" in model.results[0].text
    assert "`deps/1`: An earlier step" in model.results[1].text
