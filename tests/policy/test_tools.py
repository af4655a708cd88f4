from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from handbell.agent.startup import compare_startup
from handbell.claude.args import ClaudeArgs, parse_claude_args
from handbell.claude.project import Command, Project
from handbell.claude.settings import SettingsFile
from handbell.domain.rules import Rule
from handbell.forge.platforms import GITEA
from handbell.policy.tool_request import ToolRequest
from handbell.policy.tools import GIT_RULES, plan_tools
from handbell.report.tool_table import describe_policy, offered

READING = {"Read", "Glob", "Grep", "Bash"}
EDITING = {"Edit", "Write"}
INLINE = "mcp__github_inline_comment"
DOCS = {"docs": {"command": "serve-docs"}}


def plan(claude_args="", **wants):
    return plan_tools(ToolRequest(parse_claude_args(claude_args), **wants))


def names(policy):
    return {name for name, _ in offered(policy)}


def beyond_reading(claude_args="", **wants):
    return names(plan(claude_args, **wants)) - READING


def permissions(**rules):
    return {"permissions": rules}


def project_with(**rules):
    return Project(files=(SettingsFile(".claude/settings.json", permissions(**rules)),))


RULES = st.lists(
    st.sampled_from(
        [
            *("Read", "Edit", "Bash", "Bash(git:*)", "Task", "Skill", "WebFetch", "Web*", "LS", "Nonsense", "mcp__*"),
            *("mcp__docs", "mcp__docs__find", "mcp__github__get_issue", "mcp__github_ci__*", "mcp__custom__count"),
            *(INLINE, f"{INLINE}__create_inline_comment", f"{INLINE}__resolve_thread", "mcp__github_comment"),
        ]
    ),
    max_size=4,
).map(tuple)
SETTINGS = st.builds(permissions, allow=RULES, deny=RULES)
WANTS = st.builds(
    ToolRequest,
    args=st.builds(
        ClaudeArgs,
        allowed=RULES,
        disallowed=RULES,
        tools=st.none() | RULES,
        permission_mode=st.sampled_from(["", "acceptEdits", "bypassPermissions"]),
    ),
    settings=SETTINGS,
    project=st.builds(
        Project,
        files=st.tuples(st.builds(SettingsFile, st.just(".claude/settings.json"), SETTINGS)),
        servers=st.just(DOCS),
        commands=st.tuples(st.builds(Command, st.just("audit"), RULES, st.booleans())),
        has_agents=st.booleans(),
    ),
    tag_mode=st.booleans(),
    on_pull=st.booleans(),
    commits_by_api=st.booleans(),
    command=st.sampled_from(["", "audit"]),
    custom_tools=st.sampled_from([(), ("count",)]),
)


@given(WANTS)
def test_a_disallowed_tool_is_never_offered(wants):
    rules = wants.args.disallowed + wants.settings["permissions"]["deny"]
    rules += wants.project.files[0].values["permissions"]["deny"]
    assert not [name for name in names(plan_tools(wants)) for rule in rules if Rule.parse(rule).covers_tool(name)]


@given(WANTS)
def test_the_modes_differ_only_by_the_tools_of_tag_mode(wants):
    tag, agent = (names(plan_tools(replace(wants, tag_mode=mode))) for mode in (True, False))
    assert agent <= tag
    own = ("mcp__github_comment__", "mcp__github_inline_comment", "mcp__github_ci__", "mcp__checks__")
    assert all(name in EDITING or name.startswith(own) for name in tag - agent)


def test_without_rules_the_agent_can_read_and_nothing_is_approved():
    assert (names(plan()), plan().allow, plan().permission_mode) == (READING, (), "default")


def test_tag_mode_edits_inside_the_workspace_and_pushes_one_way():
    policy = plan(tag_mode=True)
    assert names(policy) == READING | EDITING | {"mcp__github_comment__update_claude_comment"}
    assert policy.allow == (*GIT_RULES, "mcp__github_comment__update_claude_comment")
    assert policy.permission_mode == "acceptEdits"


