import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from handbell.cli.app import app

ROOT = Path(__file__).parents[2]
CREDENTIALS = {"anthropic_api_key": "${{ secrets.KEY }}", "github_token": "${{ github.token }}"}
PERMISSIONS = {"contents": "write", "issues": "write", "pull-requests": "write"}
PERMISSIONS |= {"actions": "read", "checks": "read", "statuses": "read"}
CHECKOUT = {"uses": "actions/checkout@v6"}
REFERENCE = "anthropics/claude-code-action@v1"
BUTTON = {"if": "startsWith(github.event.comment.body, '/review')"}
SETUP_BUN = {"uses": "oven-sh/setup-bun@v2"}

pytestmark = pytest.mark.usefixtures("repository")


def invoke(*words):
    return CliRunner().invoke(app, list(words), catch_exceptions=False)


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text, encoding="utf-8")


def check(
    on="pull_request", uses="acme/handbell@v0", permissions=PERMISSIONS, earlier=(CHECKOUT,), later=(), job=(), **inputs
):
    inputs = {name: value for name, value in (CREDENTIALS | {"prompt": "Look."} | inputs).items() if value is not None}
    steps = [*earlier, {"uses": uses, "with": inputs}, *later]
    workflow = {"on": on, "jobs": {"j": {"permissions": permissions, "steps": steps, **dict(job)}}}
    write(".github/workflows/w.yml", yaml.safe_dump(workflow, sort_keys=False))
    result = invoke("check", "--json")
    [step] = json.loads(result.stdout)
    assert result.exit_code == any(problem["level"] == "error" for problem in step["problems"])
    return step


def test_a_sound_step_shows_its_arguments_and_its_tools():
    step = check(claude_args="--model opus --max-turns 9 --allowedTools Task,Bash(gh pr view:*)")
    assert (step["file"], step["job"], step["problems"]) == (".github/workflows/w.yml", "j", [])
    assert (step["allowed_tools"], step["model"], step["max_turns"]) == (["Task", "Bash(gh pr view:*)"], "opus", 9)
    [event] = step["events"]
    assert (event["mode"], event["tools"]["Agent"]) == ("agent", "named in claude_args")


def test_each_event_gets_its_own_mode():
    step = check(
        on=["issues", "schedule", "pull_request"], prompt="", job={"if": "github.event_name != 'pull_request'"}
    )
    assert [event["mode"] for event in step["events"]] == ["tag", "skipped", "excluded"]


def test_unknown_expressions_are_shown_and_cause_no_problem():
    step = check(
        on="workflow_call",
        track_progress="${{ inputs.track }}",
        settings="${{ inputs.settings }}",
        plugins="${{ inputs.plugins }}",
        prompt="Run gh pr diff.",
        claude_args="--model ${{ inputs.model }} --max-turns ${{ inputs.turns }} --json-schema '${{ vars.S }}'\n"
        "--mcp-config ${{ vars.M }} --allowedTools mcp__db,${{ inputs.tools }} --verbose ${{ inputs.more }}",
    )
    assert (step["problems"], step["max_turns"], step["model"]) == ([], None, "${{ inputs.model }}")
    assert step["allowed_tools"] == ["mcp__db", "${{ inputs.tools }}"]
    assert (step["events"][0]["mode"], step["unknown"]["track_progress"]) == ("unknown", ["${{ inputs.track }}"])


BY_EVENT = {"on": ["pull_request", "workflow_dispatch"], "track_progress": "${{ github.event_name == 'pull_request' }}"}
FORK = {
    "on": "pull_request_target",
    "earlier": [CHECKOUT | {"with": {"ref": "${{ github.event.pull_request.head.sha }}"}}],
}


