import asyncio
import gzip
import json
import signal

import httpx2
import pytest

from handbell.auth.tokens import GivenToken
from handbell.domain.errors import Problem
from handbell.domain.inputs import Inputs
from handbell.domain.ledger import Published, Pushed, Refused, Withheld
from handbell.domain.policy import PushPolicy
from handbell.domain.thread import Account, Event
from handbell.relay import call
from handbell.run.admit import validate
from handbell.text.marker import Marker

FILE = {"message": "Add", "content": "eA=="}
COMMIT = "mutation($input: CreateCommitOnBranchInput!) { c: createCommitOnBranch(input: $input) { commit { oid } } }"


@pytest.fixture
async def agent(start):
    return await start()


async def test_only_this_runs_placeholder_for_github_is_swapped(github, job, agent):
    own = github.issue_token("ann")
    for token in (own, agent.env["ANTHROPIC_API_KEY"]):
        await agent.api("GET", "/user", headers={"authorization": f"token {token}"})
        assert github.requests[-1].headers["authorization"] == f"token {token}"
    assert (await agent.api("GET", "~")).json()["full_name"] == "acme/widgets"
    assert job.token not in repr(agent.env)


async def test_a_copy_of_the_token_itself_meets_the_gate_too(github, job, agent):
    answer = await agent.api("DELETE", "~/git/refs/heads/main", headers={"authorization": f"token {job.token}"})
    assert (answer.status_code, github.writes) == (403, [])


async def test_paging_links_lead_back_to_the_relay(github, agent):
    github.open_issue()
    github.open_issue()
    page = await agent.api("GET", "~/issues?per_page=1")
    assert page.links["next"]["url"].startswith(agent.env["GITHUB_API_URL"])


async def test_a_redirect_elsewhere_is_handed_back_to_a_script(github, agent):
    github.fail("GET", 302, headers={"location": f"{github.url}/storage/logs/1"})
    assert (await agent.api("GET", "~/actions/jobs/1/logs")).headers["location"] == f"{github.url}/storage/logs/1"
    assert len(github.requests) == 1


async def test_clone_tokens_are_blanked_wherever_a_chunk_ends(github, agent):
    repositories = [{"name": "x" * (number % 97), "temp_clone_token": "SECRET" * 5} for number in range(5000)]
    github.fail("GET", 200, json=repositories)
    assert (await agent.api("GET", "/user/repos")).json() == [each | {"temp_clone_token": ""} for each in repositories]


async def test_the_token_cannot_be_revoked(github, agent):
    assert (await agent.api("DELETE", "/installation/token")).status_code == 403
    assert not github.requests


async def test_github_gets_what_was_judged_and_nothing_else(github, agent):
    github.commit({"a": "1"}, branch="work")
    body = b'{"branch": "main", "message": "Add", "content": "eA==", "branch": "work"}'
    await agent.api("PUT", "~/contents/x", content=body, headers={"x-http-method-override": "DELETE", "cookie": "a=b"})
    [write] = github.writes
    assert b"main" not in write.body
    assert not {"x-http-method-override", "cookie"} & set(write.headers)
    assert agent.ledger.all(Pushed) == [Pushed("acme/widgets", "refs/heads/work", github.git.refs()["work"])]


@pytest.mark.parametrize(
    ("method", "path", "content"),
    [
        ("PUT", "~/contents/x", json.dumps(FILE)),
        ("PUT", "/repos/ACME/Widgets/contents/x", json.dumps(FILE | {"branch": "main"})),
        ("PUT", "~/contents/x?branch=main", json.dumps(FILE | {"branch": "work"})),
        ("PUT", "~/contents/x", gzip.compress(json.dumps(FILE).encode(), mtime=0)),
        ("POST", "~/issues/../git/refs", '{"ref": "refs/tags/v1"}'),
        ("POST", "~/issues", "_method=DELETE"),
        ("POST", "~/issues", "[" * 5000),
        ("GET", "/../../acme/widgets/info/refs", ""),
        ("GET", "/copilot_internal/v2/token", ""),
        ("GET", "/graphql?query=mutation", ""),
        ("POST", "/GraphQL/", '{"query": "mutation { deleteRef }"}'),
    ],
    ids=lambda value: str(value)[:30],
)
async def test_ways_round_the_policy_reach_nothing(github, agent, method, path, content):
    answer = await agent.api(method, path, content=content)
    assert answer.is_client_error
    assert answer.json()["message"].startswith("handbell: ")
    assert not github.requests


