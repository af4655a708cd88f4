import math
import socket
import subprocess
import sys
import time
from dataclasses import replace

import pytest
from fakes import FakeGitHub

from handbell.auth.tokens import GivenToken
from handbell.domain.ledger import Ledger, Withheld
from handbell.forge import answers
from handbell.forge.connect import connect
from handbell.forge.errors import (
    Forbidden,
    ForgeError,
    Invalid,
    NotFound,
    RateLimited,
    Unauthorized,
    Unavailable,
    Unreachable,
)
from handbell.forge.github.client import GitHub
from handbell.forge.write_gate import WriteGate
from handbell.runner.http import open_http

SECONDARY = {"message": "You have exceeded a secondary rate limit."}


@pytest.fixture
def elsewhere(tmp_path):
    with FakeGitHub(tmp_path) as other:
        yield other


def spent(seconds):
    return {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(int(time.time()) + seconds)}


async def test_requests_say_who_asks_and_for_which_version(client, github, job):
    assert (await client.get("", page=None))["full_name"] == "acme/widgets"
    [request] = github.requests
    assert (request.path, request.query, request.token) == ("/repos/acme/widgets", {}, job.token)
    assert request.headers["user-agent"].startswith("handbell/")
    assert request.headers["x-github-api-version"] == "2022-11-28"


async def test_no_cookie_is_kept(client, github):
    github.fail(status=200, json={"a": 1}, headers={"Set-Cookie": "session=1"})
    await client.get("")
    await client.get("")
    assert "cookie" not in github.requests[1].headers


async def test_a_missing_file_of_extra_certificates_is_passed_over(github, tmp_path):
    async with open_http(str(tmp_path / "missing.pem")) as http:
        assert (await http.get(f"{github.api_url}/user")).status_code == 401


@pytest.mark.parametrize("status", [0, 500, 502, 503, 504])
async def test_a_passing_fault_is_tried_again_soon(client, github, waits, status):
    github.fail(status=status)
    assert (await client.get(""))["name"] == "widgets"
    assert len(waits) == 1
    assert waits[0] < 0.5


async def test_a_lasting_fault_is_tried_for_over_thirty_seconds(client, github, waits):
    github.fail(status=503, times=math.inf)
    with pytest.raises(Unavailable, match=r"GET /api/v3/repos/acme/widgets.*503") as caught:
        await client.get("")
    assert 30 < sum(waits) < 45
    assert caught.value.status == 503


@pytest.mark.parametrize(
    ("status", "kind"),
    [(400, Invalid), (401, Unauthorized), (403, Forbidden), (404, NotFound), (422, Invalid), (501, ForgeError)],
)
async def test_a_refusal_is_not_tried_again(client, github, waits, status, kind):
    github.fail(status=status)
    with pytest.raises(ForgeError) as caught:
        await client.get("")
    assert (type(caught.value), caught.value.status, len(github.requests)) == (kind, status, 1)


@pytest.mark.parametrize(
    ("errors", "detail"),
    [
        ([{"message": "Too long."}, {"field": "base", "code": "invalid"}], "Failed; Too long; base invalid"),
        (["Line could not be resolved"], "Failed; Line could not be resolved"),
        ("Only one\nstring", "Failed; Only one string"),
        (None, "Failed"),
    ],
)
async def test_every_shape_of_error_is_quoted(client, github, errors, detail):
    github.fail(status=422, json={"message": "Failed", "errors": errors})
    with pytest.raises(Invalid) as caught:
        await client.get("")
    assert caught.value.detail == detail
    assert detail in str(caught.value)


@pytest.mark.parametrize(
    ("method", "path", "permission"),
    [
        ("POST", "issues/1/comments", "`issues: write`"),
        ("PATCH", "issues/comments/1", "`pull-requests: write`"),
        ("POST", "pulls/1/reviews", "`pull-requests: write`"),
        ("PATCH", "git/refs/heads/issues", "`contents: write`"),
        ("GET", "actions/runs", "`actions: read`"),
        ("GET", "commits/abc/check-runs", "`checks: read`"),
    ],
)
async def test_a_missing_permission_is_named_as_a_workflow_spells_it(client, github, method, path, permission):
    github.fail(status=403, json={"message": "Resource not accessible by integration"})
    with pytest.raises(Forbidden) as caught:
        await (client.get(path) if method == "GET" else client.write(method, path, {}))
    assert permission in caught.value.remedy
    assert "forks and from Dependabot" in caught.value.remedy


