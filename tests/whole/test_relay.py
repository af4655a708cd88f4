"""Claude Code behind the relay does as it does without one."""

import shutil

import pytest
from starlette.responses import PlainTextResponse

from handbell.rehearsal import events
from handbell.rehearsal.script import bash, call, say


@pytest.fixture
def sites(sites):
    return sites | {"docs.example.com": PlainTextResponse("A sentence about widgets. " * 200)}


@pytest.mark.parametrize(
    ("credential", "prefix"),
    [("anthropic_api_key", "api03"), ("claude_code_oauth_token", "oat01")],
)
def test_managed_settings_hold_and_the_only_side_call_goes_to_the_small_model(
    runner, github, model, internet, credential, prefix
):
    model.key = model.key.replace("api03", prefix)
    model.managed_settings = {"permissions": {"deny": ["Bash(echo:*)"]}}
    fetch = call("WebFetch", url="https://docs.example.com/", prompt="What does it say?")
    model.script(bash("echo hello"), fetch, say("It is about widgets."), say("Done."))
    inputs = {"anthropic_api_key": "", credential: model.key}
    runner.run(events.event(github), prompt="Read it.", claude_args="--allowedTools Bash,WebFetch", **inputs)

    denied, page = model.results
    assert (denied.is_error, "about widgets" in page.text) == (True, True)
    assert ["haiku" in asked.body["model"] for asked in model.requests] == [False, False, True, False]
    assert internet.refused == []


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_a_program_that_goes_round_the_relay_is_told_the_remedy_once(runner, github, model):
    github.commit({"notes.txt": "Bad credentials\n"})
    direct = f'curl -sS --noproxy "*" -H "Authorization: Bearer $GITHUB_TOKEN" {github.api_url}/user'
    model.script(bash("cat notes.txt"), bash(f"{direct} --fail-with-body"), bash(direct))
    result = runner.run(events.event(github), prompt="Ask.", claude_args="--allowedTools Bash")

    assert [asked.everything.count("bypass_relay: github") for asked in model.requests] == [0, 0, 1, 1]
    assert "bypass_relay: github" in str(result.log)
