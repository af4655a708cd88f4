import hashlib
import math
import subprocess

import httpx2
import pytest
from fakes import WorkflowJob

from handbell.forge.github.threads import fetch_thread

TWO_HUNKS = "".join(f"line {number}\n" for number in range(1, 31))


@pytest.fixture
def api(github):
    headers = {"Authorization": f"Bearer {github.issue_token()}"}
    with httpx2.Client(base_url=f"{github.api_url}/repos/{github.name}/", headers=headers) as api:
        yield api


@pytest.fixture
def pull(github):
    github.commit({"long.txt": TWO_HUNKS})
    return github.open_pull({"long.txt": TWO_HUNKS.replace("line 2\n", "two\n").replace("line 29\n", "last\n")})


def test_a_route_that_is_not_served_says_so(api):
    answer = api.get("releases")
    assert answer.status_code == 404
    assert "The local GitHub does not serve GET /repos/acme/widgets/releases" in answer.text


def test_a_field_that_is_not_served_says_so(github, api):
    answer = api.post(github.graphql_url, json={"query": "{ viewer { login company } }"}).json()
    assert answer["data"]["viewer"] == {"login": "github-actions[bot]", "company": None}
    assert answer["errors"][0]["message"] == "The local GitHub does not serve User.company."


def test_a_token_can_do_only_what_it_may_and_only_while_it_lives(github, api):
    github.open_issue(), github.open_pull({"new": "new\n"})
    token = github.issue_token(permissions={"issues": "write", "pull_requests": "read"})
    api.headers["Authorization"] = f"token {token}"
    assert [api.post(f"issues/{n}/comments", json={"body": "Hi"}).status_code for n in (1, 2)] == [201, 403]
    github.expire(token)
    assert api.get("issues/1").status_code == 401


def test_lists_are_paged_with_links(github, api):
    issue = github.open_issue()
    for number in range(5):
        github.comment(issue, str(number))
    first = api.get("issues/1/comments", params={"per_page": 3})
    second = api.get(first.links["next"]["url"])
    assert [comment["body"] for comment in first.json() + second.json()] == list("01234")
    assert "next" not in second.links


@pytest.mark.parametrize(("length", "status"), [(65_536, 201), (65_537, 422), (0, 422)])
def test_a_body_has_a_limit(github, api, length, status):
    github.open_issue()
    assert api.post("issues/1/comments", json={"body": "é" * length}).status_code == status


@pytest.mark.parametrize(
    ("place", "status"),
    [
        ({"line": 2}, 200),
        ({"line": 2, "side": "LEFT"}, 200),
        ({"start_line": 1, "line": 5}, 200),
        ({"line": 15}, 422),
        ({"start_line": 2, "line": 29}, 422),
        ({"start_line": 3, "line": 3}, 422),
        ({"path": "app.py", "line": 1}, 422),
    ],
)
def test_one_misplaced_comment_rejects_the_whole_review(github, api, pull, place, status):
    comments = [{"path": "long.txt", "body": "Hm"} | where for where in ({"line": 29}, place)]
    assert api.post("pulls/1/reviews", json={"event": "COMMENT", "comments": comments}).status_code == status
    assert len(github.posts_on(pull, "inline")) == (2 if status == 200 else 0)


async def test_a_long_thread_is_read_through_graphql(github, client, pull):
    for number in range(130):
        github.comment(pull, str(number))
    github.reply(github.inline(pull, "Why?", "long.txt", 2), "Because.", by="helper[bot]")
    thread = await fetch_thread(client, pull.number, is_pull=True)
    assert [post.body for post in thread.comments] == [str(number) for number in range(130)]
    assert (thread.pull.additions, thread.pull.file_count, thread.pull.commit_count) == (2, 1, 1)
    (discussion,) = thread.review_threads
    assert [post.author.login for post in discussion.posts] == ["maintainer", "helper[bot]"]
    assert discussion.hunk.endswith("+two")


def test_a_fault_strikes_the_chosen_request_before_or_after_its_effect(github, api):
    issue = github.open_issue()
    github.fail("POST .*/comments", 500, nth=2)
    github.fail("POST .*/comments", 502, nth=3, after=True)
    assert [api.post("issues/1/comments", json={"body": body}).status_code for body in "abcd"] == [201, 500, 502, 201]
    assert [post.body for post in github.posts_on(issue)] == list("acd")
    assert len(github.writes) == 4