@pytest.mark.parametrize(
    ("step", "level", "said"),
    [
        (BY_EVENT, "warning", "workflow_dispatch lacks Edit, Write"),
        ({"prompt": "Post it with `gh pr comment`."}, "warning", "Bash(gh pr comment:*)"),
        ({"prompt": "Use WebSearch."}, "warning", "`WebSearch`"),
        ({"prompt": "Never guess. Run `npm run lint` and `git status`."}, "warning", "Bash(npm run lint:*)"),
        ({"prompt": "Test:\n```bash\ncd app && ./ci.sh\n```"}, "warning", "Bash(./ci.sh:*)"),
        ({"instructions": "Launch a subagent for each file."}, "warning", "Add `Agent`"),
        ({"prompt": "Then git push.", "claude_args": "--disallowedTools Bash"}, "warning", "rule that denies"),
        ({"claude_args": "--allowedTools Bash(bun test:*)"}, "warning", "setup-bun"),
        ({"verify": "bun test"}, "warning", "`verify` runs `bun`"),
        ({"prompt": "Ask `claude -p hi`."}, "warning", "install Claude Code"),
        ({"claude_args": """--mcp-config '{"mcpServers": {"a": {"command": "bunx"}}}'"""}, "warning", "server `a`"),
        ({"settings": '{"hooks": {"Stop": [{"hooks": [{"command": "bun x.ts"}]}]}}'}, "warning", "A hook runs"),
        ({"later": [{"run": "cd a\nclaude --version"}]}, "warning", "later step runs `claude`"),
        ({"later": [{"run": "git commit -am x"}]}, "warning", "user.name"),
        ({"github_token": "", "permissions": {"id-token": "write"}}, "warning", "hosted exchange"),
        ({"uses": "anthropics/claude-code-action@v1", "use_sticky_comment": "True"}, "warning", "as false"),
        (
            {"uses": "acme/handbell/base-action@v0", "prompt": "", "prompt_file": "p.md", "github_token": None},
            "warning",
            "`p.md`",
        ),
        ({"on": "schedule", "prompt": ""}, "error", "never runs"),
        ({"on": []}, "error", "names no event"),
        ({"on": "push", "track_progress": True}, "warning", "has no effect"),
        ({"github_token": ""}, "error", "id-token: write"),
        ({"anthropic_api_key": ""}, "warning", "no credential"),
        ({"on": "issues", "prompt": "", "permissions": PERMISSIONS | {"issues": "read"}}, "error", "issues: write"),
        ({"claude_args": "--allowedTools Bash(git push:*)", "permissions": {}}, "warning", "contents: write"),
        ({"prompt": "", "earlier": []}, "error", "actions/checkout"),
        ({"allowed_tools": "Edit"}, "warning", "--allowedTools Edit"),
        ({"disallowed_tools": "Edit"}, "error", "--disallowedTools Edit"),
        ({"github-token": "x"}, "warning", "Did you mean `github_token`?"),
        ({"dry_run": "maybe"}, "error", "neither true nor false"),
        ({"claude_args": "--model 'opus"}, "error", "unbalanced quote"),
        ({"claude_args": "--allowedTools Wirte"}, "warning", "Did you mean `Write`?"),
        ({"claude_args": """--mcp-config '{"mcpServers": {},}'"""}, "error", "not valid JSON"),
        ({"settings": "made-later.json"}, "warning", "cannot be read"),
        ({"allowed_hosts": "https://a.example/b"}, "error", "no scheme or path"),
        ({"sandbox": True, "job": {"runs-on": "macos-15"}}, "error", "Linux"),
        ({"max_writes": "many"}, "error", "`max_writes`"),
        ({"track_progress": True, "prompt": "Run `npm test`, then gh pr comment."}, "warning", "gh pr comment"),
        ({"plugins": "../x"}, "error", "not a plugin's name"),
        ({"tools": "- identifier: count"}, "error", "has no `run`"),
        ({"tools": "identifier: count"}, "error", "not a list"),
        ({"allowed_non_write_users": "*", "claude_args": "--allowedTools Bash(python:*)"}, "warning", "any command"),
        ({"claude_args": "--dangerously-skip-permissions"}, "warning", "bypassed"),
        ({"allowed_bots": "*"}, "warning", "anyone's app"),
        ({"prompt": "Answer ${{ github.event.pull_request.body }}"}, "warning", "outsider"),
        ({"anthropic_api_key": "made-up"}, "warning", "written out"),
        (FORK | {"claude_args": "--allowedTools Bash"}, "warning", "fork's code"),
    ],
)
def test_each_fault_is_one_problem_with_a_remedy(step, level, said):
    [problem] = check(**step)["problems"]
    assert problem["level"] == level
    assert problem["remedy"] and said in f"{problem['message']} {problem['remedy']}"


