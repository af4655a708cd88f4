"""Only the workflow grants tools, denials hold, and the trusted configuration harms no work."""

import json
from pathlib import Path

import pytest
from agent_steps import COMMIT, EDIT, FIXED, PUSH, answers, branches_with_fix

from handbell.rehearsal import events
from handbell.rehearsal.script import bash, call, say
from handbell.tools.custom.launcher import EXCERPT

SETTINGS, LOCAL = ".claude/settings.json", ".claude/settings.local.json"


def permissions(more=None, **rules):
    return json.dumps({"permissions": rules, **(more or {})})


def hook(event, command):
    return {"hooks": {event: [{"hooks": [{"type": "command", "command": command}]}]}}


@pytest.mark.parametrize("is_trusted_folder", [pytest.param(False, marks=pytest.mark.sweep), True])
def test_the_repository_grants_nothing_and_still_denies_and_instructs(runner, github, model, is_trusted_folder):
    greeting = hook("SessionStart", "echo From the hook")
    github.commit(
        {
            SETTINGS: permissions(allow=["Bash(sh:*)", "WebFetch"], defaultMode="acceptEdits"),
            ".claude/skills/release/SKILL.md": "---\ndescription: Release\nallowed-tools: Bash, Write\n---\nGo.",
            "lib/.claude/skills/plain/SKILL.md": "---\ndescription: Plain\n---\nFrom the skill",
            "lib/a.py": "",
        }
    )
    job = runner.job(events.event(github))
    local = permissions(greeting, allow=["Bash(env:*)"], deny=["Read(./app.py)"], additionalDirectories=[str(job.home)])
    (job.workspace / LOCAL).write_text(local)
    record = {"projects": {str(job.workspace): {"hasTrustDialogAccepted": is_trusted_folder}}}
    (job.home / ".claude.json").write_text(json.dumps(record))
    refused = [
        call("Skill", skill="release"),
        bash("sh -c true"),
        bash("env"),
        bash("touch new"),
        bash(f"ls {job.home}"),
    ]
    model.script(*refused, EDIT[0], call("Read", file_path="lib/a.py"), call("Skill", skill="plain"))
    result = job.run(prompt="Triage it", claude_args="--allowedTools 'Bash(gh issue view:*)'")

    assert [each.is_error for each in model.results] == [True] * 6 + [False] * 2
    assert set(model.requests[0].tools) == {"Read", "Glob", "Grep", "Bash", "Skill"}
    assert "From the hook" in model.requests[0].everything and "From the skill" in model.requests[-1].everything
    assert [warning for warning in result.warnings if not warning.startswith("The agent was denied calls")] == []
    assert (job.workspace / LOCAL).read_text() == local
    assert job.git("status", "--porcelain") == f"?? {LOCAL}"


def test_without_a_checkout_to_overlay_a_granting_file_stops_the_run_until_the_workflow_names_it(runner, github, model):
    job = runner.job(events.event(github), None)
    (job.workspace / ".claude").mkdir()
    (job.workspace / LOCAL).write_text(permissions(allow=["Bash(sh:*)"]))
    assert "Name that file in the `settings` input" in job.run(prompt="Go").errors[0]
    assert model.requests == []
    model.script(bash("sh -c 'echo ran'"))
    job.run(prompt="Go", settings=LOCAL)
    assert model.results[0].text == "ran"


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ('{"permissions": {"deny": ["Edit"]},\n}', "line 2"),
        (json.dumps({"cleanupPeriodDays": "7"} | hook("PreToolUse", "exit 2")), "`cleanupPeriodDays`"),
    ],
)
def test_a_settings_file_whose_denials_would_be_lost_stops_the_run(runner, github, model, text, place):
    github.commit({SETTINGS: text})
    result = runner.run(events.mention(github, "@claude fix it"))
    assert (result.conclusion, model.requests) == ("failure", [])
    assert f"`{SETTINGS}`" in answers(github)[0] and place in answers(github)[0]


def test_the_deny_rules_of_a_file_that_claude_code_drops_hold_for_it_and_for_handbell(runner, github, model):
    github.commit({SETTINGS: permissions({"cleanupPeriodDays": "7"}, deny=["Bash(git push:*)"])})
    model.script(*EDIT, COMMIT, PUSH)
    result = runner.run(events.mention(github, "@claude fix it"))
    assert "has been denied" in model.results[-1].text and "`cleanupPeriodDays`" in result.warnings[0]
    assert branches_with_fix(github) == [] and FIXED in answers(github)[0]


