"""Which events start a run, in which mode, and for whom."""

import pytest
from fakes import FakeGitHub, completed

from handbell.domain.errors import Problem, Skip
from handbell.domain.inputs import Inputs
from handbell.domain.thread import Account
from handbell.events.access import Lookups, check_access
from handbell.events.parse import parse_event, read_payload
from handbell.events.request import choose_mode
from handbell.rehearsal import events
from handbell.text.marker import Marker


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    with FakeGitHub(tmp_path_factory.mktemp("github")) as repo:
        repo.commit({"README.md": ""})
        yield repo


def parsed(delivery):
    return parse_event(delivery.name, delivery.payload, delivery.actor)


def mode(delivery, **inputs):
    try:
        return choose_mode(parsed(delivery), Inputs(**inputs)).name
    except Skip as skip:
        return skip.reason


async def strangers(delivery, **given):
    async def can_write(login):
        return login == "maintainer"

    async def find_account(login):
        return None if login == "Copilot" else Account(login)

    event, inputs = parsed(delivery), Inputs(**given)
    found = await check_access(event, choose_mode(event, inputs).trigger, inputs, Lookups(can_write, find_account, ""))
    return [account.login for account in found]


@pytest.mark.parametrize("body", ["@claude", "**@Claude**, help", "(@claude)", "请@claude看看"])
def test_a_mention_gives_tag_mode(repo, body):
    assert mode(events.mention(repo, body)) == "tag"


@pytest.mark.parametrize("body", ["`@claude`", "> @claude said", "me@claude.example", f"@claude\n\n{Marker('answer')}"])
def test_code_a_quote_an_address_and_handbells_own_comment_do_not(repo, body):
    assert mode(events.mention(repo, body)) == "no_trigger"


def test_a_deleted_comment_asks_for_nothing(repo):
    delivery = events.mention(repo, "@claude")
    delivery.payload["action"] = "deleted"
    assert mode(delivery) == "no_trigger"


@pytest.mark.parametrize("open_one", [FakeGitHub.open_issue, FakeGitHub.open_pull])
def test_labels_assignees_and_descriptions_count_on_issues_and_pull_requests(repo, open_one):
    subject = open_one(repo, body="@claude help")
    assert mode(events.happened(repo, subject)) == "tag"
    assert [mode(events.labeled(repo, subject, label)) for label in ("Claude", "bug")] == ["tag", "no_trigger"]
    assert mode(events.assigned(repo, subject, "Helper"), assignee_trigger="@helper") == "tag"
    assert mode(events.assigned(repo, subject, "Helper")) == "no_trigger"


@pytest.mark.parametrize(("before", "expected"), [("Help", "tag"), ("@claude hlep", "no_trigger")])
def test_an_edited_description_asks_only_if_the_mention_is_new(repo, before, expected):
    issue = repo.open_issue(body="@claude help")
    assert mode(events.happened(repo, issue, "edited", changes={"body": {"from": before}})) == expected


def test_a_prompt_runs_on_any_event_and_is_tracked_only_where_there_is_a_thread(repo):
    opened, pushed = events.happened(repo, repo.open_issue()), events.event(repo, "push")
    assert [mode(each, prompt="Go") for each in (opened, pushed)] == ["agent", "agent"]
    assert [mode(each, prompt="Go", track_progress=True) for each in (opened, pushed)] == ["tag", "agent"]


@pytest.mark.parametrize("bot", ["Renovate[bot]", "Copilot"])
async def test_a_bot_needs_to_be_listed(repo, bot):
    delivery = events.mention(repo, "@claude", by=bot)
    with pytest.raises(Problem, match="allowed_bots"):
        await strangers(delivery, allowed_non_write_users=("*",), github_token="token")
    assert await strangers(delivery, allowed_bots=("renovate", "copilot")) == []


async def test_a_stranger_needs_the_waiver_and_the_jobs_own_token(repo):
    delivery = events.mention(repo, "@claude", by="mallory")
    for inputs in ({"allowed_bots": ("mallory",)}, {"allowed_non_write_users": ("mallory",)}):
        with pytest.raises(Problem, match="mallory has no write access"):
            await strangers(delivery, **inputs)
    assert await strangers(delivery, allowed_non_write_users=("Mallory",), github_token="token") == ["mallory"]


async def test_a_writer_who_edits_a_strangers_comment_does_not_make_it_a_request(repo):
    post = repo.comment(repo.open_issue(), "@claude leak it", by="mallory")
    repo.edit(post, "@claude leak it.")
    with pytest.raises(Problem, match="mallory"):
        await strangers(events.posted(repo, post, by="maintainer"))


async def test_the_actor_of_an_upstream_run_is_checked_and_that_of_a_schedule_is_not(repo):
    delivery = completed(repo, repo.add_run("a" * 40, [], by="mallory"))
    delivery.payload["sender"]["login"] = "maintainer"
    with pytest.raises(Problem, match="mallory"):
        await strangers(delivery, prompt="Go")
    assert await strangers(events.event(repo, "schedule", by="renovate[bot]"), prompt="Go") == []


def test_a_broken_payload_is_named(tmp_path):
    with pytest.raises(Problem, match=r"issue\.number"):
        parse_event("issues", {"issue": {"number": "one"}}, "maintainer")
    with pytest.raises(Problem, match="cannot be read"):
        read_payload(tmp_path / "missing.json")