@pytest.mark.parametrize(
    "step",
    [
        {"prompt": "Run gh pr diff, but never git push.", "claude_args": "--allowedTools Bash(gh pr:*)"},
        {"prompt": "", "earlier": [{"run": "git clone $URL ."}]},
        {"prompt": "", "github_token": "${{ secrets.APP_TOKEN }}", "permissions": {}},
        {"prompt": "Fix the failing test."},
        {"prompt": "Do not:\n- run `npm publish`\n- git push\n\nRead the git commit history. Say @claude --help."},
        {"prompt": "Run `bun test`.", "claude_args": "--allowedTools Bash", "earlier": [CHECKOUT, SETUP_BUN]},
        {"later": [{"run": "git config user.name a; git commit -am x"}]},
        {"settings": "ci/made.json", "earlier": [CHECKOUT, {"run": "./render > ci/made.json"}]},
        {"claude_args": "--mcp-config /tmp/none/m.json --allowedTools mcp__db", "earlier": [CHECKOUT, {"run": "x"}]},
        {"claude_args": "--allowedTools mcp__db", "earlier": [CHECKOUT, {"run": "cp ci.json .mcp.json"}]},
        {"on": "issue_comment", "job": BUTTON, "claude_args": "--allowedTools mcp__github_inline_comment"},
        {"plugins": "kit@house", "claude_args": "--allowedTools mcp__plugin_kit_db"},
        {"tools": "- {identifier: a, description: b, run: c, timeout: '${{ vars.T }}'}"},
    ],
)
def test_what_may_well_work_is_no_problem(step):
    assert check(**step)["problems"] == []


def messages(**step):
    return " ".join(problem["message"] for problem in check(**step)["problems"])


def shown():
    return " ".join(invoke("check").stdout.split())


OAUTH = "${{ secrets.CLAUDE_CODE_OAUTH_TOKEN }}"


@pytest.mark.parametrize(
    ("step", "is_named"),
    [
        ({"anthropic_api_key": None, "claude_code_oauth_token": OAUTH}, True),
        ({"anthropic_api_key": None, "job": {"env": {"CLAUDE_CODE_OAUTH_TOKEN": OAUTH}}}, True),
        ({"claude_code_oauth_token": OAUTH}, True),  # the key's secret may be empty
        ({"claude_code_oauth_token": OAUTH, "use_bedrock": True}, False),
    ],
)
def test_an_oauth_token_that_may_be_used_is_named_as_untried(step, is_named):
    assert ("OAuth token" in messages(**step)) == is_named


def waiting_for(field, phrase="@claude"):
    return {"if": f"contains(github.event.{field}.body, '{phrase}')"}


@pytest.mark.parametrize(
    "step",
    [
        {"on": "issue_comment"},
        {"on": "pull_request_review_comment", "job": waiting_for("comment")},
        {"on": "pull_request_review", "job": waiting_for("review", "/ask"), "trigger_phrase": "/ask"},
        {"on": "issues", "job": waiting_for("issue"), "prompt": "Look at ${{ github.event.issue.number }}."},
        {"on": "issue_comment", "uses": REFERENCE},
    ],
)
def test_a_prompt_that_hides_the_words_of_a_mention_is_a_problem(step):
    assert "not shown the words" in messages(**step)