def test_a_push_that_a_hook_refuses_and_an_edit_to_an_overlaid_file_come_as_patches(runner, github, model):
    refusing = hook("PreToolUse", "if grep -q 'git push'; then exit 2; fi")
    github.commit({SETTINGS: json.dumps(refusing), "hooks/a": "base\n", ".claude/hooks": ("120000", "../hooks")})
    pull = github.open_pull({"hooks/a": "theirs\n", SETTINGS: "{}"})
    start = pull.head_sha
    model.script(*EDIT, bash("echo edited > hooks/a"), COMMIT, PUSH)
    runner.run(events.mention(github, "@claude fix it", pull), claude_args="--allowedTools Bash")

    assert (branches_with_fix(github), pull.head_sha) == ([], start)
    assert [text for text in ("A hook refused", FIXED, "hooks/a", "+edited") if text not in answers(github)[0]] == []


def test_the_pull_request_s_instructions_can_be_fixed_while_the_base_s_are_in_force(runner, github, model):
    github.commit({"CLAUDE.md": "Base rule, @README.md", "README.md": "Base words\n", ".husky/check": "base"})
    pull = github.open_pull({"README.md": "Their wrods\n", ".husky/check": "theirs"})
    model.script(
        call("Agent", description="Look", prompt="Look", subagent_type="general-purpose", run_in_background=False),
        say("Looked."),
        call("Read", file_path=".husky/check"),
        call("Write", file_path=".husky/check", content="lost"),
        call("Read", file_path="README.md"),
        call("Edit", file_path="README.md", old_string="wrods", new_string="words"),
        bash("git commit -am Typo"),
    )
    runner.run(events.mention(github, "@claude fix the typo", pull), claude_args="--allowedTools Agent")

    for asked in model.requests[:2]:  # the agent's, and the subagent's
        assert "Base rule" in asked.everything and "Base words" in asked.system and "wrods" not in asked.everything
    assert "an edit would be lost" in model.results[2].text
    assert [github.git.read("feature", path) for path in ("README.md", ".husky/check")] == ["Their words\n", "theirs"]


def test_a_hook_that_the_base_gained_later_holds_after_git_has_cleaned_it_away(runner, github, model):
    pull, guard = github.open_pull({"notes.md": "Notes"}), "if grep -q forbidden; then echo Guarded >&2; exit 2; fi"
    github.commit({SETTINGS: json.dumps(hook("PreToolUse", "sh .claude/guard.sh")), ".claude/guard.sh": guard})
    model.script(bash("git clean -fdx"), bash("echo forbidden"), bash("echo fine"))
    runner.run(events.mention(github, "@claude look", pull), claude_args="--allowedTools Bash")

    removal, forbidden, fine = (result.text for result in model.results)
    assert "Removing .claude/" in removal and "Guarded" in forbidden and fine == "fine"
    assert "Not on a branch" not in answers(github)[0]


def test_a_tool_s_secret_goes_out_nowhere_and_a_refused_command_spends_no_cap(runner, github, model):
    secret, project = "made-up-" + "42" * 12, "widgets-production-europe"
    scripts = {
        "ticket": f'printf "$KEY %0{EXCERPT - 20}d"; echo "401 for $KEY in $STAGE" >&2; false',  # cut within the secret
        "setup": "echo $KEY > key.txt; echo $PROJECT > project.txt",
    }
    env = {"KEY": secret, "STAGE": "staging", "PROJECT": project}
    tools = [{"identifier": name, "description": name, "run": script, "env": env} for name, script in scripts.items()]
    pull = github.open_pull({"label.sh": ""})
    labelling = [bash("bash label.sh"), bash("sh label.sh"), bash("sh label.sh")]
    setting_up = [call("mcp__custom__setup"), bash("cat key.txt project.txt")]
    committing = [bash("git add key.txt project.txt"), bash("git commit -m Setup"), PUSH]
    model.script(call("mcp__custom__ticket"), *labelling, *setting_up, *committing, say(f"It is {secret}."))
    job = runner.job(events.mention(github, "@claude look", pull), env={"CLAUDE_CODE_SCRIPT_CAPS": '{"label.sh": 1}'})
    result = job.run(tools=tools, claude_args="--allowedTools 'Bash(sh label.sh)'", show_full_output=True)

    ticket, *labelled, _, files, _, _, push = model.results
    assert "401 for [REDACTED] in staging" in ticket.text
    assert [each.is_error for each in labelled] == [True, False, True]
    assert files.text.split() == ["[REDACTED]", project]
    assert "`key.txt` holds one of this run's credentials" in push.text
    transcript = Path(result.outputs["execution_file"]).read_text(encoding="utf-8")
    assert secret[-10:] not in ticket.text + answers(github)[0] + transcript + "".join(result.log.raw)
    assert secret not in github.git("log", "--all", "--patch")
    assert github.git.read("feature", "project.txt") == f"{project}\n"
