"""Control requests to an older Claude Code. The stand-ins answer as 2.1.59 and 2.1.37 were seen to."""

import asyncio
import sys
from asyncio.subprocess import PIPE

import pytest
from claude_agent_sdk import ClaudeSDKClient

from handbell.agent import transport
from handbell.agent.transport import ProcessTransport, ask_claude
from handbell.domain.errors import Problem

OLD_CLAUDE = """
import json, sys
for message in map(json.loads, sys.stdin):
    is_known = message["request"]["subtype"] == "initialize"
    if is_known or sys.argv[1] != "ignores":
        response = {"subtype": "success" if is_known else "error", "request_id": message["request_id"]}
        response["error"] = sys.argv[1]
        print(json.dumps({"type": "control_response", "response": response}), flush=True)
"""


async def ask(what_it_does):
    argv = (sys.executable, "-c", OLD_CLAUDE, what_it_does)
    process = await asyncio.create_subprocess_exec(*argv, stdin=PIPE, stdout=PIPE, stderr=PIPE)
    line = ProcessTransport(process, lambda message: None)
    try:
        async with ClaudeSDKClient(transport=line) as client:
            return await ask_claude(client, "get_settings")
    finally:
        await line.finish()


async def test_one_that_refuses_the_request_runs_on():
    assert await ask("Unsupported control request subtype: get_settings") == {}


async def test_any_other_error_stops_the_run():
    with pytest.raises(Problem, match=r"\(Out of memory\), so the rules in force are not known"):
        await ask("Out of memory")


async def test_one_that_ignores_it_is_too_old_to_be_given_the_prompt(monkeypatch):
    monkeypatch.setattr(transport, "ANSWER_SECONDS", 0)
    with pytest.raises(Problem, match=r"`path_to_claude_code_executable`.* 2\.1\.59 or later"):
        await ask("ignores")
