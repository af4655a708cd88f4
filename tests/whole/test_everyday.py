"""Requests that need no set-up: a review, a rebase, a pull request, and runs that no person waits for."""

import pytest
from agent_steps import COMMIT, EDIT, PUSH, answers
from fakes import completed

from handbell.rehearsal import events
from handbell.rehearsal.script import bash, call, say

FINDING = call("mcp__github_inline_comment__create_inline_comment", path="new.py", line=1, body="This is zero.")
REVIEW = {"prompt": "Review it", "track_progress": True, "sandbox": "false"}
GIT = {"claude_args": "--allowedTools 'Bash(git:*)'"}


def test_a_rebase_with_a_conflict_is_forced_and_later_commits_follow(runner, github, model):
    pull = github.open_pull({"README.md": "Mine\n", "CLAUDE.md": "Be brief.\n", ".claude/settings.json": "{}"})
    old, base = pull.head_sha, github.commit({"README.md": "Theirs\n"})
    resolve = "git checkout --theirs README.md && git add README.md && git rebase --continue"
    force = "git push --force-with-lease origin HEAD"
    model.script(bash("git fetch origin main && git rebase origin/main"), bash(resolve), bash(force), *EDIT, COMMIT)
    result = runner.run(events.mention(github, "@claude rebase, then fix add", pull), **GIT)

    assert force in model.requests[0].prompt and "Be brief." not in model.requests[0].prompt
    assert (result.conclusion, github.git("rev-parse", "feature~2")) == ("success", base)
    assert sorted(github.git.refs()) == ["feature", "main"]
    assert answers(github)[0].startswith("**Done**") and f"It was at {old}" in answers(github)[0]


@pytest.fixture(scope="class")
def proposed(shared):
    shared.github.commit({".github/pull_request_template.md": "## Risk\n"})
    closing = bash("git commit --allow-empty -m 'Fixes #1, closes #9'")
    shared.model.script(*EDIT, COMMIT, closing, say("## Risk\n\nNone. Fixes #9."))
    job = shared.runner.job(events.mention(shared.github, "@claude fix it", shared.github.open_issue("it dont work")))
    (job.workspace / "report.xml").write_text("")
    job.run(create_pull_request="true", sandbox="false")
    [shared.pull], shared.prompt = shared.github.pulls, shared.model.requests[0].prompt
    return shared


class TestAPullRequestThatHandbellOpens:
    def test_it_is_titled_by_the_first_commit(self, proposed):
        assert proposed.pull.title == "Add, as the name says"

    def test_it_follows_the_repositorys_template(self, proposed):
        assert "## Risk" in proposed.prompt and "## Risk" in proposed.pull.body

    def test_it_closes_the_issue_and_no_other(self, proposed):
        assert proposed.pull.body.startswith("Closes #1.") and "#9" not in proposed.pull.body

    def test_the_comment_warns_of_a_commit_that_closes_another_issue(self, proposed):
        assert "commit messages close `#9`. Reword" in answers(proposed.github)[0]

    def test_the_agent_is_not_asked_to_push(self, proposed):
        assert "git push" not in proposed.prompt

    def test_the_agent_is_warned_of_an_earlier_steps_files(self, proposed):
        assert "never with `git add -A`" in proposed.prompt


def test_a_pull_request_that_the_agent_opened_is_named_and_no_second_one_offered(runner, github, model):
    fields = """'{"title": "Mine", "base": "main", "head": "work"}'"""
    opening = (
        f'curl -sS -H "Authorization: Bearer $GITHUB_TOKEN" -d {fields} "$GITHUB_API_URL/repos/acme/widgets/pulls"'
    )
    model.script(*EDIT, COMMIT, PUSH, bash(opening), say("Opened."))
    given = {"branch_name_template": "work", "create_pull_request": "true", "claude_args": "--allowedTools Bash"}
    result = runner.run(events.mention(github, "@claude fix it"), **given)

    [pull], url = github.pulls, result.outputs["pull_request_url"]
    assert (pull.title, pull.body or "", url.endswith("/pull/2")) == ("Mine", "", True)
    assert url in answers(github)[0] and "/compare/" not in answers(github)[0]