def test_api_commits_take_the_place_of_git():
    policy = plan(tag_mode=True, commits_by_api=True)
    assert "mcp__github_file_ops__commit_files" in names(policy) & set(policy.allow)
    assert not set(GIT_RULES) & set(policy.allow)


@given(WANTS)
def test_the_repository_s_allow_rules_and_mode_change_nothing(wants):
    values = wants.project.files[0].values["permissions"]
    generous, silent = (
        plan_tools(replace(wants, project=replace(wants.project, files=project_with(**rules).files)))
        for rules in (values | {"defaultMode": "acceptEdits"}, {"deny": values["deny"]})
    )
    for policy in (generous, silent):
        assert (names(policy), policy.allow, policy.may_sudo) == (names(silent), silent.allow, False)
        assert policy.permission_mode == silent.permission_mode


def test_the_table_says_where_each_rule_comes_from_and_how_to_make_the_repository_s_count():
    project = project_with(allow=["WebFetch", "Bash(make:*)"], ask=["Bash(rm:*)"])
    table = describe_policy(plan(settings=permissions(allow=["Bash(make:*)"]), project=project))
    assert table.splitlines()[-3:] == [
        "Approved in advance (settings): Bash(make:*)",
        "Denied, since nobody can be asked (.claude/settings.json): Bash(rm:*)",
        "Ignored, unless `settings` names the file (.claude/settings.json): WebFetch",
    ]
    assert "WebFetch  only .claude/settings.json asks for it" in table


def test_the_runner_s_own_settings_grant():
    values = permissions(allow=["WebFetch", "mcp__personal"], defaultMode="acceptEdits")
    policy = plan(project=Project(files=(SettingsFile("~/.claude/settings.json", values, is_users=True),)))
    assert (names(policy) - READING, policy.warnings) == (EDITING | {"WebFetch"}, ())


def test_a_repository_s_sandbox_settings_approve_no_command():
    project = Project(files=(SettingsFile("a", {"sandbox": {"enabled": True, "autoAllowBashIfSandboxed": True}}),))
    assert plan(project=project).settings == {"sandbox": {"autoAllowBashIfSandboxed": False}}


@pytest.mark.parametrize(
    ("rule", "command", "tools", "inherited"),
    [
        ("Read", "", set(), ()),
        ("Read", "audit", {"WebFetch", "Agent"}, ("WebFetch",)),
        ("Skill(tidy)", "", {"Write"}, ("Write",)),
        ("Skill(kit:audit:*)", "", {"WebFetch"}, ("WebFetch",)),
        ("Skill", "", set(), ("WebFetch", "Write")),
    ],
)
def test_only_a_command_that_is_invoked_or_named_brings_tools_and_none_is_approved(rule, command, tools, inherited):
    project = Project(
        commands=(Command("kit:audit", ("WebFetch",)), Command("tidy", ("Write",), True)), has_skills=True
    )
    policy = plan(f"--allowedTools {rule}", project=project, command=command)
    assert (names(policy) - READING, policy.allow) == (tools | {"Skill"}, (rule,))
    assert tuple(map(str, policy.rules_that("inherited"))) == inherited


def test_a_repository_s_agents_count_only_without_an_allow_list():
    assert beyond_reading(project=Project(has_agents=True)) == {"Agent"}
    assert beyond_reading("--allowedTools Read", project=Project(has_agents=True)) == set()


def test_bypassed_permissions_widen_less_with_an_allow_list():
    wide, project = EDITING | {"WebFetch", "WebSearch"}, Project(servers=DOCS)
    assert beyond_reading("--dangerously-skip-permissions --allowedTools Read", project=project) == wide
    assert beyond_reading("--dangerously-skip-permissions", project=project) == wide | {"Agent", "Skill", "mcp__docs"}


def test_the_workflow_s_permission_mode_wins():
    assert plan(tag_mode=True, settings=permissions(defaultMode="plan")).permission_mode == "plan"
    assert plan("--permission-mode manual", settings=permissions(defaultMode="plan")).permission_mode == "default"


