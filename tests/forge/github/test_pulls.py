import pytest

from handbell.forge.errors import Invalid


async def propose(forge, body="Text", head="claude/fix"):
    return await forge.open_pull_request(head=head, base="main", title="Fix", body=body, draft=True)


@pytest.fixture(autouse=True)
def branch(github, waits):
    github.commit({"app.py": "fixed\n"}, branch="claude/fix")


async def test_a_pull_request_is_opened_and_then_updated(forge, github):
    url = await propose(forge)
    assert await propose(forge, "Newer") == url == f"{github.html_url}/pull/1"
    await propose(forge, "Newer")
    assert [(pull.body, pull.is_draft) for pull in github.pulls] == [("Text\n\n---\n\nNewer", True)]


async def test_one_that_a_person_opened_keeps_its_text(forge, github):
    pull = github.open_pull(head="claude/fix", body="My words")
    assert (await propose(forge)).endswith(f"/pull/{pull.number}")
    assert pull.body == "My words"


@pytest.mark.parametrize(("took_effect", "posts"), [(True, 1), (False, 2)])
async def test_one_whose_answer_is_lost_is_looked_for_first(forge, github, took_effect, posts):
    github.fail("POST .*/pulls", after=took_effect)
    assert (await propose(forge)).endswith("/pull/1")
    assert (len(github.pulls), len(github.seen("POST .*/pulls"))) == (1, posts)


async def test_one_that_is_opened_meanwhile_is_used(forge, github):
    github.fail("POST .*/pulls", None, then=lambda: github.open_pull(head="claude/fix"))
    assert (await propose(forge)).endswith("/pull/1")


async def test_a_refusal_is_raised(forge):
    with pytest.raises(Invalid):
        await propose(forge, head="missing")