def test_a_fault_can_break_the_connection(github, api):
    github.fail(status=0, times=math.inf)
    with pytest.raises(httpx2.TransportError):
        api.get("labels")


def test_a_push_moves_the_pull_request_and_its_merge_ref(github, clone, pull):
    git = clone(ref="feature")
    git("commit", "--allow-empty", "-m", "More")
    git("push", "origin", "HEAD")
    assert pull.head_sha == git("rev-parse", "HEAD") == github.git.find("refs/pull/1/merge^2")
    git("fetch", "origin", "refs/pull/1/merge")
    assert git("rev-parse", "FETCH_HEAD") == pull.merge_sha


def test_only_a_conflicting_pull_request_lacks_a_merge_ref(github, pull):
    github.commit({"long.txt": TWO_HUNKS.replace("line 15\n", "middle\n")})
    assert {"two", "middle"} <= set(github.git.read("refs/pull/1/merge", "long.txt").split())
    github.commit({"long.txt": "rewritten\n"})
    assert github.git.refs("refs/pull/1/").keys() == {"head"}


def test_a_forks_branch_is_not_the_repositorys(github):
    pull = github.open_pull({"new": "new\n"}, head="main", fork="bob/widgets", by="bob")
    assert github.git.find("refs/pull/1/head") == pull.head_sha != github.git.find("main")


def test_git_needs_a_credential_and_obeys_protection(github, clone):
    git = clone(credentials="v4")
    git("commit", "--allow-empty", "-m", "More")
    github.git.refuse_pushes("Protected branch update failed", "main")
    with pytest.raises(subprocess.CalledProcessError, match="Protected branch"):
        git("push", "origin", "HEAD")
    git("push", "origin", "HEAD:other")
    github.expire()
    with pytest.raises(subprocess.CalledProcessError, match="could not read Username"):
        git("fetch")


def test_a_commit_is_made_through_the_git_data_api(github, api):
    start = github.git.find("main")
    blob = api.post("git/blobs", json={"content": "aGk=", "encoding": "base64"}).json()["sha"]
    entries = [{"path": "bin/run", "mode": "100755", "sha": blob}, {"path": "app.py", "mode": "100644", "sha": None}]
    tree = api.post("git/trees", json={"base_tree": start, "tree": entries}).json()["sha"]
    commit = api.post("git/commits", json={"tree": tree, "parents": [start], "message": "ConfigOverlay"}).json()["sha"]
    assert api.patch("git/refs/heads/main", json={"sha": commit}).is_success
    assert github.git("diff", "--summary", start, "main") == " delete mode 100644 app.py\n create mode 100755 bin/run"
    assert api.patch("git/refs/heads/main", json={"sha": start}).json()["message"] == "Update is not a fast forward"


def test_a_file_is_committed_through_the_contents_api(github, api):
    assert api.put("contents/docs/new.md", json={"message": "Add it", "content": "aGk="}).is_success
    assert github.git("log", "-1", "--format=%an: %s", "--name-only") == "github-actions[bot]: Add it\n\ndocs/new.md"
    assert github.git.read("main", "docs/new.md") == "hi"


def test_a_log_is_behind_a_signed_link_that_refuses_tokens(github, api):
    run = github.add_run(github.git.find("main"), [WorkflowJob(name="test", conclusion="failure", log="Boom")])
    link = api.get(f"actions/jobs/{run.jobs[0].id}/logs").headers["location"]
    assert api.get(link).status_code == 403
    del api.headers["Authorization"]
    assert api.get(link).text == "Boom"


def test_an_lfs_object_goes_up_and_comes_down(github, api):
    oid = hashlib.sha256(b"big").hexdigest()

    def link(operation):
        request = {"operation": operation, "objects": [{"oid": oid, "size": 3}]}
        batch = api.post(f"{github.html_url}.git/info/lfs/objects/batch", json=request).json()
        return batch["objects"][0]["actions"][operation]["href"]

    api.put(link("upload"), content=b"big", headers={"Authorization": ""})
    assert api.get(link("download"), headers={"Authorization": ""}).content == b"big"
