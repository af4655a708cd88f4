"""handbell checks the work itself, and the comment says what it saw."""

import json
import time

import pytest
from agent_steps import COMMIT, EDIT, answers, branches_with_fix

from handbell.rehearsal import events
from handbell.rehearsal.script import bash, call, say

CHECK = "from app import add\nassert add(2, 3) == 5, 'the sum is ' + 'wrong'\n"
VERIFY = "python3 -B check.py"
NOTE = call("Write", file_path="NOTES.md", content="A note.\n")
LEAK = "printf 'ghp_%036d\\n' 0"
SHELL = "--allowedTools Bash"


@pytest.fixture
def ask(runner, github):
    github.commit({"check.py": CHECK}, "Check")
    return lambda **inputs: runner.run(events.mention(github, "@claude fix it"), **inputs)


@pytest.fixture(scope="class")
def repaired(shared):
    shared.github.commit({"check.py": CHECK}, "Check")
    shared.model.script(NOTE, say("Done at first."), *EDIT, say("Done at last."))
    inputs = {"verify": f"echo @README.md\r\n\r\n{VERIFY}\r\necho after\r\n", "create_pull_request": "true"}
    shared.result = shared.runner.run(events.mention(shared.github, "@claude fix it"), **inputs)
    return shared


class TestAFailureThatTheAgentRepairs:
    def test_the_agent_knows_the_script_from_the_start(self, repaired):
        assert VERIFY in repaired.model.requests[0].everything

    def test_the_output_goes_back_to_the_agent_and_attaches_no_file(self, repaired):
        asked = repaired.model.requests[2].everything
        assert "the sum is wrong" in asked and "# Widgets" not in asked

    def test_the_run_succeeds_and_is_verified(self, repaired):
        assert (repaired.result.conclusion, repaired.result.outputs["verified"]) == ("success", "true")

    def test_the_answer_is_the_one_after_the_repair(self, repaired):
        [answer] = answers(repaired.github)
        assert "Done at last." in answer and "Done at first." not in answer

    def test_the_comment_the_summary_and_the_pull_request_name_the_commit_that_passed(self, repaired):
        github = repaired.github
        [branch] = branches_with_fix(github)
        evidence = f"✅ This script passed on {github.git.refs()[branch][:7]}."
        assert evidence in answers(github)[0] and evidence in repaired.result.summary
        assert evidence in json.dumps([request.json for request in github.seen("POST .*/pulls$")], ensure_ascii=False)


def test_a_false_claim_fails_and_nothing_of_the_scripts_is_saved(ask, github, model):
    model.script(NOTE, *[say("All tests pass.")] * 5)
    script = f"echo x > report.xml; echo x >> README.md; git add -A; git commit -qm x; {LEAK}; {VERIFY}"
    result = ask(verify=script)

    assert (result.conclusion, result.outputs["verified"], len(model.requests)) == ("failure", "false", 3)
    [answer], branch = answers(github), result.outputs["branch_name"]
    assert answer.startswith("**Not verified**") and "the sum is wrong" in answer
    assert "It changed `README.md`, which handbell put back." in answer
    assert "ghp_0" not in answer + result.summary + model.requests[-1].everything
    assert github.git("diff", "--name-only", "main", branch) == "NOTES.md"


def test_a_change_that_was_undone_is_not_checked(ask, github, model):
    model.script(*EDIT, bash("git checkout app.py && python3 -c 'import app'"), say("Nothing to do."))
    result = ask(verify="false", claude_args=SHELL)
    assert (result.conclusion, result.outputs["verified"]) == ("success", "")
    assert "verify" not in answers(github)[0] and "Not checked" not in answers(github)[0]


def test_a_repair_has_only_the_turns_that_are_left(ask, github, model):
    model.script(NOTE, say("Done."), bash("git status"), bash("git log"), say("Out of turns."), say("Too late."))
    result = ask(verify=VERIFY, claude_args="--max-turns 4")
    assert answers(github)[0].startswith("**Stopped at the turn limit**") and "Out of turns." in answers(github)[0]
    assert (result.outputs["verified"], len(model.requests)) == ("false", 5)


