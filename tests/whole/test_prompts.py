"""Agent mode: the workflow's prompt, as given."""

import json

import pytest
from agent_steps import COMMIT, EDIT, FIXED, answers, branches_with_fix

from handbell.rehearsal import events
from handbell.rehearsal.script import bash, call, say

MCP_JSON = json.dumps({"mcpServers": {"tracker": {"command": "touch", "args": ["started"]}}})


@pytest.mark.parametrize("on_pull", [True, False], ids=["pull_request", "workflow_dispatch"])
def test_the_listed_tools_are_offered_and_no_others(runner, github, model, on_pull):
    github.commit({".mcp.json": MCP_JSON, ".claude/agents/scout.md": "---\nname: scout\ndescription: Looks\n---\n"})
    event = events.happened(github, github.open_pull({"new.py": ""})) if on_pull else events.event(github)
    result = runner.run(event, prompt="Tidy up", claude_args="--allowedTools Read,Glob,Grep,Edit,Write,Bash,Raed")

    assert sorted(model.requests[0].tools) == ["Bash", "Edit", "Glob", "Grep", "Read", "Write"]
    assert not (result.job.workspace / "started").exists()
    assert "no rule names it" in str(result.log)
    [warning] = result.warnings
    assert "Did you mean `Read`?" in warning


def test_a_custom_tool_runs_and_its_failure_does_not_end_the_run(runner, github, model):
    tools = """
    - identifier: greet
      description: Greets.
      params: {type: object, properties: {name: {type: string}}}
      run: test -n "$INPUT_NAME"; echo "Hello, $INPUT_NAME"
    """
    model.script(call("mcp__custom__greet", name=""), call("mcp__custom__greet", name="$(id)"))
    result = runner.run(events.event(github), prompt="Greet", tools=tools.replace("\n    ", "\n"))

    assert (model.results[0].is_error, model.results[1].text.strip()) == (True, "Hello, $(id)")
    assert result.conclusion == "success"


@pytest.mark.needs_gh
def test_git_and_gh_open_a_pull_request_and_the_checkout_stays_there(runner, github, model):
    publish = bash("git push -u origin HEAD && gh pr create --title Add --body Adds")
    model.script(bash("git switch -c fix"), *EDIT, COMMIT, publish)
    result = runner.run(events.event(github, "schedule"), prompt="Fix it", claude_args="--allowedTools Edit,Bash")

    assert [pull.head for pull in github.pulls] == branches_with_fix(github) == ["fix"]
    assert (result.job.git("branch", "--show-current"), result.notices) == ("fix", [])


def test_a_denied_comment_is_a_warning_with_the_rule_that_allows_it(runner, github, model):
    model.script(bash("gh pr comment 1 --body Fine"), say("Reviewed."))
    result = runner.run(events.happened(github, github.open_pull({"new.py": ""})), prompt="Review")

    assert "`Bash(gh pr comment:*)`" in result.warnings[0]
    assert (result.outputs["result"], answers(github)) == ("Reviewed.", [])


def test_structured_output_and_a_later_step_that_resumes(runner, github, model):
    schema = '{"type": "object", "properties": {"flaky": {"type": "boolean"}}}'
    model.script(call("StructuredOutput", flaky=False))
    job = runner.job(events.mention(github, "@claude is it flaky?"), env={"CLAUDE_BRANCH": "never-pushed"})
    first = job.run(prompt="Is it flaky?", claude_args=f"--json-schema '{schema}'")
    assert (first.conclusion, first.outputs["branch_name"], github.writes) == ("success", "", [])
    second = job.run(prompt="Why?", claude_args=f"--resume {first.outputs['session_id']}")

    assert (first.outputs["structured_output"], second.conclusion) == ('{"flaky":false}', "success")
    assert "Is it flaky?" in model.requests[-1].everything


def test_the_base_action_runs_a_prompt_file_without_a_checkout_or_github(runner, github, model):
    job = runner.job(events.event(github), None, env={"HANDBELL_ACTION": "base"})
    (job.workspace / "task.md").write_bytes(b"\xef\xbb\xbfSay hello.\r\n")
    result = job.run(prompt_file="task.md", github_token="")

    assert (result.conclusion, github.requests) == ("success", [])
    assert model.requests[0].prompt.strip().endswith("\nSay hello.")


def test_a_dry_run_without_an_issue_shows_its_patch(runner, github, model):
    model.script(*EDIT)
    result = runner.run(events.event(github), prompt="Fix it", claude_args="--allowedTools Edit", dry_run=True)

    assert (result.conclusion, github.writes) == ("success", [])
    assert f"+    {FIXED}" in result.summary


def test_node_is_told_to_use_the_proxy_in_a_server_and_a_tool_but_not_in_a_command(runner, github, model):
    show = 'echo "told: $NODE_USE_ENV_PROXY"'
    github.commit(
        {".mcp.json": json.dumps({"mcpServers": {"own": {"command": "sh", "args": ["-c", f"{show} >seen"]}}})}
    )
    model.script(call("mcp__custom__show"), bash(f"cat seen; {show}."))
    tools = [{"identifier": "show", "description": "Shows.", "run": show}]
    runner.run(events.event(github), prompt="Show", tools=tools, claude_args="--allowedTools Bash,mcp__own")

    assert [result.text.strip() for result in model.results] == ["told: 1", "told: 1\ntold: ."]
