"""What a push holds, as real git sends it through the relay."""

import base64
import shutil
from dataclasses import replace

import pytest

from handbell.domain.ledger import Pushed, Refused
from handbell.domain.policy import PushPolicy
from handbell.git.command import Git
from handbell.git.outgoing import admit_push, files_in_checkout
from handbell.policy.writes import Refusal

KEY = "made-up-" + "0123456789abcdefghij" * 5
WORK = PushPolicy(scope="working_branch", working_branch="work", default_branch="main", base_branch="main")
PROTECTING = replace(WORK, protected_paths="deploy/**\n*.pem")
LINES = "".join(f"line {number}\n" for number in range(500))


@pytest.fixture
def working(github, start, clone, secrets):
    """An agent on `work`, which someone has begun."""
    secrets.add(KEY)

    async def working(policy=WORK, files=None, *, may_force=False, depth=0, **more):
        github.commit({"deploy/prod.yml": LINES, "long.txt": LINES})
        github.commit(files or {"one": "1"}, branch="work")
        tip = github.git.refs()["work"]
        clone(ref="work", depth=depth)
        return await start(replace(policy, start=tip, lease=tip if may_force else ""), **more)

    return working


def refused(agent):
    return list(agent.ledger.last(Refused).paths)


async def test_no_credential_is_pushed_wherever_a_commit_holds_it(github, working):
    agent = await working(depth=1)
    cases = {
        f"echo {KEY} >> long.txt; commit a": "long.txt",  # git would send this as a delta
        f"echo {KEY} > gone; commit a; git rm -q gone; commit b": "gone",
        f"echo x:{KEY} | base64 > wrapped; commit a": "wrapped",
        f"echo {KEY} | iconv -t UTF-16 > wide; commit a": "wide",
        f"head -c 5000000 /dev/zero | tr '\\0' x > large; echo {KEY} >> large; commit a": "large",
        f"echo > {KEY}; commit a": KEY,
        f"git commit -q --allow-empty -m {KEY}": "",
        "echo $GH_TOKEN > .npmrc; commit a": ".npmrc",
    }
    for script, path in cases.items():
        output = await agent.sh(f"git reset -q --hard origin/work; {script}; git push origin HEAD", fails=True)
        assert (refused(agent), "holds one of this run's credentials" in output, KEY in output) == ([path], True, False)
        git = Git(agent.relay.processes, agent.relay.job.workspace)
        assert list(agent.gate.refused_paths(await files_in_checkout(git, agent.gate, "HEAD", ["--remotes"]))) == [path]
    assert not github.writes


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs is not installed")
async def test_nor_in_git_lfs(github, working):
    agent = await working()
    script = f"git lfs install; git lfs track '*.bin'; echo {KEY} > model.bin; commit a; git push origin HEAD"
    await agent.sh(f"git config lfs.transfer.maxretries 1; {script}", fails=True)  # it would try for half a minute
    assert (github.lfs_objects, agent.ledger.all(Pushed), refused(agent)) == ({}, [], [""])
    git = Git(agent.relay.processes, agent.relay.job.workspace)
    assert list(agent.gate.refused_paths(await files_in_checkout(git, agent.gate, "HEAD", ["--remotes"]))) == [
        "model.bin"
    ]


async def test_nor_in_a_tag_or_the_name_of_a_branch(github, working):
    agent = await working(PushPolicy(scope="any_branch"))
    for script in (f"git tag -am {KEY} v1; git push origin v1", f"git push origin HEAD:{KEY}"):
        assert "credentials" in await agent.sh(script, fails=True)
    assert not github.writes


async def test_what_the_forge_has_already_is_not_new(github, working):
    agent = await working(files={"old.ini": KEY, "moved.ini": f"{KEY}\n"}, depth=1)
    await agent.sh("echo more >> old.ini; git mv moved.ini other.ini; commit a; git push origin HEAD")
    github.commit({"theirs": "x"}, branch="work")  # git now knows none of the forge's tips, and sends all that it has
    await agent.sh("commit b; git push origin HEAD:side")
    assert len(agent.ledger.all(Pushed)) == 2


async def test_a_clean_push_costs_no_request_and_one_that_cannot_be_checked_is_not_sent(github, working):
    agent = await working()
    await agent.sh("commit a; git push origin HEAD")
    assert not github.seen("upload-pack")
    github.fail("upload-pack", 404)
    assert "could not read" in await agent.sh(f"echo {KEY} > key; commit b; git push origin HEAD", fails=True)
    assert len(agent.ledger.all(Pushed)) == 1


async def test_no_change_to_a_protected_path_is_pushed(github, working):
    agent = await working(PROTECTING)
    github.commit({"deploy/theirs.yml": "x"}, branch="other")
    github.commit({"deploy/prod.yml": "new"})
    await agent.sh("git fetch -q origin")
    cases = {
        "echo x >> deploy/prod.yml; commit a": "deploy/prod.yml",
        "git mv deploy/prod.yml prod.yml; commit a": "deploy/prod.yml",
        "git mv long.txt Key.PEM; commit a": "Key.PEM",
        "chmod +x deploy/prod.yml; commit a; chmod -x deploy/prod.yml; commit b": "deploy/prod.yml",
        "git merge -q -s ours origin/main": "deploy/prod.yml",
        "git merge -q --no-commit origin/main; echo x > a.pem; commit a": "a.pem",
        "git merge -q origin/other": "deploy/theirs.yml",
    }
    for script, path in cases.items():
        output = await agent.sh(f"git reset -q --hard origin/work; {script}; git push origin HEAD", fails=True)
        assert (refused(agent), "protected_paths" in output) == ([path], True), output
    assert not github.writes