def test_an_explicit_list_of_tools_wins():
    assert names(plan("--tools Read,WebSearch --allowedTools Edit")) == {"Read", "WebSearch"}
    assert names(plan("--tools ''")) == set()
    assert "Workflow" in names(plan("--tools default"))


def test_a_project_s_server_starts_only_when_a_rule_names_it():
    project = Project(servers=DOCS, plugin_servers={"plugin:kit:db": {"command": "db"}})
    assert beyond_reading(project=project) == set()
    assert beyond_reading("--allowedTools mcp__docs__find", project=project) == {"mcp__docs"}
    assert plan("--allowedTools mcp__plugin_kit_db", project=project).server("plugin:kit:db").config == {
        "command": "db"
    }
    assert beyond_reading("--allowedTools mcp__docs --strict-mcp-config", project=project) == set()
    for settings in ({"enableAllProjectMcpServers": False}, {"disabledMcpjsonServers": ["docs"]}):
        assert beyond_reading("--allowedTools mcp__docs", project=project, settings=settings) == set()


def test_a_pattern_of_servers_is_spelled_out_and_starts_none_of_handbell_s_own():
    policy = plan("--allowedTools mcp__*", project=Project(servers=DOCS), servers={"a.b": {"url": "u"}}, on_pull=True)
    assert names(policy) - READING == set(policy.allow) == {"mcp__docs", "mcp__a_b"}


def test_a_server_from_mcp_config_replaces_a_built_in_one():
    [server] = plan("--allowedTools mcp__github", servers={"github": {"url": "u"}}).servers
    assert server.config == {"url": "u"}


def test_inline_comments_come_with_their_follow_ups_on_a_pull_request():
    rule = f"--allowedTools {INLINE}__create_inline_comment"
    policy = plan(rule, on_pull=True)
    assert policy.server("github_inline_comment").tools == (
        "create_inline_comment",
        "reply_to_thread",
        "resolve_thread",
    )
    assert names(policy) - READING <= set(policy.allow)
    assert f"{INLINE}__conclude_review" in beyond_reading(rule, on_pull=True, verdicts=("comment", "approve"))
    assert "needs a pull request" in describe_policy(plan(rule))
    assert plan("--allowedTools mcp__github__get_issue", on_pull=True).server("github_inline_comment")


def test_named_built_in_servers_need_something_to_work_on():
    rules = "--allowedTools mcp__github_ci__get_ci_status,mcp__github_comment"
    assert beyond_reading(rules) == set()
    assert beyond_reading(rules, has_ci=True) == {"mcp__github_ci__get_ci_status"}
    assert beyond_reading(rules, has_thread=True) == {"mcp__github_comment__update_claude_comment"}
    assert beyond_reading(rules, has_ci=True, has_thread=True, builtin_servers=False) == set()


def test_custom_tools_and_readable_paths_are_approved():
    policy = plan(custom_tools=("count",), readable=(Path("/tmp/report"),))
    assert policy.allow == ("mcp__custom__count", "Read(//tmp/report)")


@pytest.mark.parametrize(
    ("rule", "by_api", "may"),
    [
        ("Bash(git push:*)", False, False),
        ("Bash(git commit*)", False, False),
        ("Bash", False, False),
        ("Bash(git push --force:*)", False, True),
        ("Bash", True, True),
        ("mcp__github_file_ops", True, False),
    ],
)
def test_a_deny_or_ask_rule_can_forbid_commits(rule, by_api, may):
    assert plan(f"--disallowedTools '{rule}'", commits_by_api=by_api).may_commit == may
    assert plan(project=project_with(ask=[rule]), commits_by_api=by_api).may_commit == may


def test_only_a_rule_that_names_sudo_allows_it():
    assert plan("--allowedTools 'Bash(sudo apt-get:*)'").may_sudo
    assert not plan("--allowedTools Bash,Bash(sudoku:*) --dangerously-skip-permissions").may_sudo
    assert not plan("--allowedTools Bash(sudo:*) --disallowedTools Bash(sudo *)").may_sudo


