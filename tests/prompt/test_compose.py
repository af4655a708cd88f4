"""The snapshots are the first message as the model reads it. A row of dashes separates its blocks."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from handbell.claude.args import parse_claude_args
from handbell.domain.inputs import Inputs
from handbell.domain.plan import Branch, FileChange
from handbell.domain.policy import SandboxPolicy
from handbell.events.parse import parse_event
from handbell.events.request import choose_mode
from handbell.forge.github.threads import fetch_thread
from handbell.policy.tool_request import ToolRequest
from handbell.policy.tools import plan_tools
from handbell.prompt.briefing import Briefing, EarlierReview
from handbell.prompt.compose import first_message
from handbell.prompt.discussion import read_discussion
from handbell.rehearsal import events
from handbell.rehearsal.repository import ACTIONS_BOT

CODE = {"divide.py": "def divide(a, b):\n    return a / b\n"}


@pytest.fixture
def compose(client, job):
    job = replace(job, folder=Path("/run"), server_url="https://github.com")

    async def compose(delivery, earlier_review=None, shell=False, unfinished="", **given):
        event, inputs = parse_event(delivery.name, delivery.payload, delivery.actor), Inputs(**given)
        subject, mode = event.subject, choose_mode(event, inputs)
        thread = await fetch_thread(client, subject.number, is_pull=subject.is_pull)
        name = thread.pull.head_ref if thread.pull else "claude/issue-1"
        args = parse_claude_args(inputs.claude_args)
        tools = ToolRequest(
            args=args, tag_mode=mode.gives_tools, on_pull=subject.is_pull, unasked_shell=shell, unfinished=unfinished
        )
        briefing = Briefing(
            job=job,
            inputs=inputs,
            event=event,
            tools=plan_tools(tools),
            nonce="0a1b2c3d",
            discussion=read_discussion(thread, event, inputs, job),
            pull=thread.pull and replace(thread.pull, head_sha="b" * 40),
            changes=(FileChange("divide.py", 2, 0), FileChange("uv.lock", 9, 1)) if thread.pull else None,
            diff={"divide.py": "@@ -0,0 +1,2 @@\n+def divide(a, b):\n+    return a / b"} if thread.pull else {},
            pull_template="## Risk" if inputs.create_pull_request == "true" else "",
            may_force=bool(thread.pull and mode.asker),
            sandbox=SandboxPolicy(applies=shell, shell=shell, commands_only_push=shell),
            earlier_review=earlier_review,
            branch=Branch(
                name=name, start="", base="main", side_prefix="", is_own=not thread.pull, unfinished=unfinished
            ),
        )
        return first_message(briefing, mode)

    return compose


def steady(prompt):
    text = "\n\n----------\n\n".join(prompt.blocks)
    return re.sub(r"\d{4}-\d\d-\d\d \d\d:\d\d", "2025-01-01 12:00", text)


def issue_mention(github):
    issue = github.open_issue("add subtracts", "`add(2, 1)` gives 1.", by="reporter", labels=["bug"])
    github.comment(issue, "Same here.", by="passer-by")
    return events.mention(github, "@claude please fix this", issue), {"shell": True, "create_pull_request": "true"}


def issue_label(github):
    return events.labeled(
        github, github.open_issue("add subtracts", "`add(2, 1)` gives 1.", by="reporter"), "claude"
    ), {"claude_args": "--allowedTools 'Bash(make test),Bash(pytest:*)'"}


def line_mention(github):
    first = github.inline(github.open_pull(CODE, "Add divide"), "Can `b` be zero?", "divide.py", 2, by="reviewer")
    return events.posted(github, github.reply(first, "@claude what do you think?")), {
        "shell": True,
        "unfinished": "claude/pr-1",
    }


def tracked_review(github):
    given = {"prompt": "Review this pull request.", "track_progress": True}
    given["claude_args"] = "--disallowedTools 'Bash(git push:*)'"
    github.open_issue("No way to divide", "We need `divide`.", by="reporter")
    return events.happened(github, github.open_pull(CODE, "Add divide", "For the calculator. Closes #1.")), given


def second_review(github):
    pull = github.open_pull(CODE, "Add divide")
    first = github.inline(pull, "This divides by zero.", "divide.py", 2, by=ACTIONS_BOT)
    github.reply(first, "Callers check that.")
    github.push(pull, {"README.md": "Divides."})
    earlier = EarlierReview(commit="a" * 40, changes=(FileChange("README.md", 1, 1),), findings=frozenset({first.id}))
    return events.happened(github, pull, "synchronize"), {"prompt": "Review it.", "earlier_review": earlier}


@pytest.mark.parametrize("arrange", [issue_mention, issue_label, line_mention, tracked_review, second_review])
async def test_the_prompt_matches_its_snapshot(github, compose, snapshot, arrange):
    delivery, given = arrange(github)
    text = steady(await compose(delivery, **given))
    assert text == snapshot(arrange.__name__, text)


@pytest.mark.parametrize(
    ("rule", "is_asked"), [("Bash(pytest:*)", True), ("Bash", True), ("Bash(gh pr diff:*)", False)]
)
async def test_a_reviewer_that_can_run_code_is_asked_to_reproduce_in_agent_mode_too(github, compose, rule, is_asked):
    delivery, tools = events.happened(github, github.open_pull(CODE)), f"mcp__github_inline_comment,{rule}"
    prompt = await compose(delivery, prompt="Review it.", claude_args=f"--allowedTools '{tools}'")
    assert ("reproduce" in steady(prompt)) == is_asked


async def test_a_huge_thread_is_cut_to_its_newest_posts_and_the_rest_can_be_read(github, compose):
    issue = github.open_issue(body="b" * 60_000)
    for number in range(600):
        github.comment(issue, f"Post {number}. " + "word " * 200)
    prompt = await compose(events.mention(github, "@claude " + "q" * 65_000, issue))

    text, [(path, rest)] = "".join(prompt.blocks), prompt.files.items()
    assert len(text) < 200_000
    assert ("Of 600 posts" in text, "Post 599." in text, "Post 0." in text, str(path) in text) == (
        True,
        True,
        False,
        True,
    )
    assert "Post 0." in rest and "b" * 60_000 in rest


async def test_comments_are_chosen_by_author_whatever_the_case(github, compose):
    issue = github.open_issue()
    for login in ("Alice", "bob", "helper[bot]"):
        github.comment(issue, f"From {login}", by=login)
    delivery = events.mention(github, "@claude hello", issue)

    async def shown(**given):
        return re.findall(r"From (\w+)", (await compose(delivery, **given)).blocks[0])

    assert await shown(exclude_comments_by_actor=("*[bot]", "BOB")) == ["Alice"]
    assert await shown(include_comments_by_actor=("alice", "bob"), exclude_comments_by_actor=("alice",)) == ["bob"]


async def test_a_slash_command_comes_last_and_only_from_the_one_who_asked(github, compose):
    issue = github.open_issue(body="@claude /deploy now", by="mallory")
    asked = await compose(events.mention(github, "@claude /review <!-- all -->12", issue))
    labeled = await compose(events.labeled(github, issue, "claude"))
    assert (asked.blocks[-1], labeled.blocks[-1].startswith("# How to work")) == ("/review 12", True)


async def test_a_linked_issue_is_shown_only_as_the_asker_could_have_seen_it(github, forge, job):
    github.open_issue(body="Plain<!-- hidden -->")
    github.open_issue(body="Filtered", by="bob")
    edited, renamed = github.open_issue(), github.open_issue()
    pull = github.open_pull(CODE, body="Fixes #1, fixes #2, fixes #3, fixes #4")
    delivery, inputs = events.mention(github, "@claude review", pull), Inputs(exclude_comments_by_actor=("bob",))
    github.edit(edited, "Swapped")
    renamed.renamed_at = github.now()

    def shown(thread):
        event = parse_event(delivery.name, delivery.payload, delivery.actor)
        linked = read_discussion(thread, event, inputs, job).linked
        return [(reference, issue.body) for reference, issue in linked.items()]

    thread = await forge.thread(pull.number, is_pull=True)
    assert shown(thread) == [("#1", "Plain")]
    elsewhere = [
        replace(thread.closes[0], repository=f"acme/{name}", is_private=name == "secret") for name in ("secret", "open")
    ]
    assert shown(replace(thread, closes=elsewhere)) == [("acme/open#1", "Plain")]
    github.edit(pull, "Now it fixes #1")
    assert shown(await forge.thread(pull.number, is_pull=True)) == []
