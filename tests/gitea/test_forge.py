"""The calls of the `Forge` protocol that a whole run does not show."""

import pytest

from handbell.auth.tokens import GivenToken
from handbell.domain.ledger import Finding
from handbell.forge.ci_logs import failed_jobs
from handbell.forge.connect import connect
from handbell.forge.errors import Forbidden, Invalid, NotFound
from handbell.forge.gitea import ci
from handbell.rehearsal.bare import LocalGit

PNG = b"\x89PNG\r\n\x1a\n and so on"


@pytest.fixture
def connect_as(repo, runner, people, http):
    repo.add_workflow("ask", ["workflow_dispatch"])

    async def connect_as(login=""):
        """Starts a job, and returns its forge with the job's token or a person's."""
        repo("POST", "actions/workflows/ask.yml/dispatches", {"ref": "main"})
        task = runner.next_task()
        job = await connect(http, task.job, GivenToken(task.token)).complete_job()
        return connect(http, job, GivenToken(people[login].token if login else task.token))

    return connect_as


async def test_refs_are_not_taken_for_others_that_begin_alike(gitea, repo, people, connect_as, tmp_path):
    forge, main = await connect_as(), repo.branches()["main"]
    longer = repo.commit({"a": "b"}, new_branch="fix/it#2")
    assert [await forge.branch_tip(name) for name in ("fix", "fix/it", "fix/it#2")] == [None, None, longer]
    git = LocalGit(tmp_path)
    git("init")
    git("commit", "--allow-empty", "--message=Unrelated")
    git("push", gitea.url.replace("//", f"//writer:{people['writer'].token}@") + f"/{repo.name}", "HEAD:refs/heads/new")
    others = (longer, main, git("rev-parse", "HEAD"), "1" * 40)
    assert [await forge.is_ancestor(main, commit) for commit in others] == [True, True, False, False]
    assert not await forge.is_ancestor(longer, main)


async def test_a_pull_request_is_opened_once_and_only_with_a_personal_token(repo, connect_as):
    repo.open_pull({"other.py": "x\n"}, head="other")
    repo.commit({"app.py": "fixed\n"}, new_branch="claude/fix")
    wanted = {"head": "claude/fix", "base": "main", "title": "Fix", "draft": False}
    with pytest.raises(Forbidden, match="personal token"):
        await (await connect_as()).open_pull_request(body="Text", **wanted)
    forge = await connect_as("helper")
    urls = {await forge.open_pull_request(body=body, **wanted) for body in ("Text", "More")}
    assert urls == {f"{forge.job.page}/pulls/2"} and repo("GET", "pulls/2")["body"] == "Text\n\n---\n\nMore"
    assert not await forge.was_merged("claude/fix")
    repo.merge(2)
    assert await forge.was_merged("claude/fix") and not await forge.was_merged("other")
    assert (await forge.pull_request(2)).is_merged


async def test_a_long_thread_comes_whole_and_a_reply_joins_its_finding(repo, connect_as):
    forge, number = await connect_as(), repo.open_pull({"app.py": "def add(a, b):\n    return b - a\n"})
    for count in range(6):
        repo.comment(number, f"Comment {count}")
        repo.review(number, f"Review {count}")
    repo("POST", f"pulls/{number}/requested_reviewers", {"reviewers": ["helper"]})
    repo.review(number, "", comments=[{"path": "app.py", "old_position": 2, "body": "A person's"}])
    thread = await forge.thread(number, is_pull=True)
    finding = Finding(path="app.py", line=2, side="LEFT", body="Mine", fingerprint="f")
    posted = await forge.post_finding(thread, thread.pull.head_sha, finding)
    await forge.post_comment(number, "My reply", reply_to=posted.id)

    thread = await forge.thread(number, is_pull=True)

    assert (len(thread.comments), len(thread.reviews), thread.pull.commit_count) == (6, 9, 1)
    said = [(each.side, each.line, [post.body.split("\n")[0] for post in each.posts]) for each in thread.review_threads]
    assert said == [("LEFT", 2, ["A person's"]), ("LEFT", 2, ["Mine", "My reply"])]