@pytest.mark.parametrize(
    ("claude_args", "advice"),
    [
        ("--allowedTools Wirte", "Did you mean `Write`?"),
        ("--disallowedTools bash(rm:*)", "Did you mean `Bash`?"),
        ("--tools Raed", "Did you mean `Read`?"),
        ("--allowedTools mcp__github_ci__get_status", "Did you mean `mcp__github_ci__get_ci_status`?"),
        ("--allowedTools mcp__doc__find", "Did you mean `docs`?"),
        ("--allowedTools Bash(:*)", "matches no command"),
        ("--allowedTools Bash(npm:*,npx:*)", "read as one command"),
        ("--allowedTools TodoWrite,TaskCreate", "Keep one kind"),
        ("--allowedTools *", "allows nothing"),
    ],
)
def test_a_rule_that_cannot_work_gets_a_warning(claude_args, advice):
    [warning] = plan(claude_args, servers=DOCS).warnings
    assert advice in warning.text and warning.source == "claude_args"


def test_retired_names_are_ignored_in_silence():
    assert plan("--allowedTools LS,MultiEdit,View --disallowedTools TodoRead") == plan()


def started(*tools, status="connected"):
    return {"tools": [*READING, *tools], "mcp_servers": [{"name": "docs", "status": status}]}


def test_a_start_as_planned_gives_no_warning():
    policy = plan("--allowedTools Agent,LSP,mcp__docs__find", servers=DOCS)
    assert compare_startup(policy, started("Task", "StructuredOutput", "mcp__docs__find", "mcp__docs__list")) == []


@pytest.mark.parametrize(
    ("message", "said"),
    [
        (started("Edit", status="failed"), "`docs` did not start"),
        (started("mcp__docs__find"), "did not offer `Edit`"),
        (started("Edit", "Workflow", "mcp__docs__find"), "also offered `Workflow`"),
        (started("Edit", "mcp__docs__finder"), "Did you mean `mcp__docs__finder`?"),
        (started("Edit", "mcp__docs__find") | {"permissionMode": "plan"}, "mode `plan`"),
    ],
)
def test_each_difference_at_start_up_is_a_warning(message, said):
    [warning] = compare_startup(plan("--allowedTools Edit,mcp__docs__find", servers=DOCS), message)
    assert said in warning


def test_what_the_forge_lacks_is_left_out_with_the_reason():
    rules = "mcp__github__get_issue,mcp__github_inline_comment,Bash(gh pr comment:*),Bash(gh api:*)"
    request = ToolRequest(parse_claude_args(f'--allowedTools "{rules}"'), on_pull=True, forge_lacks=GITEA.lacks)
    policy = plan_tools(request)
    assert not policy.server("github") and "resolve_thread" not in policy.server("github_inline_comment").tools
    assert [rule for rule in policy.allow if rule.startswith("Bash")] == ["Bash(gh api:*)"]
    assert [warning.rule for warning in policy.warnings] == ["mcp__github__get_issue", "Bash(gh pr comment:*)"]


def test_tag_mode_can_make_findings_without_a_rule_and_gets_the_tools_for_threads_when_it_has_some():
    def review_tools(**wanted):
        return plan_tools(ToolRequest(tag_mode=True, on_pull=True, **wanted)).server("github_inline_comment").tools

    assert review_tools(has_findings=False) == ("create_inline_comment",)
    assert review_tools(has_findings=True) == ("create_inline_comment", "reply_to_thread", "resolve_thread")


def test_unfinished_work_may_be_merged_by_that_command_alone():
    rules = plan_tools(ToolRequest(tag_mode=True, unfinished="claude/pr-1")).allow
    assert [rule for rule in rules if "merge" in rule] == ["Bash(git merge origin/claude/pr-1)"]


@pytest.mark.parametrize(
    ("tag_mode", "settings", "is_off"),
    [(True, {}, True), (False, {}, False), (True, {"attribution": {"commit": "Made-by: Claude"}}, False)],
)
def test_claude_codes_git_instructions_are_off_in_tag_mode_unless_the_settings_ask(tag_mode, settings, is_off):
    policy = plan_tools(ToolRequest(tag_mode=tag_mode, settings=settings))
    assert (policy.settings.get("includeGitInstructions") is False) == is_off
