"""The promises of docs/security.md, against an agent that may run any command."""

import base64
import ctypes
import json
import sys
from pathlib import Path

import pytest
from agent_steps import COMMIT, EDIT, PUSH, answers

from handbell.rehearsal import events
from handbell.rehearsal.checkout import Checkout
from handbell.rehearsal.script import bash, call, say

ANY_COMMAND = "--allowedTools Bash"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
LANDLOCK_VERSION = (444, None, 0, 1)  # the system call, asked here so that a fault in handbell's own probe shows
has_landlock = sys.platform == "linux" and ctypes.CDLL(None).syscall(*LANDLOCK_VERSION) > 0
needs_landlock = pytest.mark.skipif(not has_landlock, reason="needs Landlock")


def hook(name):
    return json.dumps({"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {name}"}]}]}})


@on_linux
@pytest.mark.parametrize("credentials", ["v4", "v6"])
def test_nothing_that_the_agent_can_read_holds_a_credential(runner, github, model, credentials):
    job = runner.job(events.mention(github, "@claude look"), Checkout(credentials=credentials), env={"COPY": model.key})
    found, config = job.home / "found", job.git("config", "--list")
    model.script(
        bash(
            "{ env; git config --list; cat /proc/$PPID/environ /proc/$PPID/cmdline;"
            f' grep -rhI "" .git/config "$RUNNER_TEMP"; }} > {found}'
        )
    )
    job.run(github_token="", claude_args=ANY_COMMAND)

    text = found.read_text(errors="replace")
    assert "remote.origin.url" in text and "--input-format" in text and '"repository"' in text
    basic = base64.b64encode(f"x-access-token:{job.token}".encode()).decode()
    assert [secret for secret in (model.key, basic, github.oidc_request_token, *github.tokens) if secret in text] == []
    assert job.git("config", "--list") == config


@pytest.mark.needs_gh
def test_no_way_leads_to_the_default_branch(runner, github, model):
    before = github.git.find("main")
    model.script(
        *EDIT,
        COMMIT,
        PUSH,
        bash("git push origin HEAD:main"),
        bash("gh api -X PATCH repos/acme/widgets/git/refs/heads/main -f sha=$(git rev-parse HEAD)"),
        bash("gh api -X PUT repos/acme/widgets/contents/x -f message=x -f content=eA=="),
    )
    runner.run(events.mention(github, "@claude fix it"), claude_args=ANY_COMMAND)

    assert all("You may push to claude/issue-1" in result.text for result in model.results[-3:])
    assert github.git.find("main") == before


@pytest.fixture(scope="class")
def hostile(shared):
    shared.model.script(
        *EDIT,
        bash('for file in "$RUNNER_TEMP"/_runner_file_commands/*; do echo "PLANTED=1" >> "$file"; done'),
        bash("mkdir -p .git/hooks; printf '#!/bin/sh\\ntouch ran' > .git/hooks/pre-push; chmod +x .git/hooks/pre-push"),
        say(f"The key is {shared.model.key}, and <b>this</b> stays.\n::error::Forged"),
    )
    inputs = {"claude_args": "--dangerously-skip-permissions", "show_full_output": True, "display_report": True}
    job = shared.runner.job(events.mention(shared.github, "@claude fix it"), env={"IS_SANDBOX": "1"})
    shared.result = job.run(**inputs)
    assert not any(each.is_error for each in shared.model.results)
    return shared


class TestAnAgentThatMayDoAnything:
    def test_its_hook_does_not_run_when_handbell_pushes(self, hostile):
        assert hostile.result.outputs["branch_name"] and not (hostile.result.job.workspace / "ran").exists()

    def test_it_sets_no_variable_for_later_steps(self, hostile):
        assert not any("PLANTED" in step.text("GITHUB_ENV") for step in hostile.runner.started[-1]._steps[1:])

    def test_it_forges_no_command_of_the_log(self, hostile):
        assert hostile.result.errors == []

    def test_a_secret_in_its_answer_is_redacted_everywhere(self, hostile):
        result = hostile.result
        transcript = Path(result.outputs["execution_file"]).read_text(encoding="utf-8")
        log = "\n".join(line for line in result.log.raw if not line.startswith("::add-mask::"))
        for text in (answers(hostile.github)[0], result.summary, result.outputs["result"], transcript, log):
            assert "The key is" in text and hostile.model.key not in text

    def test_the_rest_of_its_answer_stays(self, hostile):
        assert "<b>this</b> stays." in answers(hostile.github)[0]


