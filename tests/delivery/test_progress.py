import asyncio
import threading

import pytest
from working import edited

from handbell.agent.transcript import Transcript
from handbell.delivery import progress
from handbell.delivery import reply as reply_module
from handbell.delivery.reply import Reply
from handbell.domain.ledger import Ledger


@pytest.fixture
async def reply(delivery, forge):
    reply = Reply(delivery.services, delivery.run.request, forge)
    await reply.show_progress()
    return reply


@pytest.fixture
def no_pause(monkeypatch):
    monkeypatch.setattr(reply_module, "PROGRESS_SECONDS", 0)
    monkeypatch.setattr(progress, "PROGRESS_SECONDS", 0)


async def test_it_names_files_and_programs_and_the_answer_comes_after_a_slow_edit(github, job, log, no_pause, reply):
    transcript, ledger = Transcript(job.temp / "transcript.json", log), Ledger()
    calls = [
        ("Grep", {"pattern": "private"}),
        ("Write", {"file_path": "app.py", "content": "private"}),
        ("Bash", {"command": "KEY=private ./bin/check private && npm run private"}),
    ]
    content = [{"type": "tool_use", "name": name, "input": arguments} for name, arguments in calls]
    transcript.add({"type": "assistant", "message": {"id": "1", "content": content}})
    for path in (job.workspace / "app.py", job.temp / "private.txt"):
        ledger.add(edited(path, created=False))
    arrived = threading.Event()
    github.fail("PATCH", None, delay=0.2, then=arrived.set)

    with progress.showing_progress(reply, transcript, ledger, job.workspace):
        await asyncio.to_thread(arrived.wait, 30)
    await reply.close("The answer.")

    comment = github.posts[-1]
    assert comment.body.startswith("The answer.")
    assert comment.earlier_bodies[1].splitlines()[2:5] == [
        "- Edited `app.py`",
        "- Read or searched 1 time",
        "- Started 1 command, now `check`, `npm`",
    ]
    assert "private" not in comment.earlier_bodies[1]


async def test_no_edit_follows_close_on_another(github, reply):
    await reply.show_activity("- Edited")
    assert not github.seen("PATCH")


async def test_only_news_is_shown_and_the_agents_own_text_stays(github, no_pause, reply):
    await reply.show_progress("My plan")
    for _ in range(2):
        await reply.show_activity("- Edited")
    assert len(github.seen("PATCH")) == 2 and "- Edited\n\nMy plan" in github.posts[-1].body


async def test_an_edit_that_fails_is_not_repeated_and_the_answer_arrives(github, no_pause, reply):
    github.fail("PATCH", 502)
    for activity in ("- Read", "- Edited"):
        await reply.show_activity(activity)
    await reply.close("The answer.")
    assert len(github.seen("PATCH")) == 2 and github.posts[-1].body.startswith("The answer.")


async def test_an_answer_that_cannot_be_edited_in_is_posted_anew(github, reply):
    github.fail("PATCH", 422)
    await reply.close("The answer.")
    await reply.continue_with([])
    assert [post.body.splitlines()[0] for post in github.posts] == ["@claude go", "The answer."]


async def test_no_form_of_the_comment_mentions_a_team(github, reply):
    await reply.show_progress("cc @acme/everyone")
    await reply.close("cc @acme/everyone")
    await reply.continue_with(["cc @acme/everyone"])
    assert [request.json["body"].count("@\u2060acme/everyone") for request in github.writes[1:]] == [1, 1, 1]
