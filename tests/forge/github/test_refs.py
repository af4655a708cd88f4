import pytest

from handbell.forge.github.refs import branch_tip, default_branch, was_merged


async def test_the_default_branch_is_read_from_github(client, github):
    github.default_branch = "trunk"
    assert await default_branch(client) == "trunk"


@pytest.mark.parametrize("branch", ["claude/fix", "fix#1+(ü)", "100%25"])
async def test_any_branch_has_a_tip_once_it_exists(client, github, branch):
    assert await branch_tip(client, branch) is None
    sha = github.commit({"a": "b"}, branch=branch)
    assert await branch_tip(client, branch) == sha


@pytest.mark.parametrize("state", ["open", "closed", "merged"])
async def test_only_a_merged_pull_request_makes_a_branch_merged(client, github, state):
    github.open_pull({"a": "b"}, head="other").state = "merged"
    github.open_pull({"a": "c"}, head="claude/fix").state = state
    assert await was_merged(client, "claude/fix") == (state == "merged")