@pytest.mark.parametrize(
    "step",
    [
        {"on": "issues"},
        {"on": "pull_request", "job": {"if": "github.event.pull_request || contains(github.event.comment.body, '@a')"}},
        {"on": "issue_comment", "job": BUTTON},
        {"on": "issue_comment", "track_progress": True},
        {"on": "issue_comment", "prompt": "Do this: ${{ github.event.comment.body }}"},
        {"on": "issue_comment", "prompt": "Read ${{ github.event.comment.html_url }}"},
        {"on": "issue_comment", "prompt": "Do this: ${{ steps.parse.outputs.request }}"},
        {"on": "issue_comment", "job": {"env": {"ASKED": "${{ github.event.comment.body }}"}}},
    ],
)
def test_a_prompt_that_waits_for_no_mention_or_passes_it_on_hides_nothing(step):
    assert "not shown the words" not in messages(**step)


@pytest.mark.parametrize(
    ("step", "said"),
    [
        ({"allowed_non_write_users": "*"}, "writes without write access: at most 20"),
        ({"allowed_non_write_users": "*", "max_writes": 50}, "writes at most 50"),
    ],
)
def test_the_limit_of_writes_is_shown(step, said):
    check(**step)
    assert said in shown()


@pytest.mark.parametrize(("max_writes", "is_named"), [(None, True), (50, False)])
def test_switching_warns_of_the_limit_of_writes_for_outsiders(max_writes, is_named):
    assert ("first 20" in messages(uses=REFERENCE, allowed_non_write_users="*", max_writes=max_writes)) == is_named


@pytest.mark.parametrize(
    ("claude_args", "is_given"),
    [
        ("", False),
        ("--allowedTools Bash(gh pr diff:*),Bash(git log:*),Bash(cat:*),mcp__github_inline_comment", False),
        ("--allowedTools Bash(make:*)", True),
        ("--allowedTools Bash", True),
        ("--dangerously-skip-permissions", True),
        ("""--mcp-config '{"mcpServers": {"a": {"command": "docker"}}}'""", True),
    ],
)
def test_the_caveat_on_docker_is_only_for_an_agent_that_can_start_programs(claude_args, is_given):
    assert ("Docker" in " ".join(check(uses=REFERENCE, claude_args=claude_args)["switching"])) == is_given


@pytest.mark.parametrize(
    ("step", "is_asked_for"),
    [
        ({"claude_args": "--allowedTools Bash(gh pr view:*)"}, True),
        ({"claude_args": "--allowedTools Bash(gh:*)"}, True),
        ({"prompt": ""}, True),
        ({"claude_args": "--allowedTools Bash(gh pr diff:*)"}, False),
    ],
)
def test_statuses_must_be_readable_where_gh_pr_view_can_run(step, is_asked_for):
    permissions = PERMISSIONS | {"statuses": "none"}
    assert ("lacks `statuses: read`." in messages(permissions=permissions, **step)) == is_asked_for


def test_issue_number_gives_any_event_a_thread():
    step = check(on="workflow_dispatch", issue_number="${{ inputs.number }}", track_progress=True, skip_unchanged=True)
    assert (step["events"][0]["mode"], step["problems"]) == ("tag", [])


def test_each_rule_for_bash_is_shown_with_its_source():
    write(".claude/settings.json", '{"permissions": {"allow": ["Bash(*)"], "deny": ["Bash(rm:*)"]}}')
    write(".claude/commands/sort.md", "---\nallowed-tools: Bash(gh label list)\n---\nSort.")
    [event] = check(prompt="/sort", claude_args="--allowedTools Read,Bash(make:*)")["events"]
    assert sorted(tuple(entry.values()) for entry in event["bash"]) == [
        ("Bash(*)", ".claude/settings.json", "ignored"),
        ("Bash(gh label list)", "the command /sort", "inherited"),
        ("Bash(make:*)", "claude_args", "allow"),
        ("Bash(rm:*)", ".claude/settings.json", "deny"),
    ]
    said = shown()
    assert "Bash may make:* (claude_args)" in said and "Bash may not rm:* (.claude/settings.json)" in said
    assert "grants nothing any command (.claude/settings.json)" in said


