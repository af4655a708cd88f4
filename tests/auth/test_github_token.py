import asyncio
import math
import threading
from dataclasses import replace

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from handbell.auth import tokens
from handbell.auth.federation import identity_token
from handbell.auth.github import choose_token, exchange_url, read_permissions
from handbell.domain.errors import Problem, Skip
from handbell.domain.inputs import Inputs
from handbell.forge.github.client import GitHub

USUAL = {"contents": "write", "pull_requests": "write", "issues": "write"}
pytestmark = pytest.mark.usefixtures("waits")


@pytest.fixture(scope="module")
def rsa_key():
    return rsa.generate_private_key(65537, 2048)


@pytest.fixture
def pem(rsa_key, github):
    github.app_public_key = rsa_key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()
    return rsa_key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption()).decode()


@pytest.fixture
def job(job, github):
    oidc = {
        "ACTIONS_ID_TOKEN_REQUEST_URL": github.oidc_url,
        "ACTIONS_ID_TOKEN_REQUEST_TOKEN": github.oidc_request_token,
    }
    return replace(job, environment=oidc)


@pytest.fixture
def choose(job, services):
    return lambda job=job, **inputs: choose_token(replace(services, job=job), Inputs(**inputs))


@pytest.fixture(params=["hosted", "own"])
def minted(request, choose):
    if request.param == "hosted":
        return choose()
    return choose(github_app_id="55", github_app_private_key=request.getfixturevalue("pem"))


def app_tokens(github):
    return [token for token in github.tokens.values() if token.user.login in ("claude[bot]", "own-app[bot]")]


async def test_a_given_token_wins_with_a_warning_and_is_left_alone(choose, github, log):
    token = choose(github_token="given-token", github_app_id="55", github_app_private_key="not even read")
    assert (await token.token(), await token.renew("given-token")) == ("given-token", False)
    await token.revoke()
    assert "`github_app_id`" in log.warnings[0]
    assert not github.requests


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({"github_token": "Bearer abc"}, "the token alone"),
        ({"github_app_id": "55"}, "without `github_app_private_key`"),
        ({"github_app_private_key": "key"}, "without `github_app_id`"),
        ({"github_app_id": "55", "github_app_private_key": "a client secret"}, "`.pem` file"),
        ({"additional_permissions": "actions: yes"}, "`actions` the level `yes`"),
    ],
)
async def test_bad_inputs_are_problems_before_any_request(choose, inputs, words):
    with pytest.raises(Problem, match=words):
        choose(**inputs)


async def test_a_key_that_was_cut_short_is_a_problem(choose, pem):
    lines = pem.splitlines()
    with pytest.raises(Problem, match="RSA private key"):
        choose(github_app_id="55", github_app_private_key="\n".join(lines[:5] + lines[-1:]))


async def test_a_job_that_the_exchange_cannot_serve_is_told_what_to_do(choose, job):
    with pytest.raises(Problem, match=r"id-token: write.*github_token"):
        choose(replace(job, environment={}))
    with pytest.raises(Problem, match=r"ghe\.example\.com.*set `github_token`"):
        choose(replace(job, server_url="https://ghe.example.com"))


@pytest.mark.parametrize("server", ["https://github.com", "https://127.0.0.1.example.com", "http://10.0.0.1"])
def test_only_a_loopback_server_stands_in_for_the_exchange(job, github, server):
    assert exchange_url(job) == github.exchange_url
    assert exchange_url(replace(job, server_url=server)).startswith("https://api.anthropic.com/")


def test_permissions_are_read_as_people_type_them():
    typed = "Actions: Read  # for logs\r\n\r\n pull-requests: 'read'\r\nissues: none\r\nno level\r\n: write"
    assert read_permissions(typed) == {"contents": "write", "pull_requests": "read", "actions": "read"}


async def test_the_identity_token_is_for_the_audience_and_masked(services, secrets, github):
    github.fail(status=503)
    token = await identity_token(services, "https://example.com/a&b")
    assert github.requests[-1].query == {"api-version": "2.0", "audience": "https://example.com/a&b"}
    assert token in secrets.credentials


async def test_a_refused_identity_token_names_the_permission(choose, github):
    github.fail("/_services/token", 403)
    with pytest.raises(Problem, match=r"HTTP 403.*id-token: write"):
        await choose().token()


async def test_the_exchange_gets_a_body_only_for_additional_permissions(choose, github):
    await choose().token()
    await choose(additional_permissions="actions: read").token()
    assert [request.json for request in github.seen("exchange")] == [{}, {"permissions": USUAL | {"actions": "read"}}]


