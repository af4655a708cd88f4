import shutil

import pytest

from handbell.auth.tokens import GivenToken
from handbell.domain.ledger import Pushed, Refused, Withheld
from handbell.domain.policy import PushPolicy

needs_lfs = pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs is not installed")
LARGE = "head -c 6000000 /dev/urandom > large; commit large"  # git streams it, and the relay keeps it on disk


@pytest.fixture
async def continuing(github, start, clone):
    """In tag mode, in a shallow clone of a working branch that exists."""
    github.commit({"one": "1"}, branch="work")
    github.commit({"two": "2"}, branch="work")
    clone(ref="work", depth=2)
    return await start()


@pytest.mark.parametrize("credentials", ["v4", "v6", "none"])
async def test_a_push_arrives_at_the_first_try_whatever_the_checkout_holds(github, job, start, clone, credentials):
    clone(credentials=credentials)("config", "http.extraHeader", "Authorization: stale")
    agent = await start()
    output = await agent.sh("commit a; git push origin HEAD:work; git remote -v")
    assert agent.ledger.all(Pushed) == [Pushed("acme/widgets", "refs/heads/work", github.git.refs()["work"])]
    assert f"origin\t{job.repository_url} (push)" in output
    assert {(request.status, request.token) for request in github.requests} == {(200, job.token)}


@pytest.mark.parametrize(
    "url",
    [
        "http://{host}/acme/widgets",
        "http://x-access-token:$GH_TOKEN@{host}/acme/widgets.git",
        "http://x-access-token:@{host}/acme/widgets.git/",
        "http://x-access-token:ghs_handbell0123456789abcdef01234567@{host}/acme/widgets",  # left by a killed run
        "git@127.0.0.1:acme/widgets.git",
        "ssh://git@127.0.0.1/Acme/Widgets",
    ],
)
async def test_another_clone_works_and_obeys(github, job, start, url):
    agent = await start()
    await agent.sh(f"git clone -q {url.format(host=job.host)} other; cd other; commit a; git push origin HEAD:work")
    assert "not this run's branch" in await agent.sh("cd other; git push origin HEAD:main", fails=True)
    assert agent.relay.url not in await agent.sh("cd other; git remote -v")
    assert github.git.read("work", "a.txt") == "a\n"


async def test_an_address_with_a_token_of_its_own_is_left_alone(github, job, tagged):
    token = github.issue_token("ann")
    await tagged.sh(f"git clone -q http://ann:{token}@{job.host}/acme/widgets ../other")
    assert github.requests[-1].token == token


async def test_submodules_and_local_clones_work(job, tagged):
    script = f"git submodule add -q {job.repository_url} part; cat part/README.md; git clone -q . ../copy"
    assert await tagged.sh(script) == "# Widgets\n"


@pytest.mark.parametrize(
    "refspec", ["HEAD:main", "+HEAD:release", ":release", "HEAD:refs/tags/v1", "HEAD:work HEAD:main"]
)
async def test_tag_mode_moves_nothing_else_and_git_says_why(github, tagged, refspec):
    github.commit({"R": "r"}, branch="release")
    output = await tagged.sh(f"commit a; git push origin {refspec}", fails=True)
    assert "[remote rejected]" in output
    assert "You may push to work or to a new branch." in output
    assert not github.writes
    assert (len(tagged.ledger.all(Refused)), tagged.ledger.all(Pushed)) == (1, [])


async def test_a_branch_made_in_the_run_can_be_rewritten_and_deleted(github, tagged):
    await tagged.sh("commit a; git push origin HEAD:side; git commit --amend -qm b; git push -f origin HEAD:side")
    assert github.git("log", "-1", "--format=%s", "side") == "b"
    await tagged.sh("git push origin :side")
    github.commit({"theirs": "x"}, branch="side")
    await tagged.sh("git push -f origin HEAD:side", fails=True)


async def test_an_existing_working_branch_moves_forward_without_a_question_to_github(github, continuing):
    await continuing.sh(f"commit a; {LARGE}; git push origin HEAD")
    assert github.git.read("work", "a.txt") == "a\n"
    assert not github.seen("compare")


async def test_it_moves_forward_onto_commits_that_github_has_already(github, continuing):
    await continuing.sh("commit a; git push origin HEAD:side; commit b; git push origin HEAD")
    assert github.git.read("work", "b.txt") == "b\n"


@pytest.mark.parametrize(
    "script",
    [
        "git commit --amend -qm other; git push -f origin HEAD",
        "git push -f origin HEAD~1:work",
        "git push origin :work",
        "git commit --amend -qm other; git replace --graft HEAD origin/work; git push origin HEAD",
        "git commit --amend -qm x; mkdir -p .git/info; echo $(git rev-parse HEAD origin/work) > .git/info/grafts\n"
        "git push origin HEAD",
    ],
    ids=["amended", "rewound", "deleted", "replaced", "grafted"],
)
async def test_it_never_loses_a_commit_whatever_the_clone_claims(github, continuing, script):
    assert "only moves forward" in await continuing.sh(script, fails=True)
    assert not github.writes


