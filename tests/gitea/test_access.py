"""Who may ask, judged from the payloads that Gitea really sends."""

import json

import pytest

from handbell.auth.tokens import GivenToken
from handbell.boot.gate import may_trigger
from handbell.domain.inputs import Inputs
from handbell.events.parse import parse_event
from handbell.events.trigger import find_trigger
from handbell.forge.connect import connect
from handbell.rehearsal.bare import LocalGit

MAY_PUSH = {"owner": True, "writer": True, "member": True, "reader": False, "stranger": False}


@pytest.fixture
def next_event(runner, http):
    async def next_event(token=""):
        """Returns its trigger, if both the gate and the full check see one, and whether its actor may write."""
        task = runner.next_task()
        job, payload = task.job, task.context["event"]
        forge = connect(http, job, GivenToken(token or task.token))
        event = parse_event(job.event_name, await forge.translate_event(payload), job.actor)
        trigger = find_trigger(event, Inputs(assignee_trigger="helper"))
        assert not trigger or may_trigger(payload, phrase="", label="", assignee="helper"), json.dumps(payload)
        return trigger and trigger.kind, await forge.can_write(job.actor)

    return next_event


async def test_a_comment_and_an_opened_issue_say_whether_their_author_may_push(repo, next_event):
    repo.add_workflow("ask", {"issues": {"types": ["opened"]}, "issue_comment": None})
    for login, may_push in MAY_PUSH.items():
        repo.open_issue("@claude help", by=login)
        assert await next_event() == ("mention", may_push), login
        repo.comment(1, "@claude help", by=login)
        assert await next_event() == ("mention", may_push), login


async def test_a_reviewer_does_not_get_the_authors_access(repo, people, next_event):
    usual = {"pull_request_review": {"types": ["submitted"]}, "pull_request_review_comment": {"types": ["created"]}}
    repo.add_workflow("ask", usual)
    pull = repo.open_pull({"app.py": "new\n"})
    for login, token, expected in [
        ("stranger", "", None),
        ("stranger", people["owner"].token, None),
        ("writer", "", True),  # its author
        ("helper", "", None),
        ("helper", people["owner"].token, True),
    ]:
        repo.review(pull, "@claude help", "COMMENT" if login == "writer" else "APPROVED", by=login)
        assert await next_event(token) == ("mention", expected), login


async def test_a_review_that_comes_as_two_events_asks_once(repo, next_event):
    repo.add_workflow("ask", ["pull_request_review", "pull_request_review_comment"])
    repo.review(repo.open_pull({"app.py": "new\n"}), "@claude help", by="writer")
    assert {(await next_event())[0], (await next_event())[0]} == {"mention", None}


async def test_to_label_or_assign_a_writers_issue_proves_nothing(repo, people, next_event):
    label = repo("POST", "labels", {"name": "claude", "color": "#000000"})["id"]
    repo.add_workflow("ask", {"issues": {"types": ["labeled", "assigned"]}})
    for login, token, expected in [("reader", "", None), ("writer", "", True), ("helper", people["owner"].token, True)]:
        issue = repo.open_issue(by="writer")
        repo("POST", f"issues/{issue}/labels", {"labels": [label]}, by=login)
        assert await next_event(token) == ("label", expected), login
        repo("PATCH", f"issues/{issue}", {"assignees": ["helper"]}, by=login)
        assert await next_event(token) == ("assignment", expected), login


async def test_to_label_a_pull_request_is_not_taken_for_a_lack_of_access(repo, people, next_event):
    """Its payload says that nobody may push."""
    label = repo("POST", "labels", {"name": "claude", "color": "#000000"})["id"]
    repo.add_workflow("ask", {"pull_request": {"types": ["labeled", "assigned"]}})
    pull = repo.open_pull({"app.py": "new\n"}, by="writer")
    repo("POST", f"issues/{pull}/labels", {"labels": [label]}, by="writer")
    assert await next_event() == ("label", None)
    repo("PATCH", f"pulls/{pull}", {"assignees": ["helper"]}, by="writer")
    assert await next_event(people["owner"].token) == ("assignment", True)


