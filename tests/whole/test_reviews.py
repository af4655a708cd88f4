"""Reviews, and comments that a later run takes over."""

import pytest
from agent_steps import COMMIT, EDIT, answers
from fakes import Hang

from handbell.rehearsal import events
from handbell.rehearsal.repository import ACTIONS_BOT
from handbell.rehearsal.script import bash, call, say
from handbell.text.marker import Marker

REVIEW = {"prompt": "Review it", "claude_args": "--allowedTools mcp__github_inline_comment"}
SUGGESTION = "This divides by zero.\n\n```suggestion\n    return a / (b or 1)\n```"


def finding(path, line, body):
    return call("mcp__github_inline_comment__create_inline_comment", path=path, line=line, body=body)


def test_the_second_review_knows_the_first(runner, github, model):
    code = "def divide(a, b):\n    return a / b\n"
    pull = github.open_pull({"divide.py": code})
    model.script(finding("divide.py", 2, SUGGESTION), finding("app.py", 2, "This subtracts."), say("Two findings."))
    runner.run(events.happened(github, pull), **REVIEW)

    [review], [inline] = github.posts_on(pull, "review"), github.posts_on(pull, "inline")
    assert (review.commit, review.verdict, "This subtracts." in review.body) == (pull.head_sha, "COMMENTED", True)
    assert inline.body.startswith(SUGGESTION)

    github.reply(inline, "b is never zero.")
    github.push(pull, {"divide.py": f"import math\n\n{code}"})
    model.script(finding("divide.py", 4, SUGGESTION), resolve(inline))
    runner.run(events.happened(github, pull, "synchronize"), **REVIEW)

    assert "b is never zero." in model.requests[-1].prompt
    assert "already made this finding" in model.results[0].text
    assert (len(github.posts_on(pull, "inline")), inline.anchor.is_resolved) == (2, True)


@pytest.fixture
def open_finding(github):
    pull = github.open_pull({"divide.py": "def divide(a, b):\n    return a / b\n"})
    return github.inline(pull, f"Why?\n\n{Marker('finding')}", "divide.py", 2, by=ACTIONS_BOT)


def resolve(post):
    return call("mcp__github_inline_comment__resolve_thread", thread_id=post.id)


@pytest.mark.parametrize("protected", ["", "app.py"])
def test_a_thread_is_resolved_only_if_its_fix_is_pushed(runner, github, model, open_finding, protected):
    model.script(*EDIT, COMMIT + resolve(open_finding), say("Fixed."))
    runner.run(events.mention(github, "@claude fix it", open_finding.issue), protected_paths=protected)
    assert open_finding.anchor.is_resolved == (not protected)
    assert ("No thread was resolved" in answers(github)[-1]) == bool(protected)


def test_in_agent_mode_a_fix_that_stays_in_the_checkout_resolves_nothing(runner, github, model, open_finding):
    model.script(*EDIT, resolve(open_finding), say("Fixed."))
    tools = "--allowedTools mcp__github_inline_comment,Edit"
    result = runner.run(events.happened(github, open_finding.issue), prompt="Fix it", claude_args=tools)
    assert not open_finding.anchor.is_resolved and "No thread was resolved" in " ".join(result.notices)


def test_a_thread_stays_open_if_its_fix_was_denied(runner, github, model, open_finding):
    model.script(*EDIT, resolve(open_finding), say("I could not."))
    result = runner.run(events.happened(github, open_finding.issue), **REVIEW)
    assert not open_finding.anchor.is_resolved and "an edit failed or was denied" in " ".join(result.notices)


def test_a_run_that_fails_resolves_nothing(runner, github, model, open_finding):
    model.script(resolve(open_finding), bash("ls"), say("Out of turns."))
    runner.run(events.mention(github, "@claude fix it", open_finding.issue), claude_args="--max-turns 1")
    assert not open_finding.anchor.is_resolved and "the run did not succeed" in answers(github)[-1]


@pytest.mark.parametrize(("allowed", "warns"), [("true", True), ("touch made.txt", False)])
def test_a_denied_run_warns_only_if_it_did_nothing(runner, github, model, allowed, warns):
    model.script(bash("npm run format"), bash(allowed), say("I could not."))
    tools = f'--allowedTools "Bash({allowed}),Edit"'
    result = runner.run(events.happened(github, github.open_issue()), prompt="Format it", claude_args=tools)
    assert ("Add `Bash(npm run format:*)` to `--allowedTools`" in " ".join(result.warnings)) == warns


def test_each_job_keeps_one_sticky_comment(runner, github, model):
    event = events.happened(github, github.open_pull({"new.py": ""}))
    for name, text in (("style", "First"), ("security", "Second"), ("style", "Third")):
        model.script(say(text))
        runner.job(event, env={"GITHUB_JOB": name}).run(prompt="Review it", use_sticky_comment=True)
    assert [answer.splitlines()[2] for answer in answers(github)] == ["Third", "Second"]


def test_findings_that_are_held_are_posted_after_a_kill(runner, github, model):
    pull = github.open_pull({"divide.py": "def divide(a, b):\n    return a / b\n"})
    model.script(finding("divide.py", 2, "This divides by zero, @acme/all."), lambda asked: running.kill() or Hang())
    running = runner.job(events.happened(github, pull)).start(**REVIEW)
    assert running.wait().conclusion == "failure"
    [inline] = github.posts_on(pull, "inline")
    assert inline.body.startswith("This divides by zero, @\u2060acme/all.")


def test_a_step_that_strangers_can_start_is_not_told_to_allow_more(runner, github, model):
    model.script(bash("gh issue edit 1 --add-label bug"), say("I could not."))
    inputs = {"prompt": "Label it", "allowed_non_write_users": "*"}
    said = " ".join(runner.run(events.happened(github, github.open_issue()), **inputs).warnings)
    assert "only if they may have that power" in said and "Add `Bash" not in said