@pytest.mark.parametrize(
    ("text", "level"), [('{"permissions":\n{"deny": ["Edit",]}}', "error"), ('{"model":\n"opus",}', "warning")]
)
def test_a_broken_settings_file_is_an_error_if_it_has_denials(text, level):
    write(".claude/settings.json", text)
    [problem] = check(on=["push", "schedule"])["problems"]
    assert (problem["file"], problem["line"], problem["level"]) == (".claude/settings.json", 2, level)


@pytest.mark.parametrize(
    ("step", "expected", "said"),
    [
        ({"on": "issues", "prompt": ""}, [(None, True, True)], "yes (tag mode with no allow list)"),
        ({"prompt": ""}, [(None, True, True), ("on a fork's code", True, False)], "keeps to its rules"),
        ({"on": "issues"}, [(None, False, False)], "no (the run is in agent mode)"),
        ({}, [(None, False, False), ("on a fork's code", True, False)], "secrets and write only by `git push`"),
        ({"sandbox": "false"}, [(None, False, False), ("on a fork's code", False, False)], "lack the job's secrets"),
        (
            {"on": "issues", "allowed_non_write_users": "*"},
            [(None, False, False), ("without write access", True, False)],
            "access: yes",
        ),
        ({"on": "issues", "prompt": "", "use_bedrock": True}, [(None, False, False)], "cloud"),
        ({"on": "issues", "job": {"runs-on": ["self-hosted", "Windows"]}}, [(None, False, False)], "not run on Linux"),
        ({"on": "issues", "sandbox": "${{ vars.S }}"}, [(None, False, False)], "as far as can be known"),
    ],
)
def test_each_event_says_whether_it_is_in_the_sandbox_and_why(step, expected, said):
    [event] = check(**step)["events"]
    assert [(one["case"], one["applies"], one["shell"]) for one in event["sandbox"]] == expected
    assert said in shown()


def test_a_review_that_nobody_asked_for_is_not_called_a_mention():
    check(uses=REFERENCE, on="pull_request", track_progress=True)
    assert "tag mode" in shown() and "mention" not in shown()


def test_python_tools_are_read_and_never_run():
    source = 'from handbell import tool\nopen("ran", "w")\n\n@tool\ndef count():\n    """Counts."""\n'
    write(".handbell/tools/good.py", source)
    write(".handbell/tools/bad.py", "\ndef broken(:\n")
    step = check()
    assert "mcp__custom__count" in step["events"][0]["tools"]
    assert [(problem["file"], problem["line"]) for problem in step["problems"]] == [(".handbell/tools/bad.py", 2)]
    assert not Path("ran").exists()


def test_the_reference_action_is_told_what_switching_changes():
    write(".mcp.json", '{"mcpServers": {"docs": {"command": "serve"}}}')
    write(".claude/agents/helper.md", "Helps.")
    notes = " ".join(check(uses="anthropics/claude-code-action@v1", claude_args="--allowedTools Read")["switching"])
    assert "`Agent`" in notes and "Workflow" not in notes and "`mcp__docs`" in notes
    assert check()["switching"] == []


def test_a_step_on_the_reference_action_s_v0_works_and_so_has_no_error():
    step = check(uses="anthropics/claude-code-action@beta", on="schedule", prompt=None, direct_prompt="Go", max_turns=5)
    assert {problem["level"] for problem in step["problems"]} == {"warning"}
    assert {problem["remedy"] for problem in step["problems"]} == {"Switch with `handbell migrate`."}
    assert step["events"][0]["mode"] == "agent"


def test_risks_come_before_what_may_break_and_each_is_said_once():
    inputs = {"show_full_output": True, "github_token": "", "prompt": "Use WebSearch, and bunx.", "dry_run": "maybe"}
    check(permissions={"id-token": "write"}, **inputs)
    write(".github/workflows/x.yml", Path(".github/workflows/w.yml").read_text())
    said = invoke("check").stdout
    parts = ["neither true nor", "logs every file", "runs `bunx`", "`WebSearch`", "hosted exchange", "job j"]
    assert sorted(parts, key=said.index) == parts
    assert said.count("hosted exchange") == 1 and "also .github/workflows/x.yml" in said


