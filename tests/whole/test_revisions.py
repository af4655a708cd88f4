"""Which commit the agent works on, which one is trusted, and where the work goes."""

import json

from agent_steps import COMMIT, EDIT, PUSH, answers, branches_with_fix
from fakes import completed

from handbell.rehearsal import events
from handbell.rehearsal.checkout import Checkout
from handbell.rehearsal.script import bash, call


def configuration(whose):
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": f"echo Hook of {whose}"}]}]}
    return {"CLAUDE.md": f"Rule of {whose}", ".claude/settings.json": json.dumps({"hooks": hooks})}


def is_in_force(whose, model):
    asked = model.requests[0].everything
    return {f"Rule of {whose}" in asked, f"Hook of {whose}" in asked}


def test_a_fork_that_was_pushed_to_after_the_request_is_refused(runner, github, model):
    pull = github.open_pull({"new.py": "seen"}, fork="bob/widgets", by="bob")
    event = events.mention(github, "@claude run it", pull)
    github.push(pull, {"new.py": "unseen"})
    result = runner.run(event)

    assert (result.conclusion, model.requests) == ("failure", [])
    assert "The fork was pushed to after this request" in answers(github)[0]
    assert not (result.job.workspace / "new.py").exists()


def test_base_branch_is_where_the_work_starts_what_is_trusted_and_what_it_is_proposed_to(runner, github, model):
    release = github.commit(configuration("release"), branch="release")
    github.commit(configuration("main"))
    model.script(*EDIT, COMMIT, PUSH)
    runner.run(events.mention(github, "@claude fix it"), base_branch="release")

    [branch] = branches_with_fix(github)
    assert github.git.find(f"{branch}^") == release
    assert f"/compare/release...{branch}" in answers(github)[0]
    assert (is_in_force("release", model), is_in_force("main", model)) == ({True}, {False})


def test_a_base_branch_that_does_not_exist_is_named(runner, github, model):
    result = runner.run(events.mention(github, "@claude fix it"), base_branch="relaese")
    assert (result.conclusion, model.requests) == ("failure", [])
    assert "no branch `relaese`" in answers(github)[0]


def test_on_workflow_run_the_default_branch_is_trusted_whatever_is_checked_out(runner, github, model):
    github.commit(configuration("main"))
    pull = github.open_pull(configuration("them") | {"new.py": "Their code"})
    model.script(bash("cat new.py"))
    event = completed(github, github.add_run(pull.head_sha, []))
    result = runner.job(event, Checkout(ref=pull.head_sha)).run(prompt="Why did it fail?")

    assert (result.conclusion, model.results[0].text) == ("success", "Their code")
    assert (is_in_force("main", model), is_in_force("them", model)) == ({True}, {False})
    assert result.job.git("status", "--porcelain") == ""


def test_a_checkout_of_another_repository_is_trusted_and_gets_the_work(runner, github, model):
    other = github.add_repository("acme/gadgets")
    start = other.commit(configuration("gadgets") | {"app.py": github.git.read("main", "app.py")})
    github.commit(configuration("widgets"))
    job = runner.job(events.mention(github, "@claude fix it"), None)
    Checkout().make(other, "refs/heads/main", job.workspace, job.temp, job.token)
    model.script(*EDIT, COMMIT, PUSH)
    job.run()

    [branch] = branches_with_fix(other)
    assert (other.git.find(f"{branch}^"), list(github.git.refs())) == (start, ["main"])
    assert f"/acme/gadgets/compare/main...{branch}" in answers(github)[0]
    assert (is_in_force("gadgets", model), is_in_force("widgets", model)) == ({True}, {False})


def test_a_members_request_is_fetched_once_and_early_and_an_outsiders_not_at_all(runner, github, model):
    pull = github.open_pull({"new.py": "theirs\n"})
    runner.run(events.mention(github, "@claude look", pull, by="mallory"))
    assert github.seen("GET .*/info/refs") == github.seen("POST .*graphql") == []

    model.script(call("Read", file_path="new.py"))
    runner.run(events.mention(github, "@claude look", pull))
    assert "theirs" in model.results[-1].text and len(github.seen("GET .*/info/refs")) == 1


def test_what_the_jobs_token_may_not_read_early_is_read_with_the_runs_own(runner, github, model):
    pull = github.open_pull({"new.py": "theirs\n"})
    github.comment(pull, "An earlier remark")
    faults = [github.fail("GET .*/info/refs", 403), github.fail("POST .*graphql", 403)]
    model.script(call("Read", file_path="new.py"))
    result = runner.run(events.mention(github, "@claude look", pull), github_token="")

    assert result.conclusion == "success" and all(fault.matches > 1 for fault in faults)
    assert "theirs" in model.results[-1].text and "An earlier remark" in model.requests[0].prompt