async def test_a_large_json_body_is_refused_with_the_limit(agent):
    answer = await agent.api("POST", "~/git/blobs", content=b" " * (call.JSON_LIMIT + 1))
    assert (answer.status_code, "16 MiB" in answer.text) == (413, True)


async def test_a_branch_is_the_runs_own_only_if_github_made_it(github, agent):
    github.commit({"R": "r"}, branch="release")
    sha = github.git.refs()["main"]
    github.fail("POST .*/git/refs", 201)
    for name, status in (("release", 403), ("side", 200)):
        await agent.api("POST", "~/git/refs", {"ref": f"refs/heads/{name}", "sha": sha})
        assert (await agent.api("PATCH", f"~/git/refs/heads/{name}", {"sha": sha, "force": True})).status_code == status
    assert agent.ledger.all(Pushed) == [Pushed("acme/widgets", "refs/heads/side", sha)]


async def test_a_graphql_commit_goes_only_to_the_working_branch(github, agent):
    github.commit({"a": "1"}, branch="work")
    made = {"data": {"c": {"commit": {"oid": "not what GitHub confirms"}}}}
    github.fail("graphql", 200, json=made, then=lambda: github.commit({"x": "x"}, branch="work"))
    for name, status in (("main", 403), ("work", 200)):
        given = {
            "branch": {"repositoryNameWithOwner": "acme/widgets", "branchName": name},
            "expectedHeadOid": github.git.refs()[name],
            "message": {"headline": "Add"},
            "fileChanges": {"additions": [{"path": "x", "contents": "eA=="}]},
        }
        assert (await agent.graphql(COMMIT, input=given)).status_code == status
    assert agent.ledger.all(Pushed) == [Pushed("acme/widgets", "refs/heads/work", github.git.refs()["work"])]


async def test_a_node_id_is_looked_up_and_one_that_cannot_be_is_refused(github, prompted):
    ref = {"repository": {"nameWithOwner": "acme/widgets"}, "prefix": "refs/heads/", "name": "main"}
    github.fail("graphql", 200, json={"data": {"node": ref}})
    delete = 'mutation { deleteRef(input: {refId: "REF_1"}) { clientMutationId } }'
    assert "never forced or deleted" in (await prompted.graphql(delete)).text
    assert (await prompted.graphql(delete)).status_code == 403
    assert not github.writes


async def test_another_repositorys_default_branch_is_asked_for(github, prompted):
    github.fail("GET /repos/acme/docs$", 200, json={"default_branch": "trunk"}, times=2)
    assert (await prompted.api("DELETE", "/repos/acme/docs/git/refs/heads/trunk")).status_code == 403
    await prompted.api("DELETE", "/repos/acme/docs/git/refs/heads/main")
    assert [str(write) for write in github.writes] == ["DELETE /repos/acme/docs/git/refs/heads/main"]


async def test_updating_a_pull_request_is_a_move_of_its_branch(github, agent):
    pull = github.open_pull({"a": "1"})
    assert "not this run's branch" in (await agent.api("PUT", f"~/pulls/{pull.number}/update-branch")).text


async def test_posted_words_lose_secrets_and_markers_and_are_recorded(github, job, agent):
    issue, text = github.open_issue(), f"Use {job.token} <!-- kept -->{Marker(kind='answer')}"
    node = (await agent.api("GET", f"~/issues/{issue.number}")).json()["node_id"]
    posted = await agent.api("POST", f"~/issues/{issue.number}/comments", {"body": text})
    for value, variables in ((json.dumps(text), {}), ("$content", {"content": text})):
        add = f'addComment(input: {{subjectId: "{node}", body: {value}}}) {{ commentEdge {{ node {{ url }} }} }}'
        await agent.graphql(f"mutation{'($content: String!)' * bool(variables)} {{ {add} }}", **variables)
    assert [post.body for post in github.posts_on(issue)] == ["Use [REDACTED_GITHUB_TOKEN] <!-- kept -->"] * 3
    published = agent.ledger.all(Published)
    assert published[0] == Published("comment", posted.json()["html_url"])
    assert len({each.url for each in published if each.url}) == 3


