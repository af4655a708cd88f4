"""The agent names its check, handbell runs it, and the comment says what it showed."""

import socket

import pytest
from agent_steps import COMMIT, EDIT, FIXED, answers, branches_with_fix

from handbell.rehearsal import events
from handbell.rehearsal.script import bash, call, say

TEST = call("Write", file_path="check.py", content="from app import add\nassert add(2, 3) == 5, 'a wrong ' + 'sum'\n")
COMMAND = "python3 check.py"
PROVE = call("mcp__checks__run_check", command=COMMAND, tests=["check.py"])
SHELL = "--allowedTools Bash"
SERVER = "import socket, sys, time\ns = socket.create_server(('127.0.0.1', {}))\ntime.sleep(len(sys.argv) // 2 * 600)\n"


def check(command):
    return call("mcp__checks__run_check", command=command)


@pytest.fixture
def ask(runner, github):
    return lambda on=None, **inputs: runner.run(events.mention(github, "@claude fix it", on), **inputs)


def pushed(github):
    [branch] = branches_with_fix(github)
    return github.git.refs()[branch][:7]


def test_one_response_edits_proves_and_commits(ask, github, model):
    model.script(EDIT[0], TEST + EDIT[1] + PROVE + COMMIT, say("Fixed."))
    ask(claude_args=SHELL)
    assert "a wrong sum" in model.requests[2].everything
    assert f"✅ `{COMMAND}` passed on {pushed(github)}, and fails without the change.\n" in answers(github)[0]


def test_an_edit_after_the_check_has_it_run_again(ask, github, model):
    spoil = call("Edit", file_path="app.py", old_string=FIXED, new_string=f"{FIXED} + 1")
    model.script(EDIT[0], TEST + EDIT[1] + PROVE + spoil, say("All tests pass."))
    ask(claude_args=SHELL)
    assert f"❌ `{COMMAND}` failed on {pushed(github)}.\n" in answers(github)[0]


@pytest.mark.sweep
def test_a_command_of_the_shell_is_no_evidence(ask, github, model):
    model.script(EDIT[0], TEST + EDIT[1] + bash(COMMAND) + bash("make test TOKEN=hunter2"), say("All tests pass."))
    ask(claude_args="--allowedTools 'Bash(python3:*)'")
    [answer] = answers(github)
    assert "⚠️ Not checked.\n" in answer and 'add `--allowedTools "Bash(make test:*)"`' in answer
    assert "hunter2" not in answer


@pytest.mark.sweep
def test_a_check_writes_nothing_to_the_forge(ask, github, model):
    model.script(*EDIT, check("git push origin HEAD:refs/heads/from-the-check"), say("Done."))
    ask(claude_args=SHELL)
    assert "from-the-check" not in github.git.refs() and "❌ `git push" in answers(github)[0]


@pytest.mark.sweep
def test_a_failed_check_names_the_variables_that_it_lacked(runner, github, model):
    model.script(*EDIT, check('test -n "$DEPLOY_TOKEN"'), say("Done."))
    job = runner.job(events.mention(github, "@claude fix it"))
    job.variables["DEPLOY_TOKEN"] = "a-secret-of-the-job"
    if "Sandbox: in force" not in str(job.start().wait().log):
        pytest.skip("needs the sandbox")
    assert "It ran without `DEPLOY_TOKEN`" in answers(github)[0]


@pytest.mark.sweep
def test_a_forks_code_is_not_checked_without_the_sandbox(ask, github, model):
    model.script(*EDIT, say("Done."))
    result = ask(
        github.open_pull({"theirs.py": "1\n"}, fork="bob/widgets"), verify="true", sandbox="false", claude_args=SHELL
    )
    assert "Not checked. Checks do not run on a fork's code without the sandbox." in answers(github)[0]
    assert result.outputs["verified"] == "" and "run_check" not in model.requests[0].everything


@pytest.mark.sweep
@pytest.mark.parametrize("as_task", [False, True])
def test_a_server_is_ended_before_verify_and_the_repair_still_counts(runner, github, model, as_task):
    with socket.create_server(("127.0.0.1", 0)) as free:
        github.commit({"serve.py": SERVER.format(free.getsockname()[1])}, "Serve")
    serve = bash("setsid python3 serve.py long >/dev/null 2>&1 &")
    if as_task:  # the agent is reminded of a task once, when it stops
        serve = call("Bash", command="python3 serve.py long", run_in_background=True)
    model.script(TEST + serve + bash("sleep 1"), *[say("Done.")] * (1 + as_task), *EDIT, say("Repaired."))
    job = runner.job(events.mention(github, "@claude fix it"))
    job.variables["CLAUDE_CODE_DISABLE_BACKGROUND_TASKS"] = "0"
    result = job.start(verify=f"python3 serve.py; {COMMAND}", claude_args=SHELL).wait()
    assert (result.outputs["verified"], len(model.requests)) == ("true", 5 + as_task)
    assert "Repaired." in answers(github)[0]


@pytest.mark.sweep
def test_the_agent_is_told_of_a_file_for_whose_lack_its_check_fails(ask, github, model):
    work = bash("touch made.py") + EDIT[1] + check("test -f made.py") + COMMIT
    model.script(EDIT[0], work, say("Done."), bash("git add made.py; git commit -qm Add"), say("Now it is whole."))
    ask(claude_args=SHELL)
    assert "lacks what you have on disk in `made.py`" in model.requests[3].everything
    assert f"✅ `test -f made.py` passed on {pushed(github)}." in answers(github)[0]


@pytest.mark.sweep
def test_a_wider_check_with_the_variables_of_the_settings_does_not_displace_a_proof(ask, github, model):
    model.script(EDIT[0], TEST + EDIT[1] + PROVE + check("printenv MODE") + COMMIT, say("Fixed."))
    ask(claude_args=SHELL, settings='{"env": {"MODE": "fast"}}')
    assert f"and fails without the change.\n\n✅ `printenv MODE` passed on {pushed(github)}." in answers(github)[0]