@pytest.mark.parametrize(
    "step",
    [
        {"allowed_teams": "x"},
        {"claude_args": "--maxTokens 9"},
        {"claude_args": "--allowedTools Notify,mcp__github_ci__rerun_failed_jobs"},
    ],
)
def test_a_name_is_suggested_only_if_it_is_near(step):
    problems = check(**step)["problems"]
    assert problems and "Did you mean" not in str(problems)


def test_a_composite_action_is_not_blamed_for_what_its_caller_gives():
    steps = [{"uses": "acme/handbell@v0", "with": CREDENTIALS | {"settings": "${{ inputs.settings }}"}}]
    write(".github/actions/a/action.yml", yaml.safe_dump({"runs": {"using": "composite", "steps": steps}}))
    [step] = json.loads(invoke("check", "--json").stdout)
    assert (step["job"], step["problems"], step["events"][0]["mode"]) == ("", [], "tag")


def test_the_text_names_file_line_and_remedy_and_goes_on_after_a_broken_file():
    invoke("init", "review")
    path = Path(".github/workflows/handbell-review.yml")
    write(path, path.read_text().replace("--max-turns 40", "--disallowedTools Wirte"))
    write(".github/workflows/a.yml", "jobs: [")
    line = next(n for n, text in enumerate(path.read_text().splitlines(), 1) if "Wirte" in text)
    result = invoke("check")
    assert f"{path}:{line}: warning: The deny rule `Wirte`" in result.stdout
    assert "hint: Did you mean `Write`?" in result.stdout
    assert "pull_request: tag mode" in result.stdout and "a.yml:2: error" in result.stdout
    assert result.exit_code == 1


def test_checking_loads_neither_the_sdk_nor_an_http_client():
    script = "import sys, handbell.cli.checking.display; print({'claude_agent_sdk', 'httpx2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT / "src", text=True).strip() == "set()"


def test_the_examples_have_no_problem():
    steps = json.loads(invoke("check", "--json", str(ROOT / "examples")).stdout)
    assert [step["problems"] for step in steps] == [[]] * len(list(ROOT.glob("examples/*.yml")))


def test_a_file_that_is_no_workflow_does_not_pass():
    write("w.yml", "on: push\njbos: {}\n")
    assert invoke("check", "w.yml").exit_code == 1


@pytest.mark.parametrize(
    ("folder", "server"), [(".gitea", ""), (".forgejo", "https://example.com/git/"), (".github", "https://github.com/")]
)
def test_a_step_on_gitea_is_held_to_what_works_there(folder, server):
    def problems(permissions, **inputs):
        steps = [CHECKOUT, {"uses": f"{server}acme/handbell@v0", "with": CREDENTIALS | inputs}]
        workflow = {"on": "issue_comment", "permissions": permissions, "jobs": {"j": {"steps": steps}}}
        write(f"{folder}/workflows/w.yml", yaml.safe_dump(workflow))
        [step] = json.loads(invoke("check", "--json").stdout)
        return json.dumps(step["problems"])

    assert problems("read-all") == problems("write-all") == "[]"
    found = problems(
        {},
        github_token="",
        anthropic_api_key="",
        anthropic_federation_rule_id="rule",
        use_commit_signing=True,
        create_pull_request=True,
        prompt="Run gh pr diff.",
        claude_args="--allowedTools mcp__github__get_issue",
    )
    reasons = (
        "has no apps",
        "ssh_signing_key",
        "use an API key",
        "Bash(gh api:*)",
        "no GraphQL",
        "MCP server does not",
    )
    assert [reason for reason in reasons if reason not in found] == []
    assert [advice for advice in ("id-token", "`permissions`", "Bash(gh pr", "exchange") if advice in found] == []


ANY_COMMAND = {"on": "issues", "claude_args": "--allowedTools Read,Bash(gh pr view:*),Bash(npx:*)"}