async def test_the_exchange_is_tried_again_with_a_fresh_identity(choose, github):
    github.fail("exchange", 502)
    github.fail("exchange", 200, json={"app_token": "by-its-other-name"}, nth=2)
    assert await choose().token() == "by-its-other-name"
    assert len({request.token for request in github.seen("exchange")}) == 2


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (400, {"error": {"details": {"error_code": "workflow_not_found_on_default_branch"}}}),
        (500, {"error": {"details": {"error_code": "workflow_not_found_on_default_branch"}}}),
        (401, {"error": {"message": "Workflow Validation Failed. The file must exist."}}),
        (401, {"message": "workflow validation failed"}),
    ],
)
async def test_a_changed_workflow_is_a_surprising_skip(choose, github, status, body):
    github.fail("exchange", status, json=body)
    with pytest.raises(Skip, match="github_token") as caught:
        await choose().token()
    assert (caught.value.reason, caught.value.surprising) == ("workflow_validation", True)
    assert len(github.seen("exchange")) == 1


async def test_a_workflow_that_changes_during_the_run_is_no_skip(choose, github):
    token = choose()
    github.fail("exchange", 401, json={"message": "workflow validation failed"}, nth=2)
    with pytest.raises(Problem, match="could not be renewed"):
        await token.renew(await token.token())


@pytest.mark.parametrize(("status", "body"), [(403, {"error": {"message": "No app"}}), (404, "text"), (200, {"a": 1})])
async def test_a_declined_exchange_is_asked_once_and_keeps_its_status(choose, github, status, body):
    github.fail("exchange", status, json=body)
    token = choose()
    for _ in range(2):
        with pytest.raises(Problem, match=f"HTTP {status}.*Install the Claude app"):
            await token.token()
    assert len(github.seen("exchange")) == 1


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\\n", "\\r\\n", " ", "\n  "])
async def test_an_own_apps_token_is_limited_however_its_key_was_pasted(choose, github, pem, line_end):
    await choose(github_app_id="55", github_app_private_key='"' + pem.replace("\n", line_end) + '"').token()
    [request] = github.seen("access_tokens")
    claims = jwt.decode(request.token, github.app_public_key, ["RS256"])
    assert request.json == {"repositories": ["widgets"], "permissions": USUAL}
    assert (claims["iss"], claims["exp"] - claims["iat"], github.seen("exchange")) == ("55", 600, [])


@pytest.mark.parametrize(
    ("pattern", "status", "words"),
    [("GET", 401, "same app"), ("GET", 404, "not installed on acme/widgets"), ("POST", 422, "`pull-requests: write`")],
)
async def test_an_own_apps_refusals_name_their_remedy(choose, github, pem, pattern, status, words):
    github.fail(pattern, status)
    with pytest.raises(Problem, match=words):
        await choose(github_app_id="55", github_app_private_key=pem).token()


async def test_concurrent_calls_share_one_minting_and_one_renewal(minted, github, http, job, secrets):
    client = GitHub(http, job, minted)
    assert (minted.current, github.requests) == ("", [])
    await asyncio.gather(*(client.get("") for _ in range(4)))
    github.expire(minted.current)
    await asyncio.gather(*(client.get("") for _ in range(4)))
    assert [token.value in secrets.credentials for token in app_tokens(github)] == [True, True]


async def test_an_old_token_is_replaced_in_time_and_all_are_revoked(minted, github, monkeypatch):
    monkeypatch.setattr(tokens, "RENEW_AT", 0)
    assert await minted.token() != await minted.token()
    await minted.revoke()
    assert [token.is_valid for token in app_tokens(github)] == [False, False]
    assert not await minted.renew(minted.current)


async def test_an_old_token_serves_on_while_no_new_one_can_be_had(minted, github, monkeypatch):
    monkeypatch.setattr(tokens, "RENEW_AT", 0)
    old = await minted.token()
    github.fail("POST", 503, times=math.inf)
    assert await minted.token() == old


async def test_a_token_whose_minting_is_cancelled_is_still_revoked(minted, github):
    issued, answer = threading.Event(), threading.Event()
    github.fail("POST", None, after=True, then=lambda: (issued.set(), answer.wait(10)))
    minting = asyncio.create_task(minted.token())
    await asyncio.to_thread(issued.wait, 10)
    minting.cancel()
    revoking = asyncio.create_task(minted.revoke())
    await asyncio.wait([minting])
    answer.set()
    await revoking
    assert [token.is_valid for token in app_tokens(github)] == [False]


@pytest.mark.parametrize("fault", [{"status": 500, "times": math.inf}, {"status": None, "delay": 600}])
async def test_revoking_neither_raises_nor_hangs(choose, github, monkeypatch, fault):
    monkeypatch.setattr(tokens, "REVOKE_SECONDS", 0.1)
    token = choose()
    await token.token()
    github.fail("DELETE", **fault)
    await asyncio.wait_for(token.revoke(), 10)
    assert github.tokens[token.current].is_valid