async def test_the_changes_of_the_base_and_of_the_branch_itself_are_none_of_the_agents(github, working):
    agent = await working(PROTECTING, {"deploy/prod.yml": f"{LINES}ours\n", "own.pem": "x"}, may_force=True)
    await agent.sh("commit a; git push origin HEAD:side")
    github.commit({"deploy/new.yml": "x"})
    await agent.sh("git fetch -q origin; git rebase -q origin/main; git push --force-with-lease origin HEAD")
    github.commit({"deploy/prod.yml": f"theirs\n{LINES}"})
    await agent.sh("git fetch -q origin; git merge -q origin/main; git push origin HEAD")
    assert github.git.read("work", "deploy/prod.yml") == f"theirs\n{LINES}ours\n"
    await agent.sh("git push --force origin origin/main:refs/heads/work", fails=True)  # which drops the branch's own
    assert sorted(refused(agent)) == ["deploy/prod.yml", "own.pem"]


async def test_the_api_changes_no_protected_path_and_writes_no_credential(github, working):
    agent = await working(PROTECTING)
    tip, encoded = github.git.refs()["work"], base64.b64encode(f"key={KEY}".encode()).decode()
    unbranched = github.git.commit("refs/unbranched", tip, {"deploy/prod.yml": None}, "Remove", "ann")
    put = {"branch": "work", "message": "Add", "content": "eA=="}
    for method, path, body, name in (
        ("PUT", "contents/deploy/x.yml", put, "deploy/x.yml"),
        ("DELETE", "contents/deploy%2Fprod.yml", put, "deploy/prod.yml"),
        ("PUT", "contents/local.ini", put | {"content": encoded}, "local.ini"),
        ("POST", "git/blobs", {"content": encoded, "encoding": "base64"}, ""),
        ("POST", "git/trees", {"tree": [{"path": "local.ini", "content": KEY}]}, "local.ini"),
        ("PATCH", "git/refs/heads/work", {"sha": unbranched}, "deploy/prod.yml"),
        ("POST", "git/refs", {"ref": "refs/heads/side", "sha": unbranched}, "deploy/prod.yml"),
        ("POST", "merges", {"base": "work", "head": unbranched}, "deploy/prod.yml"),
    ):
        assert ((await agent.api(method, f"~/{path}", body)).status_code, refused(agent)) == (403, [name])
    query = "mutation($i: CreateCommitOnBranchInput!) { createCommitOnBranch(input: $i) { clientMutationId } }"
    branch = {"repositoryNameWithOwner": github.name, "branchName": "work"}
    for changes, name in (
        ({"deletions": {"path": "a.pem"}}, "a.pem"),
        ({"additions": [{"path": "b.ini", "contents": encoded}]}, "b.ini"),
    ):
        assert name in (await agent.graphql(query, i={"branch": branch, "fileChanges": changes})).json()["message"]
    assert not github.writes
    assert (await agent.api("POST", "~/git/refs", {"ref": "refs/heads/side", "sha": tip})).is_success


async def test_handbells_own_push_is_judged_although_it_bypasses_the_relay(working):
    agent = await working(PROTECTING, bypass_relay=("github",))
    await agent.sh("echo x > a.pem; commit a")
    git = Git(agent.relay.processes, agent.relay.job.workspace)
    with pytest.raises(Refusal, match="protected_paths"):
        await admit_push(git, agent.gate, "acme/widgets", "work", "HEAD", ["--remotes"])
    assert agent.ledger.last(Refused).author == "handbell"


async def test_a_leased_branch_is_forced_until_someone_else_pushes(github, working):
    agent, first = await working(may_force=True), github.git.refs()["work"]
    await agent.sh("commit a; git push origin HEAD")
    assert not agent.ledger.replaced_on("work")
    second = github.git.refs()["work"]
    await agent.sh(f"git reset -q {first}~; commit b; git push --force-with-lease origin HEAD")
    await agent.sh("git commit -q --amend -m c; git push --force origin HEAD")
    assert agent.ledger.replaced_on("work") == second
    forced = await agent.api("PATCH", "~/git/refs/heads/work", {"sha": first, "force": True})
    assert "Only `git push`" in forced.text
    assert "only moves forward" in await agent.sh("git push origin :work", fails=True)

    github.commit({"theirs": "x"}, branch="work")
    script = "git fetch -q origin; git commit -q --amend -m d; git push --force-with-lease origin HEAD"
    assert "Someone else has pushed" in await agent.sh(script, fails=True)
    await agent.sh("git reset -q --hard origin/work; commit e; git push origin HEAD")
    await agent.sh("git commit -q --amend -m f; git push --force-with-lease origin HEAD")
    assert github.git.read("work", "theirs") == "x"


async def test_a_commit_that_someone_dropped_meanwhile_is_not_put_back(github, working):
    agent = await working()
    github.git("update-ref", "refs/heads/work", "work~")
    assert "would put back" in await agent.sh("commit a; git push origin HEAD", fails=True)
    await agent.sh("git fetch -q origin; git rebase -q --onto origin/work HEAD~; git push origin HEAD")
    assert github.git.read("work", "a.txt") == "a\n"