async def test_a_refusal_that_no_permission_cures_names_the_setting(client, github):
    github.fail(status=403, json={"message": "GitHub Actions is not permitted to create or approve pull requests."})
    with pytest.raises(Forbidden, match="Allow GitHub Actions to create"):
        await client.write("POST", "pulls", {})


@pytest.mark.parametrize(
    ("status", "body", "headers", "wait"),
    [(403, SECONDARY, {"retry-after": "7"}, 7), (429, None, {"retry-after": "2"}, 2), (403, SECONDARY, {}, 60)],
)
async def test_a_secondary_limit_is_waited_out_even_for_a_post(client, github, waits, status, body, headers, wait):
    issue = github.open_issue()
    github.fail(status=status, json=body, headers=headers)
    await client.write("POST", "issues/1/comments", {"body": "Hi"})
    assert (waits, len(github.posts_on(issue))) == ([wait], 1)


async def test_a_primary_limit_that_ends_soon_is_waited_out(client, github, waits):
    github.fail(status=403, headers=spent(30))
    await client.get("")
    assert waits == [pytest.approx(30, abs=10)]


async def test_a_primary_limit_that_ends_later_names_the_reset(client, github, waits):
    headers = spent(900)
    github.fail(status=403, headers=headers)
    reset = time.strftime("%H:%M:%S UTC", time.gmtime(int(headers["x-ratelimit-reset"])))
    with pytest.raises(RateLimited, match=reset):
        await client.get("")
    assert not waits


async def test_limits_are_waited_for_a_minute_in_all(client, github, waits):
    github.fail(status=429, headers={"retry-after": "25"}, times=math.inf)
    with pytest.raises(RateLimited):
        await client.get("")
    assert waits == [25, 25]


@pytest.mark.parametrize(
    "error",
    [
        {"type": "RATE_LIMITED", "message": "Slow down"},
        {"type": "RATE_LIMIT", "message": "API rate limit already exceeded for installation ID 1."},
        {"message": "Something went wrong while executing your query."},
    ],
)
async def test_graphql_limits_and_faults_come_with_status_200(client, github, waits, error):
    github.fail(status=200, json={"errors": [error]}, headers=spent(20))
    assert (await client.graphql("viewer"))["viewer"]["login"] == "github-actions[bot]"
    assert len(waits) == 1


async def test_a_denied_detail_leaves_the_rest_of_the_data(client, github):
    data = {"repository": {"pullRequest": {"state": "OPEN", "headRepository": None}}}
    error = {"type": "FORBIDDEN", "path": ["repository", "pullRequest", "headRepository"], "message": "No"}
    github.fail(status=200, json={"data": data, "errors": [error]})
    assert await client.graphql("viewer") == data


@pytest.mark.parametrize(("name", "kind"), [("FORBIDDEN", Forbidden), ("NOT_FOUND", NotFound), (None, Invalid)])
async def test_an_error_that_takes_the_subject_with_it_is_raised(client, github, name, kind):
    error = {"type": name, "path": ["repository", "pullRequest", "commits"], "message": "No"}
    github.fail(status=200, json={"data": {"repository": {"pullRequest": None}}, "errors": [error]})
    with pytest.raises(kind):
        await client.graphql("viewer")


async def test_a_refused_mutation_names_the_permissions_to_write(client, github):
    github.fail(status=200, json={"errors": [{"type": "FORBIDDEN", "message": "Resource not accessible"}]})
    with pytest.raises(Forbidden, match="contents: write"):
        await client.graphql("resolve_thread", threadId="thread_1")