@pytest.mark.parametrize("on", ["issues", "pull_request_target", "workflow_run"])
@pytest.mark.parametrize("rule", ["Bash", "Bash(git:*)", "Bash(make:*)", "Bash(pnpm *)"])
def test_any_command_without_the_sandbox_near_a_strangers_text_is_named_with_its_rule(on, rule):
    [problem] = check(on=on, claude_args=f'--allowedTools "Bash(ls:*),{rule}"')["problems"]
    assert problem["message"].startswith(f"By `{rule}` the agent") and "`sandbox: true`" in problem["remedy"]


@pytest.mark.parametrize(
    "change",
    [
        {"sandbox": True},
        {"sandbox": "${{ vars.SANDBOX }}"},
        {"on": "schedule"},
        {"prompt": "", "claude_args": ""},
        {"claude_args": "--allowedTools Bash(make test),Bash(git diff:*),Bash(npx eslint:*)"},
        {"claude_args": "--allowedTools Bash(npx:*) --disallowedTools Bash(npx:*)"},
    ],
)
def test_commands_that_are_confined_or_few_or_meet_no_stranger_are_no_risk(change):
    assert check(**ANY_COMMAND | change)["problems"] == []


def test_outsiders_who_can_run_any_command_come_first_with_the_rule():
    first, *others = check(**ANY_COMMAND, uses=REFERENCE, allowed_non_write_users="*", show_full_output=True)[
        "problems"
    ]
    assert first["message"].endswith("any command, by `Bash(npx:*)`.") and len(others) == 2


@pytest.mark.parametrize(
    ("expression", "is_named"),
    [("steps.review.outputs.body", True), ("needs.a.outputs.failure_logs", True), ("steps.a.outputs.changelog", False)],
)
def test_an_earlier_steps_text_in_the_prompt_may_be_an_outsiders(expression, is_named):
    assert ("outsider" in messages(prompt=f"Read ${{{{ {expression} }}}}")) == is_named


HOLD = {"if": "steps.review.outputs.findings != '0'", "run": "exit 1"}


@pytest.mark.parametrize("later", [HOLD, {"run": "x", "env": {"N": "${{ steps.review.outputs.findings }}"}}])
def test_a_later_step_that_reads_an_id_which_no_step_has_is_a_problem(later):
    assert "`steps.review`" in messages(later=[later])


def test_words_outside_an_expression_read_no_step():
    assert messages(later=[{"run": "jq .steps.review.outputs f; echo steps.review.outputs"}]) == ""


def test_the_guides_hold_on_a_merge_fits_the_workflow_that_init_writes():
    invoke("init", "review")
    path = Path(".github/workflows/handbell-review.yml")
    write(path, f"{path.read_text()}      - {json.dumps(HOLD)}\n")
    assert "no problems" in shown()


def test_the_tool_for_checks_is_shown_where_the_sandbox_gives_a_shell():
    [event] = check(on="issues", prompt="")["events"]
    assert "mcp__checks__run_check" in event["tools"]


def test_a_denied_command_is_not_also_shown_as_allowed():
    check(prompt="", claude_args="--allowedTools Read --disallowedTools Bash(git add:*)")
    assert shown().count("git add:*") == 1


def test_a_missing_program_is_named_once_for_all_its_rules():
    assert len(check(claude_args="--allowedTools Bash(bun run:*),Bash(bunx:*)")["problems"]) == 1


def test_a_step_that_never_runs_is_told_of_its_retired_prompt():
    error, _ = check(on="schedule", prompt=None, direct_prompt="Go")["problems"]
    assert "`direct_prompt` is retired" in error["message"] and error["remedy"] == "Rename it to `prompt`."


def test_a_step_on_v0_is_said_to_be_shown_as_migrated():
    check(uses="anthropics/claude-code-action@beta", prompt=None, direct_prompt="Go")
    assert "as `handbell migrate` would leave it" in shown()
    assert "`track_progress` was added" in invoke("migrate").stdout


def test_the_problems_can_be_shown_alone():
    check(show_full_output=True)
    said = invoke("check", "--problems").stdout
    assert "logs every file" in said and "agent mode" not in said
