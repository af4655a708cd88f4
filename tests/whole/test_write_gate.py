"""What the workflow and the event make of the write gate."""

import pytest

from handbell.rehearsal import events
from handbell.rehearsal.script import bash, call, say

ANY_COMMAND = "--allowedTools Bash"


@pytest.mark.parametrize("access", ["write", "read"])
def test_only_a_person_with_write_access_can_have_a_pull_request_rebased(runner, github, model, access):
    github.add_user("ann", access)
    pull = github.open_pull({"new.txt": "new\n"})
    github.commit({"later.txt": "later\n"})
    model.script(bash("git rebase origin/main"), bash("git push --force-with-lease origin HEAD"), say("Rebased."))
    event = events.mention(github, "@claude rebase this", on=pull, by="ann")
    runner.run(event, claude_args=ANY_COMMAND, allowed_non_write_users="ann", sandbox="false")
    is_rebased = github.git("rev-parse", f"{pull.head}~") == github.git.refs()["main"]
    assert is_rebased == (access == "write"), model.results


def test_a_tool_and_a_command_share_max_writes(runner, github, model):
    pull = github.open_pull({"new.txt": "new\n"})
    finding = call("mcp__github_inline_comment__create_inline_comment", path="new.txt", line=1, body="Why?")
    url = f"$GITHUB_API_URL/repos/{github.name}/issues/{pull.number}/comments"
    model.script(
        finding, bash(f"""curl -s -H "Authorization: token $GH_TOKEN" -d '{{"body": "More"}}' {url}"""), say("Done.")
    )
    rules = f"{ANY_COMMAND},mcp__github_inline_comment__create_inline_comment"
    result = runner.run(
        events.happened(github, pull), prompt="Review.", claude_args=rules, classify_inline_comments=False, max_writes=1
    )
    assert [post.kind for post in github.posts if post.body] == ["inline"]
    assert "max_writes" in model.results[1].text and "max_writes" in str(result.log)