async def test_a_thumbs_down_dismisses_a_finding_if_its_giver_is_known_to_have_write_access(repo, connect_as):
    forge, number = await connect_as("owner"), repo.open_pull({"app.py": "new\n"})
    thread = await forge.thread(number, is_pull=True)
    posted = await forge.post_finding(thread, thread.pull.head_sha, Finding(path="app.py", line=1, body="Mine"))
    states = []
    for login, content in (("writer", "+1"), ("stranger", "-1"), ("writer", "-1")):
        repo("POST", f"issues/comments/{posted.id}/reactions", {"content": content}, by=login)
        states += [each.state for each in (await forge.thread(number, is_pull=True)).review_threads]
    assert states == ["open", "open", "dismissed"]


async def test_a_review_publishes_neither_a_persons_draft_nor_a_refused_attempt(repo, connect_as):
    number = repo.open_pull({"app.py": "new\n"})
    finding = Finding(path="app.py", line=1, side="RIGHT", body="Mine", fingerprint="f")

    async def review(forge, verdict):
        thread = await forge.thread(number, is_pull=True)
        await forge.post_review(thread, thread.pull.head_sha, verdict, "Text", [finding], shown="")

    private = [{"path": "app.py", "new_position": 1, "body": "Private"}]
    draft = repo.review(number, "Unsure", "PENDING", private, by="helper")
    for login in ("", "helper"):
        with pytest.raises(Invalid, match="has a pending review"):
            await review(await connect_as(login), "approve")
    await review(await connect_as("member"), "comment")
    assert repo("GET", f"pulls/{number}/reviews/{draft['id']}", by="helper")["state"] == "PENDING"
    repo("DELETE", f"pulls/{number}/reviews/{draft['id']}", by="helper")

    repo("PATCH", f"pulls/{number}", {"state": "closed"})
    forge = await connect_as()
    with pytest.raises(Invalid, match="closed"):
        await review(forge, "request_changes")
    await review(forge, "comment")
    assert [comment["user"]["login"] for comment in repo.line_comments(number)] == ["member", "gitea-actions"]


async def test_a_private_repositorys_images_need_a_personal_token(repo, connect_as):
    repo("PATCH", "", {"private": True})
    number, warnings = repo.open_issue(), []
    uuid = repo("POST", f"issues/{number}/assets", files={"attachment": ("shot.png", PNG)})["uuid"]
    sources = [(None, f"![shot](/attachments/{uuid})")]
    assert not await (await connect_as()).download_images(number, sources, warnings.append)
    assert "personal token" in warnings[0]
    images = await (await connect_as("helper")).download_images(number, sources, warnings.append)
    assert images[f"/attachments/{uuid}"].read_bytes() == PNG


async def test_a_run_is_found_among_those_of_other_repositories(repo, people, runner, connect_as, monkeypatch):
    repo.add_workflow("test", {"push": {"branches": ["feature"]}})
    sha = repo.commit({"a": "b"}, new_branch="feature")
    task = runner.next_task()
    task.finish("It broke.", succeeded=False)
    fork = people["writer"]("POST", f"repos/{repo.name}/forks", {})["full_name"]
    people["writer"]("PATCH", f"repos/{fork}", {"has_actions": True})
    for _ in range(2):
        people["writer"]("POST", f"repos/{fork}/actions/workflows/ask.yml/dispatches", {"ref": "main"})
    for state in ("pending", "success"):
        repo("POST", f"statuses/{sha}", {"context": "scan", "state": state})

    for login in ("owner", ""):  # the first may list runs, and the job must search
        forge = await connect_as(login)
        job_ci, [failed] = forge.ci, await failed_jobs([forge], sha, str)
        assert "It broke." in failed.log
        assert [(run.id, run.conclusion) for run in await job_ci.runs(sha, 10)] == [
            (int(task.context["run_id"]), "failure")
        ]
    assert [(status.name, status.conclusion) for status in await job_ci.statuses(sha, 10)] == [("scan", "success")]
    for missing in (job_ci.jobs(10**6, 10), anext(job_ci.log(10**6))):
        with pytest.raises(NotFound):
            await missing
    monkeypatch.setattr(ci, "SEARCH_LIMIT", 1)
    assert [(run.id, run.conclusion) for run in await job_ci.runs(sha, 10)] == [(None, "failure")]


async def test_a_pull_request_comes_with_the_issues_that_it_closes(repo, connect_as):
    issue = repo.open_issue("It subtracts.")
    number = repo.open_pull({"a": "b"}, body=f"Fixes #{issue}, closes #2 and resolves #99.")
    thread = await (await connect_as()).thread(number, is_pull=True)
    assert thread.description.title == "Change" and [each.description.body for each in thread.closes] == [
        "It subtracts."
    ]
