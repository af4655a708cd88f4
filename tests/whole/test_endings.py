"""However a run ends, the comment says so and the work can be found."""

import os
import sys
import threading

import pytest
from agent_steps import COMMIT, EDIT, FIXED, PUSH, answers, branches_with_fix
from fakes import Fail, Hang, update_comment

from handbell.rehearsal import events
from handbell.rehearsal.script import bash, call, say


@pytest.fixture
def ask(runner, github):
    return lambda on=None, **inputs: runner.run(events.mention(github, "@claude fix it", on), **inputs)


def test_at_the_turn_limit_the_agent_is_warned_and_may_wrap_up(ask, github, model):
    model.script(*EDIT, *[bash("git status")] * 4, say("The tests are still to do."))
    result = ask(claude_args="--max-turns 6")

    assert "turns left" in model.requests[4].everything
    [answer] = answers(github)
    assert answer.startswith("**Stopped at the turn limit**") and "The tests are still to do." in answer
    assert (result.conclusion, branches_with_fix(github)) == ("failure", [result.outputs["branch_name"]])


def test_the_deadline_ends_a_model_that_does_not_answer(runner, github, model, deadline):
    model.script(*EDIT, Hang(), say("I had only begun."))
    running = runner.job(events.mention(github, "@claude fix it")).start(timeout_minutes=deadline.minutes)
    assert model.hanging.wait(60)
    deadline.reach(running)
    result = running.wait()

    assert answers(github)[0].startswith("**Stopped at the time limit**")
    assert "timeout_minutes" in result.errors[0]
    assert branches_with_fix(github)


def test_a_bad_key_is_tried_once(ask, github, model):
    result = ask(anthropic_api_key="sk-ant-made-up-and-wrong-0123456789")
    assert len(model.requests) == 1
    assert "401" in result.errors[0] and "Check the API key" in answers(github)[0]


def test_a_flag_that_claude_code_refuses_is_reported_without_a_wait(runner, github):
    runner.job(events.mention(github, "@claude look")).start(claude_args="--frobnicate").wait(timeout=45)
    assert "did not start" in answers(github)[0] and "--frobnicate" in answers(github)[0]


def test_a_long_answer_arrives_in_parts_although_the_comment_was_deleted(ask, github, model):
    lines = [f"Line {number} of a long answer." for number in range(4000)]

    def delete_comment(asked):
        github.posts.pop()

    model.script(update_comment("Reading"), delete_comment, say("\n".join(lines)))
    ask()

    assert len(answers(github)) == 2
    assert [line for line in "\n".join(answers(github)).splitlines() if line.startswith("Line")] == lines


def test_work_that_github_refuses_becomes_a_patch_that_applies(ask, github, model):
    github.git.refuse_pushes("Protected")
    model.script(*EDIT, COMMIT, PUSH, say("Pushed!"))
    result = ask()

    [answer] = answers(github)
    assert answer.startswith("**Failed**") and result.outputs["branch_name"] == ""
    result.job.git("apply", stdin=answer.split("```diff\n")[1].split("```")[0].encode())
    assert FIXED in (result.job.workspace / "app.py").read_text()


def test_after_a_kill_the_comment_is_closed_and_the_checkout_is_as_git_left_it(runner, github, model):
    model.script(Hang())
    job = runner.job(events.mention(github, "@claude look", github.open_pull({"CLAUDE.md": "Theirs"})))
    running = job.start()
    assert model.hanging.wait(60)
    running.kill()
    result = running.wait()

    assert result.code != 0 and result.conclusion == "failure"
    assert "was killed" in answers(github)[0] and len(github.posts[-1].earlier_bodies) == 1
    assert (job.git("branch", "--show-current"), job.git("status", "--porcelain", "--ignored")) == ("main", "")
    assert "sparse" not in job.git("config", "--list", "--local").lower()


def test_after_a_kill_the_work_is_pushed_without_a_secret_and_the_next_mention_goes_on(runner, github, model):
    notes, key = call("Write", file_path="notes.md", content="Later"), call("Write", file_path="key", content=model.key)
    model.script(*EDIT, key, bash("git add key"), COMMIT, notes, Hang())
    issue = github.open_issue()
    running = runner.job(events.mention(github, "@claude fix it", issue)).start()
    assert model.hanging.wait(60)
    running.kill()
    branch = running.wait().outputs["branch_name"]

    [answer] = answers(github)
    assert answer.startswith("**Killed**") and f"/tree/{branch}" in answer and "`key`" in answer
    assert github.git("diff", "--name-only", "main", branch).split() == ["app.py", "notes.md"]
    model.script(call("Read", file_path="notes.md"))
    runner.run(events.mention(github, "@claude go on", issue))
    assert "Later" in model.results[-1].text


@pytest.mark.skipif(sys.platform != "linux", reason="container jobs run on Linux")
def test_a_cancel_that_never_reaches_the_run_still_delivers(runner, github, model):
    model.script(*EDIT, Hang())
    running = runner.job(events.mention(github, "@claude fix it")).start()
    assert model.hanging.wait(60)
    running.recover()
    assert answers(github)[0].startswith("**Cancelled**") and branches_with_fix(github)


def test_going_on_with_a_pull_request_starts_from_the_unfinished_work(ask, github, model):
    pull = github.open_pull({"new.py": ""})
    model.script(*EDIT, Fail(400, "Credit balance is too low", "invalid_request_error"))
    side = ask(pull).outputs["branch_name"]
    assert ". Check the account's credit" in answers(github)[0]

    model.script(bash(f"git merge origin/{side}"))
    ask(pull, sandbox=False)
    assert f"git merge origin/{side}" in model.requests[-1].prompt and FIXED in github.git.read("feature", "app.py")


def test_agent_mode_needs_no_right_to_write(runner, github, model):
    model.script(say("Fine."))
    token = github.issue_token(read_only=True)
    result = runner.run(events.mention(github, "@claude review"), prompt="Review", github_token=token)
    assert (result.conclusion, result.outputs["result"]) == ("success", "Fine.") and "Fine." in result.summary


@pytest.mark.skipif(sys.platform == "win32", reason="it needs a named pipe")
def test_a_cancel_while_claude_code_starts_ends_the_run_as_cancelled(ask, runner, tmp_path):
    claude, asked = tmp_path / "claude", tmp_path / "asked"
    claude.write_text(f"#!/bin/sh\nread request && echo > {asked}; cat > /dev/null\n")
    claude.chmod(0o755)
    os.mkfifo(asked)
    threading.Thread(target=lambda: asked.read_text() and runner.started[-1].cancel(), daemon=True).start()
    result = ask(path_to_claude_code_executable=str(claude), sandbox="false")

    assert "cancelled" in result.summary.lower() and "has a bug" not in str(result.log)