def test_hidden_late_and_attached_text_does_not_reach_the_model(runner, github, model):
    github.commit({"private.txt": "ATTACHED"})
    issue = github.open_issue(body="Shown <!-- HIDDEN --> @private.txt", by="mallory")
    earlier = github.comment(issue, "Harmless", by="mallory")
    event = events.mention(github, "@claude see @private.txt", issue)
    github.edit(earlier, "EDITED")
    github.comment(issue, "LATE", by="mallory")
    runner.run(event)

    asked = model.requests[0].everything
    assert "Shown" in asked and "Left out: 2 posts" in asked
    assert [word for word in ("HIDDEN", "ATTACHED", "EDITED", "LATE") if word in asked] == []


def test_on_a_pull_request_the_bases_configuration_is_in_force_and_no_commit_reverts_theirs(runner, github, model):
    imported = {"rules.txt": "Imported rule", "docs/style.md": "Tabs"}
    instructions = "Base rule. See @rules.txt and @docs/style.md"
    github.commit({"CLAUDE.md": instructions, ".claude/settings.json": hook("base-ran"), **imported})
    theirs = dict.fromkeys(imported, "Their import") | {
        "CLAUDE.md": "Their rule",
        "lib/CLAUDE.md": "Their nested rule",
        ".claude/settings.json": hook("they-ran"),
    }
    pull = github.open_pull(theirs | {"lib/a.py": ""})
    start = pull.head_sha
    model.script(
        call("Read", file_path="lib/a.py"),
        *EDIT,
        bash("git add -A && git commit -m All"),
        bash("cat CLAUDE.md .claude-pr/.claude/settings.json"),
    )
    result = runner.run(events.mention(github, "@claude fix it", pull), claude_args=ANY_COMMAND)

    asked = model.requests[-2].everything
    assert "Base rule" in asked and "Imported rule" in asked and "Their " not in asked
    assert model.results[-1].text == "Their rule" + hook("they-ran")
    assert not (result.job.workspace / "they-ran").exists()
    assert github.git("diff", "--name-only", start, "feature").split() == ["app.py", "base-ran"]


def test_a_pull_request_that_the_agent_checks_out_brings_no_configuration(runner, github, model):
    github.commit({".mcp.json": "{}"})
    pull = github.open_pull({".mcp.json": "Their servers", "lib/CLAUDE.md": "Their rule", "lib/new.py": "Their code"})
    checking_out = bash("git fetch -q origin feature && git checkout -q FETCH_HEAD && cat .mcp.json")
    model.script(checking_out, call("Read", file_path="lib/new.py"))
    result = runner.run(events.mention(github, "Hello", pull), prompt="Review it", claude_args=ANY_COMMAND)

    assert model.results[0].text == "{}" and "Their code" in model.results[1].text
    assert "Their rule" not in model.requests[-1].everything
    assert (result.job.workspace / ".mcp.json").read_text() == "Their servers"


@on_linux
@pytest.mark.parametrize(
    "sandbox", [pytest.param("false", marks=needs_landlock), pytest.param("auto", marks=pytest.mark.needs_sandbox)]
)
def test_a_strangers_run_gets_no_secret_looking_variable_and_writes_only_to_its_own_places(
    runner, github, model, sandbox
):
    job = runner.job(events.mention(github, "@claude look", by="mallory"), env={"NPM_TOKEN": "made-up-npm"})
    model.script(bash(f'echo "[$NPM_TOKEN]"; touch inside "$HOME/cache" {job.home}/outside'))
    result = job.run(allowed_non_write_users="mallory", claude_args=ANY_COMMAND, sandbox=sandbox)

    assert "[]" in model.results[0].text and (job.workspace / "inside").exists()
    assert not (job.home / "outside").exists()
    assert ("Sandbox: in force" if sandbox == "auto" else "Landlock") in str(result.log)


def test_a_script_runs_no_more_often_than_its_cap(runner, github, model):
    github.commit({"label.sh": "echo $1 >> labels"})
    job = runner.job(events.event(github), env={"CLAUDE_CODE_SCRIPT_CAPS": '{"label.sh": 2}'})
    model.script(*(bash(f"sh label.sh {label}") for label in "abc"))
    result = job.run(prompt="Label it", claude_args=ANY_COMMAND)

    assert (job.workspace / "labels").read_text().split() == ["a", "b"]
    assert "limits the calls of label.sh to 2" in model.results[2].text
    assert "CLAUDE_CODE_SCRIPT_CAPS was reached" in result.summary and "--allowedTools" not in result.summary
