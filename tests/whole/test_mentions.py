"""Tag mode: a person asks, and gets a comment and a branch."""

import json
from pathlib import Path

import pytest
from agent_steps import COMMIT, EDIT, FIXED, PUSH, answers, branches_with_fix
from fakes import update_comment

from handbell.rehearsal import events
from handbell.rehearsal.checkout import Checkout
from handbell.rehearsal.script import bash, call, say


@pytest.fixture(scope="class")
def fixed(shared):
    steps = (update_comment("- [ ] Fix it"), *EDIT, COMMIT, PUSH, update_comment("It adds now."), say("Finished."))
    shared.model.script(*steps)
    issue = shared.github.open_issue("add subtracts", "add(2, 1) is 1.")
    shared.result = shared.runner.run(events.mention(shared.github, "@claude fix it", issue))
    return shared


class TestAFixForAnIssue:
    def test_the_prompt_has_the_issue(self, fixed):
        assert "add(2, 1) is 1." in fixed.model.requests[0].prompt

    def test_the_work_is_on_one_branch_that_is_named_for_the_issue(self, fixed):
        [branch] = branches_with_fix(fixed.github)
        assert branch.startswith("claude/issue-1-") and fixed.result.outputs["branch_name"] == branch

    def test_the_run_succeeds_and_its_one_comment_says_done(self, fixed):
        [answer] = answers(fixed.github)
        assert fixed.result.conclusion == "success" and answer.startswith("**Done**")

    def test_the_comment_has_the_last_update_and_the_last_message(self, fixed):
        [answer] = answers(fixed.github)
        assert "It adds now." in answer and "Finished." in answer

    def test_the_comment_offers_a_pull_request(self, fixed):
        assert f"/compare/main...{fixed.result.outputs['branch_name']}?quick_pull=1" in answers(fixed.github)[0]

    def test_the_comment_showed_the_progress(self, fixed):
        assert "- [ ] Fix it" in fixed.github.posts[-1].earlier_bodies[1]

    def test_the_execution_file_ends_with_the_sessions_result(self, fixed):
        outputs = fixed.result.outputs
        messages = json.loads(Path(outputs["execution_file"]).read_text(encoding="utf-8"))
        assert (messages[-1]["type"], messages[-1]["session_id"]) == ("result", outputs["session_id"])


def test_a_question_on_a_line_is_answered_in_its_thread_and_leaves_no_branch(runner, github, model):
    model.script(say("It is a constant."))
    pull = github.open_pull({"limits.py": "MOST = 3\n"})
    question = github.inline(pull, "@claude what is this?", "limits.py", 1)
    result = runner.run(events.posted(github, question))

    assert "+MOST = 3" in model.requests[0].prompt
    assert (github.posts[-1].reply_to, result.outputs["branch_name"]) == (question.id, "")
    assert "It is a constant." in github.posts[-1].body
    assert sorted(github.git.refs()) == ["feature", "main"]


def test_a_pull_request_that_moved_gets_the_commit_on_top_which_is_not_said_to_have_passed(runner, github, model):
    github.commit({".claude/commands/fix.md": "The base's.\n"})
    pull = github.open_pull({".claude/commands/fix.md": "Theirs.\n"})
    github.commit({"elsewhere.py": ""})

    def push_meanwhile(asked):
        github.push(pull, {"theirs.py": ""}, "Theirs")

    model.script(bash("git diff --name-only origin/main...HEAD"), *EDIT, COMMIT, push_meanwhile, PUSH)
    runner.run(events.mention(github, "@claude fix it", pull), verify="echo x >> .claude/commands/fix.md")

    assert model.results[0].text == ".claude/commands/fix.md"
    assert github.git("log", "-2", "--format=%s", "feature").splitlines() == ["Add, as the name says", "Theirs"]
    [answer] = answers(github)
    assert answer.startswith("**Done**") and "rebased" in answer and "Not on a branch" not in answer
    assert f"on files that differ from {pull.head_sha[:7]} in `theirs.py`." in answer


def test_work_on_a_fork_goes_to_a_new_branch_with_only_the_agents_own_leftovers(runner, github, model):
    pull = github.open_pull({"new.py": ""}, head="main", fork="bob/widgets", by="bob")
    model.script(*EDIT, COMMIT, PUSH, call("Write", file_path="mine.py", content="1"), bash("touch dropped.log"))
    job = runner.job(events.mention(github, "@claude fix it", pull))
    (job.workspace / "README.md").write_text("An earlier step's edit")
    job.run(claude_args="--allowedTools 'Bash(touch:*)'")

    [branch] = branches_with_fix(github)
    assert branch.startswith("claude/pr-1-")
    assert github.git("rev-parse", f"{branch}~2") == pull.head_sha
    assert github.git("diff", "--name-only", f"{branch}~", branch) == "mine.py"
    assert (job.workspace / "README.md").read_text() == "An earlier step's edit"