async def test_a_post_or_mutation_whose_answer_is_lost_is_not_repeated(client, github, waits):
    issue = github.open_issue()
    github.fail("POST", 502, after=True, times=2)
    with pytest.raises(Unavailable):
        await client.write("POST", "issues/1/comments", {"body": "Once"})
    with pytest.raises(Unavailable):
        await client.graphql("resolve_thread", threadId="thread_1")
    assert (len(github.requests), len(github.posts_on(issue))) == (2, 1)


async def test_a_post_that_was_never_sent_is_tried_again(http, job, waits, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        client = GitHub(http, replace(job, api_url=f"http://127.0.0.1:{deaf.getsockname()[1]}"), GivenToken("token"))
        monkeypatch.setattr(answers, "CALL_SECONDS", 10)  # some systems let such a connection wait
        with pytest.raises(Unreachable, match=r"127\.0\.0\.1"):
            await client.write("POST", "issues/1/comments", {"body": "Hi"})
    assert waits


async def test_half_a_character_does_not_lose_the_text(client, github):
    github.open_issue()
    assert (await client.write("POST", "issues/1/comments", {"body": "é \ud83d"}))["body"] == "é ?"


async def test_pages_are_followed_up_to_a_limit(client, github):
    issue = github.open_issue()
    bodies = [github.comment(issue, str(n)).body for n in range(250)]
    assert [comment["body"] for comment in await client.pages("issues/1/comments")] == bodies
    assert len(await client.pages("issues/1/comments", limit=120)) == 120
    assert len(github.requests) == 3 + 2


async def test_a_paging_link_cannot_lead_to_another_host(client, github, elsewhere):
    github.open_issue()
    github.fail(status=200, json=[1], headers={"Link": f'<{elsewhere.api_url}/items?page=2>; rel="next"'})
    assert await client.pages("issues/1/comments") == [1]
    assert (github.requests[1].query, elsewhere.requests) == ({"page": "2"}, [])


@pytest.mark.parametrize("status", [301, 302, 307])
async def test_a_renamed_repository_is_followed_with_method_and_body(http, job, github, status):
    issue = github.open_issue()
    github.fail("old", status, headers={"Location": f"{github.api_url}/repos/acme/widgets/issues/1/comments"})
    client = GitHub(http, replace(job, repository="acme/old"), GivenToken(job.token))
    await client.write("POST", "issues/1/comments", {"body": "Moved"})
    assert [post.body for post in github.posts_on(issue)] == ["Moved"]


async def test_a_redirect_to_another_host_or_in_a_circle_is_an_error(client, github, elsewhere):
    github.fail("POST", 307, headers={"Location": f"{elsewhere.api_url}/login"})
    github.fail("GET", 301, headers={"Location": f"{github.api_url}/again"}, times=math.inf)
    for call in (client.write("POST", "pulls", {}), client.get("")):
        with pytest.raises(ForgeError, match="redirected"):
            await call
    assert not elsewhere.requests


async def test_a_dry_run_reads_but_only_records_writes(http, job, github, secrets):
    gate = WriteGate(connect(http, job, GivenToken(job.token)), ledger := Ledger(), secrets, dry_run=True)
    client = GitHub(http, job, GivenToken(job.token), gate=gate)
    assert await client.write("POST", "issues/1/comments", {"body": "Hi"}) == {}
    assert await client.graphql("resolve_thread", threadId="thread_1") == {}
    assert await client.graphql("viewer")
    assert ledger.all(Withheld) == [Withheld("POST issues/1/comments", "Hi"), Withheld("GraphQL resolve_thread")]
    assert not github.writes


async def test_every_call_has_a_deadline(client, github, monkeypatch):
    monkeypatch.setattr(answers, "CALL_SECONDS", 0.05)
    github.latency = 600
    with pytest.raises(Unavailable, match="in time"):
        await client.get("")


def test_the_way_to_the_first_comment_loads_no_heavy_library():
    program = "import sys, handbell.auth.github, handbell.forge.github.threads; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", f"import sys; sys.path = {sys.path}; {program}"], text=True)
    assert not {"graphql", "jwt", "cryptography", "pydantic", "jinja2"} & set(loaded.split())
