from datetime import timedelta

import pytest

from handbell.auth.tokens import GivenToken
from handbell.domain.ledger import Ledger, Withheld
from handbell.forge.connect import connect
from handbell.forge.errors import Forbidden, NotFound
from handbell.forge.write_gate import WriteGate

BOT = "github-actions[bot]"
pytestmark = pytest.mark.usefixtures("waits")


async def test_a_comment_is_posted_edited_and_deleted(forge, github):
    issue = github.open_issue()
    comment = await forge.post_comment(issue.number, "Working")
    assert await forge.edit_comment(comment, "Done") == comment
    assert [(post.id, post.body) for post in github.posts_on(issue)] == [(comment.id, "Done")]
    await forge.delete_comment(comment)
    await forge.delete_comment(comment)
    with pytest.raises(NotFound):
        await forge.edit_comment(comment, "Too late")


@pytest.mark.parametrize("status", [502, 0])
@pytest.mark.parametrize("took_effect", [True, False])
async def test_a_comment_whose_answer_is_lost_appears_once(forge, github, status, took_effect):
    issue = github.open_issue()
    github.fail("POST .*/comments", status, after=took_effect)
    comment = await forge.post_comment(issue.number, "The answer\n")
    assert [post.id for post in github.posts_on(issue)] == [comment.id]


async def test_a_reply_whose_answer_is_lost_appears_once_in_its_thread(forge, github):
    pull = github.open_pull({"app.py": "new\n"})
    first = github.inline(pull, "Why?", "app.py", 1)
    github.fail("POST .*/replies", after=True)
    reply = await forge.post_comment(pull.number, "Because", reply_to=first.id)
    await forge.edit_comment(reply, "Because.")
    assert [(post.body, post.reply_to) for post in github.posts_on(pull, "inline")[1:]] == [("Because.", first.id)]


async def test_an_earlier_runs_identical_comment_is_not_taken_for_ours(forge, github):
    issue = github.open_issue()
    earlier = github.comment(issue, "Looks good", by=BOT)
    earlier.edited_at = earlier.created_at + timedelta(days=1)  # `since` goes by the last edit
    github.fail("POST .*/comments")
    assert (await forge.post_comment(issue.number, "Looks good")).id != earlier.id


async def test_someone_elses_identical_comment_is_not_taken_for_ours(forge, github):
    issue = github.open_issue()
    github.fail("POST .*/comments", then=lambda: github.comment(issue, "Looks good", by="github-actions"))
    comment = await forge.post_comment(issue.number, "Looks good")
    assert github.post(comment.id).author.login == BOT


async def test_this_runs_previous_identical_comment_is_not_taken_for_the_new_one(forge, github):
    issue = github.open_issue()
    github.fail("POST .*/comments", nth=2)
    posted = [await forge.post_comment(issue.number, "Same") for _ in range(2)]
    assert [post.id for post in github.posts_on(issue)] == [comment.id for comment in posted]


async def test_a_dry_runs_comment_can_be_edited(http, job, github, secrets):
    gate = WriteGate(connect(http, job, GivenToken(job.token)), ledger := Ledger(), secrets, dry_run=True)
    forge = connect(http, job, GivenToken(job.token), gate=gate)
    await forge.edit_comment(await forge.post_comment(1, "Working"), "Done")
    assert ([entry.text for entry in ledger.all(Withheld)], github.requests) == (["Working", "Done"], [])


async def test_a_dry_run_withholds_only_what_would_be_allowed(http, job, secrets):
    gate = WriteGate(connect(http, job, GivenToken(job.token)), ledger := Ledger(), secrets, dry_run=True)
    with pytest.raises(Forbidden):
        await connect(http, job, GivenToken(job.token), gate=gate).for_tools().post_comment(1, "Too early")
    assert not ledger.gate_withheld
