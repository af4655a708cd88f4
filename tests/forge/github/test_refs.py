import pytest


async def test_the_default_branch_is_read_from_github(forge, github):
    github.default_branch = "trunk"
    assert await forge.default_branch() == "trunk"


@pytest.mark.parametrize("branch", ["claude/fix", "fix#1+(ü)", "100%25"])
async def test_any_branch_has_a_tip_once_it_exists(forge, github, branch):
    assert await forge.branch_tip(branch) is None
    sha = github.commit({"a": "b"}, branch=branch)
    assert await forge.branch_tip(branch) == sha


@pytest.mark.parametrize("state", ["open", "closed", "merged"])
async def test_only_a_merged_pull_request_makes_a_branch_merged(forge, github, state):
    github.open_pull({"a": "b"}, head="other").state = "merged"
    github.open_pull({"a": "c"}, head="claude/fix").state = state
    assert await forge.was_merged("claude/fix") == (state == "merged")