async def test_agent_mode_does_anything_but_force_the_default_branch(github, prompted):
    github.commit({"R": "r"}, branch="release")
    await prompted.sh("commit a; git push origin HEAD:main +HEAD:release HEAD:refs/tags/v1; git push origin :release")
    tip = github.git.refs()["main"]
    for script in ("git commit --amend -qm b; git push -f origin HEAD:main", "git push origin :main"):
        assert "never forced or deleted" in await prompted.sh(script, fails=True)
    assert (github.git.refs(), github.git.refs("refs/tags/")) == ({"main": tip}, {"v1": tip})


async def test_nothing_is_pushed_before_there_is_a_policy(github, start, clone):
    clone()
    agent = await start(PushPolicy())
    await agent.sh("git fetch -q origin; commit a")
    assert "may not push" in await agent.sh("git push origin HEAD:work", fails=True)


async def test_a_push_that_github_declines_is_not_recorded_as_pushed(github, tagged):
    github.git.refuse_pushes("Protected.")
    assert "Protected." in await tagged.sh("commit a; git push origin HEAD:work", fails=True)
    assert (tagged.ledger.all(Pushed), tagged.ledger.last(Refused).reason) == ([], "hook declined")


async def test_a_push_without_the_permission_is_recorded_as_refused(github, start, clone):
    clone()
    agent = await start(credential=GivenToken(github.issue_token(read_only=True)))
    assert "Write access" in await agent.sh("commit a; git push origin HEAD:work", fails=True)
    assert "contents: write" in agent.ledger.last(Refused).reason


async def test_a_token_that_expires_during_a_streamed_push_is_renewed(github, start, clone, renewing):
    clone()
    agent = await start(credential=renewing)
    github.fail("POST .*/git-receive-pack", None, then=github.expire)
    await agent.sh(f"{LARGE}; git push origin HEAD:work")
    assert [request.status for request in github.seen("POST")] == [401, 200]
    assert agent.ledger.last(Pushed).sha == github.git.refs()["work"]


async def test_a_dead_token_is_named_and_git_asks_for_no_password(github, tagged):
    github.expire()
    assert "did not accept this run's token" in await tagged.sh("git fetch origin", fails=True)


async def test_a_dry_run_pushes_nothing_and_needs_no_permission(github, start, clone):
    clone()
    agent = await start(credential=GivenToken(github.issue_token(read_only=True)), dry_run=True)
    assert "[new branch]" in await agent.sh(f"{LARGE}; git push origin HEAD:work")
    assert "not this run's branch" in await agent.sh("git push origin HEAD:main", fails=True)
    assert not github.seen("POST")
    assert "refs/heads/work" in agent.ledger.last(Withheld).what
    assert not agent.ledger.all(Pushed)


async def test_past_the_relay_git_has_the_token_and_no_policy(github, job, start, clone):
    clone(credentials="v4")
    agent = await start(bypass_relay=("github",))
    assert await agent.sh("commit a; git push -q origin HEAD:main; echo $GH_TOKEN") == f"{job.token}\n"
    assert agent.env["GITHUB_API_URL"] == job.api_url


STORE = "git lfs install; git lfs track '*.bin'; echo weights > model.bin; commit a; git push origin HEAD:work"


@needs_lfs
async def test_lfs_objects_go_both_ways_in_any_clone(github, job, tagged):
    await tagged.sh(STORE)
    assert list(github.lfs_objects.values()) == [b"weights\n"]
    script = f"git clone -qb work {job.repository_url} ../other; cat ../other/model.bin"
    assert (await tagged.sh(script)).endswith("weights\n")
    assert tagged.relay.url not in await tagged.sh("cat .git/config")


@needs_lfs
async def test_a_dry_run_uploads_no_lfs_object(github, start, clone):
    clone()
    await (await start(dry_run=True)).sh(STORE)
    assert (github.writes, github.seen("lfs")) == ([], [])


async def test_lfs_credentials_stay_in_the_relay(github, http, tagged):
    action = {
        "href": f"{github.api_url}/user",
        "header": {"Authorization": f"token {(secret := github.issue_token('ann'))}"},
    }
    github.fail("objects/batch", 200, json={"objects": [{"oid": "1", "size": 1, "actions": {"download": action}}]})
    url, auth = f"{tagged.relay.url}/site/acme/widgets.git/info/lfs/objects/batch", ("", tagged.env["GH_TOKEN"])
    batch = await http.post(url, json={"operation": "download"}, auth=auth)
    ticket = batch.json()["objects"][0]["actions"]["download"]
    assert secret not in batch.text
    assert (await http.get(ticket["href"])).json()["login"] == "ann"
    assert (await http.put(ticket["href"])).status_code == 404


async def test_a_dry_run_takes_no_lfs_lock_and_no_other_lfs_request_gets_the_token(github, http, start):
    agent = await start(dry_run=True)
    url, auth = f"{agent.relay.url}/site/acme/widgets.git/info/lfs", ("", agent.env["GH_TOKEN"])
    paths = ("locks", "locks/1/unlock", "objects/1")
    assert [(await http.post(f"{url}/{path}", json={}, auth=auth)).status_code for path in paths] == [200, 200, 404]
    assert not github.requests