def test_a_second_mention_continues_the_branch_and_its_pull_request(runner, github, model):
    issue = github.open_issue()
    model.script(*EDIT, COMMIT, say("First answer."), call("Write", file_path="test_app.py", content="1"))
    first = runner.run(events.mention(github, "@claude fix it", issue), create_pull_request="draft")
    second = runner.run(events.mention(github, "@claude add a test", issue), create_pull_request="draft")

    assert "First answer." in model.requests[-1].prompt
    [pull] = github.pulls
    assert (pull.is_draft, pull.head, pull.title) == (True, first.outputs["branch_name"], "Add, as the name says")
    assert second.outputs["pull_request_url"] == first.outputs["pull_request_url"]
    assert (FIXED in github.git.read(pull.head, "app.py"), github.git.read(pull.head, "test_app.py")) == (True, "1")


def test_a_slash_command_runs_with_its_arguments(runner, github, model):
    github.commit({".claude/commands/explain.md": "Explain $ARGUMENTS to a newcomer.", "CLAUDE.md": "Be brief."})
    runner.run(events.mention(github, "@claude /explain app.py"), instructions="Answer in French.")
    asked = model.requests[0].everything
    assert all(text in asked for text in ("Explain app.py to a newcomer.", "Be brief.", "Answer in French."))


def test_api_commits_from_a_sparse_checkout_below_the_workspace(runner, github, model):
    github.commit({"other/file": ""})
    model.script(*EDIT, call("mcp__github_file_ops__commit_files", files=["app.py"], message="Add"))
    job = runner.job(
        events.mention(github, "@claude fix it"), Checkout(path="code", sparse=("docs",), credentials="none")
    )
    result = job.run(use_commit_signing=True, working_directory="code")

    assert branches_with_fix(github) == [result.outputs["branch_name"]]
    assert github.git("diff", "--name-only", "main", result.outputs["branch_name"]) == "app.py"
    assert not github.seen("git-receive-pack")


def test_a_dry_run_shows_what_it_would_have_written(runner, github, model):
    model.script(*EDIT, COMMIT, PUSH, say("It adds now."))
    result = runner.run(events.mention(github, "@claude fix it"), dry_run=True)

    assert (result.conclusion, github.writes) == ("success", [])
    assert all(text in result.summary for text in ("### A comment on #1", "> It adds now.", f"+    {FIXED}"))


@pytest.mark.parametrize(
    ("job", "inputs", "cause"),
    [
        ({}, {"anthropic_api_key": ""}, "anthropic_api_key"),
        ({}, {"track_progress": "perhaps"}, "track_progress"),
        ({"checkout": None}, {}, "actions/checkout"),
        ({}, {"claude_args": '--model "opus'}, "unbalanced quote"),
        ({"id_token": False}, {"github_token": ""}, "id-token: write"),
        ({}, {"disallowed_tools": "Bash"}, "--disallowedTools"),
    ],
    ids=["key", "boolean", "checkout", "quote", "permission", "retired"],
)
def test_a_mistake_in_the_workflow_is_one_error_and_the_asker_hears_of_it(runner, github, job, inputs, cause):
    result = runner.job(events.mention(github, "@claude hello"), **job).run(**inputs)
    [error] = result.errors
    assert cause in error
    [answer] = answers(github)
    assert (result.code, result.conclusion) == (1, "failure") and answer.startswith("**Failed**") and cause in answer


@pytest.mark.parametrize(("by", "inputs"), [("mallory", {}), ("maintainer", {"dry_run": "perhaps"})])
def test_a_mistake_is_not_told_to_an_outsider_or_in_what_may_be_a_dry_run(runner, github, by, inputs):
    result = runner.run(events.mention(github, "@claude hello", by=by), claude_args='--model "opus', **inputs)
    assert (result.conclusion, github.writes) == ("failure", [])


def test_a_mention_in_a_discussion_is_explained_in_the_log(runner, github):
    result = runner.run(events.event(github, "discussion", discussion={"title": "Hi", "body": "@claude help"}))
    assert result.conclusion == "skipped" and "a mention in a `discussion` event" in result.warnings[0]


def test_someone_without_write_access_starts_nothing(runner, github, model):
    result = runner.run(events.mention(github, "@claude hello", by="mallory"), github_token="")
    assert "mallory has no write access" in result.errors[0]
    assert (github.writes, model.requests) == ([], [])