def test_an_unchanged_diff_is_skipped_only_after_a_finished_run_and_a_new_summary_folds_the_old(runner, github, model):
    pull = github.open_pull({"new.py": "0\n"})

    def push(*script, **more):
        model.script(*script)
        return runner.run(events.happened(github, pull, "synchronize"), skip_unchanged=True, **REVIEW, **more)

    assert push(*EDIT[:1] * 3, claude_args="--max-turns 1").conclusion == "failure"
    assert push(FINDING, say("One finding.")).outputs["findings"] == "1"
    assert [post.is_hidden for post in github.posts_on(pull)] == [True, False]
    assert [post.anchor.line for post in github.posts_on(pull, "inline")] == [1]

    github.push(pull, {}, "Nothing")
    asked, writes = len(model.requests), len(github.writes)
    outputs = push().outputs
    assert (outputs["conclusion"], outputs["skip_reason"], outputs["findings"]) == ("skipped", "unchanged", "1")
    assert (len(model.requests), len(github.writes)) == (asked, writes)


def test_a_finding_is_counted_until_its_line_changes_or_it_is_resolved(runner, github, model):
    pull = github.open_pull({"new.py": "0\n1\n"})

    def findings_after(files, *script):
        github.push(pull, files, "More")
        model.script(*script)
        result = runner.run(events.happened(github, pull, "synchronize"), skip_unchanged=True, **REVIEW)
        return result.outputs["findings"]

    other = call("mcp__github_inline_comment__create_inline_comment", path="new.py", line=2, body="One is odd.")
    assert findings_after({}, FINDING, say("One.")) == "1"
    assert findings_after({"new.py": "0\n1\n2\n"}, FINDING, other, say("Another.")) == "2"
    asked = len(model.requests)
    assert (findings_after({}), len(model.requests)) == ("2", asked)
    first, _ = github.posts_on(pull, "inline")
    resolve = call("mcp__github_inline_comment__resolve_thread", thread_id=first.id)
    assert findings_after({"new.py": "0\n2\n"}, resolve, say("None.")) == "0"


def test_a_jobs_second_step_is_not_skipped_for_the_first_and_does_not_fold_it(runner, github, model):
    pull = github.open_pull({"new.py": "0\n"})
    job = runner.job(events.happened(github, pull, "synchronize"))
    for answer in ("Security.", "Style."):
        model.script(say(answer))
        job.run(skip_unchanged=True, **REVIEW)
    assert [post.is_hidden for post in github.posts_on(pull)] == [False, False]


def test_a_dispatched_run_reviews_the_pull_request_as_it_was_when_the_run_began(runner, github, model):
    github.open_issue("Zero", "It must not be zero.")
    pull = github.open_pull({"new.py": "0\n"}, body="Closes #1")
    github.comment(pull, "In time.")
    run = github.add_run(pull.head_sha, [])
    github.comment(pull, "Too late.")
    model.script(FINDING, say("One finding."))
    runner.job(events.event(github), env={"GITHUB_RUN_ID": str(run.id)}).run(issue_number=pull.number, **REVIEW)

    prompt = model.requests[0].prompt
    assert [text in prompt for text in ("not be zero.", "\n+0\n", "In time.", "Too late.")] == [True, True, True, False]
    assert github.posts_on(pull, "inline") and "One finding." in answers(github)[0]


def test_a_number_that_names_nothing_or_a_fork_that_has_moved_stops_the_run(runner, github, model):
    pull = github.open_pull({"new.py": ""}, fork="bob/widgets", by="bob")
    run = github.add_run(pull.head_sha, [])
    github.push(pull, {"new.py": "later"})
    errors = [
        runner.job(events.event(github), env={"GITHUB_RUN_ID": str(run.id)})
        .run(issue_number=number, **REVIEW)
        .errors[0]
        for number in (99, pull.number)
    ]
    assert "`issue_number` is 99" in errors[0] and "The fork was pushed to" in errors[1] and not model.requests


def test_a_fork_that_has_left_the_commit_of_the_upstream_run_stops_the_run(runner, github, model):
    pull = github.open_pull({"new.py": ""}, fork="bob/widgets", by="bob")
    event = completed(github, github.add_run(pull.head_sha, []))
    event.payload["workflow_run"]["head_repository"] = {"full_name": pull.fork}
    github.push(pull, {"new.py": "later"})
    assert "The fork was pushed to" in runner.run(event, issue_number=pull.number, **REVIEW).errors[0]
