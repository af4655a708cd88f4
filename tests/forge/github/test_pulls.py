import pytest

from handbell.forge.errors import Invalid
from handbell.forge.github.pulls import open_or_update


async def propose(client, body="Text", head="claude/fix"):
    return await open_or_update(client, head=head, base="main", title="Fix", body=body, draft=True)


@pytest.fixture(autouse=True)
def branch(github, waits):
    github.commit({"app.py": "fixed\n"}, branch="claude/fix")


async def test_a_pull_request_is_opened_and_then_updated(client, github):
    url = await propose(client)
    assert await propose(client, "Newer") == url == f"{github.html_url}/pull/1"
    await propose(client, "Newer")
    assert [(pull.body, pull.is_draft) for pull in github.pulls] == [("Text\n\n---\n\nNewer", True)]


async def test_one_that_a_person_opened_keeps_its_text(client, github):
    pull = github.open_pull(head="claude/fix", body="My words")
    assert (await propose(client)).endswith(f"/pull/{pull.number}")
    assert pull.body == "My words"


@pytest.mark.parametrize(("took_effect", "posts"), [(True, 1), (False, 2)])
async def test_one_whose_answer_is_lost_is_looked_for_first(client, github, took_effect, posts):
    github.fail("POST .*/pulls", after=took_effect)
    assert (await propose(client)).endswith("/pull/1")
    assert (len(github.pulls), len(github.seen("POST .*/pulls"))) == (1, posts)


async def test_one_that_is_opened_meanwhile_is_used(client, github):
    github.fail("POST .*/pulls", None, then=lambda: github.open_pull(head="claude/fix"))
    assert (await propose(client)).endswith("/pull/1")


async def test_a_refusal_is_raised(client):
    with pytest.raises(Invalid):
        await propose(client, head="missing")