async def test_what_github_refuses_is_recorded_as_refused(github, start):
    issue, agent = github.open_issue(), await start(credential=GivenToken(github.issue_token(read_only=True)))
    node = (await agent.api("GET", f"~/issues/{issue.number}")).json()["node_id"]
    await agent.api("POST", f"~/issues/{issue.number}/comments", {"body": "Hi"})
    await agent.graphql(f'mutation {{ addComment(input: {{subjectId: "{node}", body: "Hi"}}) {{ clientMutationId }} }}')
    refusals = [(each.publishes, "not accessible" in each.reason) for each in agent.ledger.all(Refused)]
    assert (refusals, agent.ledger.all(Published)) == ([(True, True)] * 2, [])


async def test_nothing_is_written_before_there_is_a_policy(github, start):
    agent = await start(PushPolicy())
    assert (await agent.api("POST", "~/issues", {"title": "Hi"})).status_code == 403
    assert not github.requests


async def test_an_expired_token_is_renewed_and_the_write_made_once(github, start, renewing):
    issue, agent = github.open_issue(), await start(credential=renewing)
    github.expire()
    assert (await agent.api("POST", f"~/issues/{issue.number}/comments", {"body": "Hi"})).status_code == 201
    assert len(github.posts_on(issue)) == 1


def test_a_dry_run_cannot_bypass_the_relay(job):
    with pytest.raises(Problem, match=r"dry_run.*bypass_relay"):
        validate(job, Inputs(dry_run=True, bypass_relay=("github",)), Event(name="push", actor=Account("ann")))


@pytest.mark.needs_gh
async def test_gh_reads_comments_and_opens_a_pull_request(github, tagged):
    issue = github.open_issue("Crash")
    output = await tagged.sh(f"""
        gh issue view {issue.number} --json title --jq .title; gh issue comment {issue.number} --body Hello
        git checkout -qb work; commit a; git push -qu origin HEAD; gh pr create --title Fix --body Fixes""")
    assert output.startswith("Crash\n")
    assert [each.what for each in tagged.ledger.all(Published)] == ["comment", "pull request"]
    assert (github.posts_on(issue)[0].body, github.pulls[0].title) == ("Hello", "Fix")


@pytest.mark.needs_gh
async def test_gh_is_told_why_it_is_refused(tagged):
    assert "You may push to work" in await tagged.sh(
        "gh api -X DELETE repos/acme/widgets/git/refs/heads/main", fails=True
    )


@pytest.mark.needs_gh
async def test_in_a_dry_run_gh_succeeds_and_writes_nothing(github, start, clone):
    clone()
    number, agent = github.open_pull({"a": "1"}).number, await start(dry_run=True)
    await agent.sh(f"""
        gh pr comment {number} --body One; gh api repos/acme/widgets/issues/{number}/comments -f body=Two
        gh pr review {number} --comment --body Three; gh issue create --title Four --body Five
        git checkout -qb work; commit a; git push -qu origin HEAD; gh pr create --title Six --body Seven""")
    texts = [each.text for each in agent.ledger.all(Withheld)]
    assert texts == ["One", "Two", "Three", "Four\n\nFive", "", "Six\n\nSeven"]
    assert (github.writes, agent.ledger.all(Published)) == ([], [])


async def test_the_relay_leaves_signals_alone_and_stops_with_a_request_hanging(github, start, capfd):
    handler, agent = signal.getsignal(signal.SIGTERM), await start()
    github.fail("GET", None, delay=3600)
    hanging = asyncio.create_task(agent.api("GET", "~"))
    while not github.requests:  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    assert signal.getsignal(signal.SIGTERM) is handler
    await agent.relay.proxy.stop()
    with pytest.raises(httpx2.TransportError):
        await hanging
    assert capfd.readouterr() == ("", "")
