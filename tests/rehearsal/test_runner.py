import httpx2
import pytest
from fakes import Fail, JobLog

from handbell.rehearsal import events
from handbell.rehearsal.checkout import Checkout
from handbell.rehearsal.script import call, say


def test_an_event_without_a_trigger_ends_at_the_gate(runner, github):
    result = runner.run(events.mention(github, "Nothing to see"))
    assert (result.code, result.outputs) == (0, {"conclusion": "skipped", "skip_reason": "no_trigger"})
    assert not github.requests


def test_a_whole_run_returns_outputs_and_summary(runner, github, model):
    model.script(call("Read", file_path="app.py"), say("It subtracts.\n\nname=value"))
    federation = {"anthropic_api_key": "", "anthropic_federation_rule_id": "rule", "anthropic_organization_id": "org"}
    result = runner.run(events.event(github), prompt="Explain app.py", **federation)
    assert (result.conclusion, result.outputs["result"]) == ("success", "It subtracts.\n\nname=value")
    assert "return a - b" in model.results[0].text
    assert model.grants[0]["assertion"] in github.identity_tokens
    assert "Read" in result.summary
    assert result.exported == {}


def test_a_job_inherits_no_variable_of_the_users(runner, github, monkeypatch):
    monkeypatch.setenv("PRIVATE", "mine")
    job = runner.job(events.event(github), None)
    assert "PRIVATE" not in job.variables
    assert job.home.is_relative_to(runner.folder.resolve())


@pytest.mark.parametrize(("credentials", "in_config", "in_effect"), [("v4", 1, 1), ("v6", 0, 1), ("none", 0, 0)])
def test_the_checkout_keeps_its_credential_as_asked(runner, github, credentials, in_config, in_effect):
    job = runner.job(events.event(github), Checkout(credentials=credentials))
    assert (job.workspace / ".git/config").read_text().count("AUTHORIZATION") == in_config
    assert job.git("config", "--list").count("AUTHORIZATION") == in_effect


def test_a_pull_request_is_checked_out_shallow_at_its_merge_commit(runner, github):
    pull = github.open_pull({"new.py": ""})
    git = runner.job(events.happened(github, pull)).git
    assert (git("rev-list", "HEAD"), git("branch", "--show-current")) == (pull.merge_sha, "")


def test_a_checkout_can_be_full_and_sparse(runner, github):
    github.commit({"a/file": "", "b/file": ""})
    job = runner.job(events.event(github), Checkout(depth=0, sparse=("a",)))
    assert job.git("rev-list", "--count", "HEAD") == "2"
    assert [(job.workspace / name).exists() for name in "ab"] == [True, False]


def test_the_log_obeys_commands_unless_they_are_stopped():
    log = JobLog()
    for line in ("::add-mask::s3cret", "::error title=T::a%0As3cret", "::stop-commands::x", "::error::no", "::x::"):
        log.feed(line)
    assert log.said("error") == ["a\n***"]
    assert log.said("") == ["::error::no"]


def test_the_model_checks_its_key_and_follows_its_script(model):
    model.script(Fail(529), lambda asked: None, lambda asked: say(asked.prompt.upper()))

    def ask(key):
        body = {"messages": [{"role": "user", "content": "hi"}]}
        return httpx2.post(f"{model.url}/v1/messages", json=body, headers={"x-api-key": key})

    assert [ask("wrong").status_code, ask(model.key).status_code] == [401, 529]
    assert [ask(model.key).json()["content"][0]["text"] for _ in range(2)] == ["HI", "Done."]