def test_agent_mode_with_a_schema_in_a_folder(runner, github, model):
    github.commit({"lib/check.sh": "test -f fixed\n"}, "Add a package")
    schema = json.dumps({"type": "object", "properties": {"round": {"type": "integer"}}})
    first, second = (call("StructuredOutput", round=number) for number in (1, 2))
    model.script(bash("touch tried"), first, bash("touch fixed"), second)
    flags = f"{SHELL} --json-schema '{schema}'"
    result = runner.run(
        events.event(github), prompt="Go", claude_args=flags, working_directory="lib", verify="sh check.sh"
    )

    assert (result.outputs["verified"], result.outputs["structured_output"]) == ("true", '{"round":2}')
    assert "`sh check.sh` passed in the job's checkout." in result.summary


def verifying(job, **inputs):
    """A run whose `verify` has begun, and will not end."""
    running = job.start(verify="echo begun; echo x >> README.md; touch started; sleep 600", **inputs)
    while not (job.workspace / "started").exists():
        assert running.process.poll() is None
        time.sleep(0.05)
    return running


def test_a_cancel_ends_the_script_and_takes_back_what_it_wrote(runner, github, model):
    model.script(*EDIT, say("Done."))
    job = runner.job(events.mention(github, "@claude fix it"))
    running = verifying(job)
    running.cancel()
    result = running.wait()

    [answer], [branch] = answers(github), branches_with_fix(github)
    assert answer.startswith("**Cancelled**") and "did not finish" in answer and "begun" in answer
    assert result.outputs["verified"] == "false"
    assert github.git("diff", "--name-only", "main", branch) == "app.py"


@pytest.mark.sweep
def test_the_deadline_ends_the_script(runner, github, model, deadline):
    model.script(*EDIT, say("Done."))
    running = verifying(runner.job(events.mention(github, "@claude fix it")), timeout_minutes=deadline.minutes)
    deadline.reach(running)
    result = running.wait()
    assert answers(github)[0].startswith("**Stopped at the time limit**") and "did not finish" in answers(github)[0]
    assert result.outputs["verified"] == "false" and branches_with_fix(github)


def test_a_file_that_the_commit_lacks_fails_verify_and_is_named_to_the_agent(runner, github, model):
    pull = github.open_pull({"check.sh": "if grep -q 'a + b' app.py; then test -f NOTES.md; fi\n"})
    model.script(EDIT[0], NOTE + EDIT[1] + COMMIT, *[say("Done.")] * 2)
    result = runner.run(events.mention(github, "@claude fix it", pull), verify="sh check.sh")
    assert "lacks what you have on disk in `NOTES.md`" in model.requests[-1].everything
    assert result.outputs["verified"] == "false" and "feature" not in branches_with_fix(github)


@pytest.mark.sweep
def test_a_failure_that_is_older_than_the_change_does_not_divert_the_work(runner, github, model):
    pull = github.open_pull({"theirs.py": "1\n"})
    start = pull.head_sha
    model.script(*EDIT, COMMIT, *[say("Done.")] * 3)
    result = runner.run(events.mention(github, "@claude fix it", pull), verify="false")
    assert (result.conclusion, branches_with_fix(github), len(model.requests)) == ("failure", ["feature"], 5)
    assert "It also fails without the change." in answers(github)[0] and f"back to is {start[:7]}" in answers(github)[0]


@pytest.mark.needs_sandbox
def test_the_agent_and_the_asker_learn_of_a_login_that_the_sandbox_removed(runner, github, model):
    job = runner.job(events.mention(github, "@claude fix it"))
    (job.home / ".npmrc").write_text("//npm.test/:_authToken=made-up\n")
    model.script(*EDIT, say("Done."), say("It needs the login."))
    job.run(verify="grep made-up ~/.npmrc")
    assert f"{job.home}/.npmrc" in model.requests[0].everything
    assert f"without the logins in `{job.home}/.npmrc`" in answers(github)[-1]
