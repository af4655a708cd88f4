"""Reviews, and comments that a later run takes over."""

from agent_steps import answers
from fakes import Hang

from handbell.rehearsal import events
from handbell.rehearsal.script import call, say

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
    resolve = call("mcp__github_inline_comment__resolve_thread", thread_id=inline.id)
    model.script(finding("divide.py", 4, SUGGESTION), resolve)
    runner.run(events.happened(github, pull, "synchronize"), **REVIEW)

    assert "b is never zero." in model.requests[-1].prompt
    assert "already made this finding" in model.results[0].text
    assert (len(github.posts_on(pull, "inline")), inline.anchor.is_resolved) == (2, True)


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