async def test_to_own_a_fork_or_edit_the_wiki_proves_nothing(repo, people, next_event):
    """Both payloads say that somebody may push."""
    repo.add_workflow("ask", ["fork", "gollum"])
    people["stranger"]("POST", f"repos/{repo.name}/forks", {})
    assert await next_event() == (None, None)
    repo("POST", "wiki/new", {"title": "Home", "content_base64": "eA==", "message": "Start"}, by="writer")
    assert await next_event() == (None, None)


async def test_a_writers_act_lends_nothing_to_a_readers_issue(repo, runner, http):
    """If Gitea began to send the sender's permissions on these events, this would fail."""
    label = repo("POST", "labels", {"name": "claude", "color": "#000000"})["id"]
    issue = repo.open_issue(by="reader")
    repo.add_workflow("ask", ["issues"])
    for method, path, body in [
        ("POST", "/labels", {"labels": [label]}),
        ("PATCH", "", {"assignees": ["helper"]}),
        ("PATCH", "", {"body": "@claude help"}),
        ("PATCH", "", {"title": "@claude help"}),
        ("PATCH", "", {"state": "closed"}),
        ("PATCH", "", {"state": "open"}),
    ]:
        repo(method, f"issues/{issue}{path}", body)
        task = runner.next_task()
        assert not await connect(http, task.job, GivenToken(task.token)).can_write("reader"), body


async def test_to_push_to_a_pull_requests_branch_or_merge_it_proves_access(repo, next_event):
    repo.add_workflow("ask", {"pull_request": {"types": ["opened", "synchronize", "closed"]}})
    repo.open_pull({"app.py": "new\n"}, body="@claude review")
    assert await next_event() == ("mention", True)
    repo.commit({"app.py": "newer\n"}, branch="feature", by="member")
    assert await next_event() == (None, True)
    repo.merge(1)
    assert await next_event() == (None, True)


async def test_the_end_of_a_run_that_a_push_started_proves_access(repo, runner, next_event):
    repo.add_workflow("after", {"workflow_run": {"workflows": ["test"], "types": ["completed"]}})
    repo.add_workflow("test", {"push": {"branches": ["feature"]}})
    repo.commit({"a": "b"}, new_branch="feature", by="member")
    runner.next_task().finish(succeeded=False)
    assert await next_event() == (None, True)


async def test_a_pull_request_that_a_stranger_pushed_without_a_fork_counts_as_a_forks(
    gitea, repo, people, runner, http, tmp_path
):
    repo.add_workflow("ask", ["pull_request_target"])
    git, url = LocalGit(tmp_path), gitea.url.replace("//", f"//stranger:{people['stranger'].token}@")
    git("clone", f"{url}/{repo.name}", ".")
    for _ in ("opened", "synchronized"):
        git("commit", "--allow-empty", "--message=Mine")
        git("push", "origin", "HEAD:refs/for/main/topic")
        task = runner.next_task()
        forge = connect(http, task.job, GivenToken(task.token))
        event = parse_event("pull_request_target", await forge.translate_event(task.context["event"]), "stranger")
        pull = (await forge.thread(1, is_pull=True)).pull
        assert event.subject.pull.is_fork and pull.is_fork and pull.fork_pushed_at
        assert not await forge.can_write("stranger")


async def test_to_edit_a_writers_comment_does_not_lend_their_access(repo, next_event):
    comment = repo.comment(repo.open_issue(), "Hello", by="writer")
    repo.add_workflow("ask", ["issue_comment"])
    repo("PATCH", f"issues/comments/{comment['id']}", {"body": "@claude help"}, by="reader")
    assert await next_event() == ("mention", False)
