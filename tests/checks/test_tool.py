"""What `run_check` takes, what it refuses, and what it tells the agent."""

import asyncio

import pytest
from checking import Checking
from working import working

from handbell.checks.checker import Check
from handbell.checks.permission import Capped
from handbell.claude.args import ClaudeArgs
from handbell.domain.tool import ToolError
from handbell.policy.tool_request import ToolRequest
from handbell.policy.tools import plan_tools

HOOK = [{"type": "command", "command": "exit 2"}]


@pytest.fixture
async def work(github, tmp_path):
    async with working(github, tmp_path) as work:
        work.write("app.py", "fixed\n")
        work.write("test.py", "test\n")
        yield work


@pytest.mark.parametrize("command", ["", " \r\n", "echo \0", "#" * 2001])
async def test_a_bad_command_is_refused_by_name(work, command):
    with pytest.raises(ToolError, match="`command`"):
        await Checking(work).call(command)


@pytest.mark.parametrize("path", ["missing.py", "..", "../../..", "up/temp", ".", "", "test*.py", "a\0"])
async def test_a_test_that_is_not_in_the_checkout_is_refused_by_name(work, path):
    (work.root / "up").symlink_to("..")
    (work.root / "../temp").mkdir(exist_ok=True)
    with pytest.raises(ToolError, match=r"`tests` has .* no file or folder inside the checkout"):
        await Checking(work).call("true", path)


async def test_a_test_may_be_named_as_a_runner_would_take_it(work):
    names = (" ./test.py::test_sum", f"{work.root}/test.py")
    assert await Checking(work).passes("test -f test.py\r\ngrep fixed app.py\r\n", *names) == (True, False)


async def test_tests_that_are_the_whole_change_are_run_once(work):
    assert "`tests` covers all that you changed" in await Checking(work).call("true", "test.py", "app.py")


async def test_a_check_that_never_ends_stops_at_its_limit(work):
    told = await Checking(work).call("sleep 600", timeout_seconds=1)
    assert "raise `timeout_seconds`" in told


async def test_each_run_counts_towards_a_cap(work):
    checking = Checking(work, caps={"grep": 3})
    assert await checking.passes("grep fixed app.py", "test.py") == (True, False)
    assert await checking.passes("grep fixed app.py", "test.py") == (True, None)
    with pytest.raises(Capped, match="CLAUDE_CODE_SCRIPT_CAPS"):
        await checking.call("grep fixed app.py")


@pytest.mark.parametrize(
    "settings",
    [
        {"permissions": {"deny": ["Bash(curl:*)"]}},
        {"permissions": {"ask": ["Read(./.env)"]}},
        {"hooks": {"PreToolUse": [{"matcher": "Edit|Bash", "hooks": HOOK}]}},
        {"hooks": {"PreToolUse": [{"matcher": "*", "hooks": HOOK}]}},
        {"hooks": {"PreToolUse": [{"hooks": HOOK}]}},
    ],
)
async def test_where_a_command_could_be_refused_only_one_that_bash_ran_is_taken(work, settings):
    checking = Checking(work, settings=settings)
    checking.checker.permission.note_run("true")
    with pytest.raises(ToolError, match="with Bash first"):
        await checking.call("true; touch made")
    assert await checking.passes("true") == (True, None)


async def test_rules_and_hooks_for_other_tools_restrict_nothing(work):
    settings = {"permissions": {"deny": ["WebFetch"]}, "hooks": {"PreToolUse": [{"matcher": "Edit", "hooks": HOOK}]}}
    assert await Checking(work, settings=settings).passes("true") == (True, None)


async def test_another_call_waits_until_the_change_is_back(work):
    checking = Checking(work)
    call = asyncio.create_task(checking.call("grep fixed app.py || { touch ../aside; sleep 0.2; }", "test.py"))
    while not ((work.root / "../aside").exists() or call.done()):  # noqa: ASYNC110
        await asyncio.sleep(0.02)
    await checking.tool.before_other_call("read", may_write=False)
    assert (work.root / "app.py").read_text() == "fixed\n"
    await call


async def test_a_check_waits_for_a_call_that_is_still_writing(work):
    checking = Checking(work)
    await checking.tool.before_other_call("edit", may_write=True)
    call = asyncio.create_task(checking.passes("test -f late.py"))
    await asyncio.sleep(0.3)
    work.write("late.py", "")
    checking.tool.after_other_call("edit")
    assert await call == (True, None)


@pytest.mark.parametrize(
    ("request_", "offer"),
    [
        ({"unasked_shell": True}, "any command"),
        ({"args": ClaudeArgs(allowed=("Bash",))}, "any command"),
        ({"args": ClaudeArgs(allowed=("Bash(make test)",))}, "repeats"),
        ({"args": ClaudeArgs(permission_mode="auto")}, "repeats"),
        ({"unasked_shell": True, "command": "triage"}, "repeats"),
        ({}, None),
        ({"unasked_shell": True, "tag_mode": False}, None),
        ({"args": ClaudeArgs(allowed=("Bash",), disallowed=("Edit", "Write"))}, None),
        ({"args": ClaudeArgs(allowed=("Bash",)), "unconfined_fork": True}, None),
        ({"args": ClaudeArgs(allowed=("Bash",)), "settings": {"sandbox": {"enabled": True}}}, None),
    ],
)
def test_where_the_tool_is_offered(request_, offer):
    tools = plan_tools(ToolRequest(**{"tag_mode": True} | request_))
    assert (tools.server("checks") and ("any command" if tools.checks_any_command else "repeats")) == offer


async def test_a_check_gets_the_variables_of_the_settings_but_not_the_way_to_the_model(work):
    checking = Checking(work, settings={"env": {"MODE": "fast", "ANTHROPIC_AUTH_TOKEN": "key"}})
    assert "[fast] []" in await checking.call('echo "[$MODE] [$ANTHROPIC_AUTH_TOKEN]"')


async def test_tests_that_have_not_changed_prove_nothing(work):
    assert await Checking(work).passes("test -f test.py", "README.md") == (True, None)


async def test_a_failure_is_not_reused_since_the_agent_may_have_installed_something(work):
    checking = Checking(work)
    await checking.call("test -f ../installed")
    (work.root / "../installed").touch()
    checking.checker.forget_failures()
    assert (await checking.checker.run(checking.tool.last, is_final=True)).result.passed


@pytest.mark.parametrize(("leftovers", "runs"), [(set(), 1), ({4242}, 2)])
async def test_verify_reuses_a_pass_only_if_no_server_of_the_agents_was_running(work, monkeypatch, leftovers, runs):
    checking, script = Checking(work), "echo >> ../runs"
    with monkeypatch.context() as patch:
        patch.setattr(type(checking.checker.processes), "leftovers", lambda _: leftovers)
        await checking.call(script)
    await checking.checker.run(Check("verify", script), is_final=True)
    assert len((work.root / "../runs").read_text()) == runs


@pytest.mark.parametrize("script", ["test -f ./test.py; false", "cat $PWD/te''st.py; false"])
async def test_verify_has_not_failed_before_merely_for_lack_of_a_new_file(work, script):
    checked = await Checking(work).checker.run(Check("verify", script))
    assert (checked.result.passed, checked.without_change) == (False, None)
