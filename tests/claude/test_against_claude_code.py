"""What the policy assumes of the pinned Claude Code. These are the tests to fail when the pin moves."""

import json
import os
import subprocess
from importlib.util import find_spec
from pathlib import Path

import pytest

from handbell.agent.startup import compare_startup
from handbell.claude.args import parse_claude_args
from handbell.domain.rules import DEFAULT_TOOLS, KNOWN_TOOLS, RETIRED_TOOLS, Rule
from handbell.policy.tool_request import ToolRequest
from handbell.policy.tools import plan_tools
from handbell.rehearsal.script import call

CLI = Path(find_spec("claude_agent_sdk").origin).parent / "_bundled/claude"


@pytest.fixture
def claude(model, tmp_path):
    """Runs Claude Code in an empty repository, and returns its first and its last message."""
    environment = {"PATH": os.defpath, "HOME": str(tmp_path), "ANTHROPIC_API_KEY": model.key, **model.variables}
    subprocess.run(["git", "init", "-q", tmp_path / "work"], env=environment, check=True)

    def claude(*flags):
        argv = [CLI, "-p", "Go.", "--output-format=stream-json", "--verbose", *flags]
        output = subprocess.check_output(argv, cwd=tmp_path / "work", env=environment, input=b"", timeout=60)
        messages = [json.loads(line) for line in output.splitlines()]
        return next(message for message in messages if message.get("subtype") == "init"), messages[-1]

    return claude


def test_the_default_tools_are_the_known_ones(claude):
    started, _ = claude()
    assert {Rule.parse(name).tool for name in started["tools"]} == set(DEFAULT_TOOLS)


@pytest.mark.parametrize("tools", [KNOWN_TOOLS + RETIRED_TOOLS, ("TodoWrite",)])
def test_every_known_tool_exists_and_no_retired_one(claude, tools):
    policy = plan_tools(ToolRequest(parse_claude_args(f"--tools {','.join(tools)}")))
    started, _ = claude(f"--tools={','.join(tools)}", f"--settings={json.dumps(policy.settings)}")
    assert policy.tools and compare_startup(policy, started) == []


def test_the_planned_rules_allow_what_they_say_and_no_more(claude, model, tmp_path):
    for folder in ("logs [1]*(a)", "logs 1-(a)"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "out.txt").write_text("text")
    refused = [{"file_path": str(tmp_path / "logs 1-(a)/out.txt")}, {"command": "git push origin HEAD --force"}]
    model.script(
        call("Read", file_path=str(tmp_path / "logs [1]*(a)/out.txt")),
        call("Bash", command="git push origin HEAD"),
        call("Read", **refused[0]),
        call("Bash", **refused[1]),
    )
    policy = plan_tools(ToolRequest(tag_mode=True, readable=(tmp_path / "logs [1]*(a)",)))
    _, result = claude(*(f"--allowedTools={rule}" for rule in policy.allow))
    assert [denial["tool_input"] for denial in result["permission_denials"]] == refused
