"""Settings, MCP servers, project files, plugins' names and retired inputs."""

import json

import pytest

from handbell.claude.args import parse_claude_args
from handbell.claude.project import Command, Plugin, expand, load_servers, read_project, variables
from handbell.claude.settings import load_settings
from handbell.domain.errors import Problem
from handbell.domain.inputs import Inputs
from handbell.domain.policy import Server
from handbell.runner.inputs import RESTRICTING, RETIRED, check_retired
from handbell.trusted.plugins import check_plugins


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())


@pytest.fixture
def read(tmp_path):
    return lambda path: (tmp_path / path).read_text(encoding="utf-8")


def test_settings_merge_deeply(tmp_path, read):
    write(tmp_path, {"s.json": '\ufeff{"permissions": {"deny": ["Edit"]},\r\n"enableAllProjectMcpServers": true}'})
    later = '{"permissions": {"deny": ["Edit", "Write"], "allow": ["Read"]}, "enableAllProjectMcpServers": false}'
    assert load_settings([" s.json\n", "", later], read) == {
        "permissions": {"deny": ["Edit", "Write"], "allow": ["Read"]},
        "enableAllProjectMcpServers": False,
    }


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ('{"model": "m",}', "not valid JSON"),
        ("[]", "not a JSON object"),
        ("absent.json", "`absent.json`, which cannot be read"),
        ('{"permissions": {"deny": "Edit"}}', "`permissions.deny`"),
        ('{"permissions": null}', "`permissions`"),
        ('{"permissions": {"defaultMode": "yolo"}}', "'yolo'"),
    ],
)
def test_settings_that_claude_code_would_ignore_are_refused(source, cause, read):
    with pytest.raises(Problem, match=cause):
        load_settings([source], read)


def test_inline_servers_and_files_all_merge(tmp_path, read):
    write(tmp_path, {"a.json": {"mcpServers": {"a": {"url": "1"}, "b": {"url": "1"}}}, "c.json": {"c": {"url": "3"}}})
    servers = load_servers(["a.json", '{"mcpServers": {"b": {"command": "2"}}}', "c.json"], read)
    assert servers == {"a": {"url": "1"}, "b": {"command": "2"}, "c": {"url": "3"}}


def test_a_server_needs_a_command_or_an_address(read):
    with pytest.raises(Problem, match="`db`"):
        load_servers(['{"mcpServers": {"db": {"cmd": "x"}}}'], read)


def test_a_server_s_variables_are_listed_and_filled_in():
    config = {"args": ["${KEY}", "${PORT:-80}", "$HOME", 1]}
    assert variables([Server(name="s", reason="", config=config), Server(name="own", reason="")]) == {"KEY", "PORT"}
    assert expand(config, {"KEY": 'a"b', "HOME": "/h"}) == {"args": ['a"b', "${PORT:-80}", "$HOME", 1]}


@pytest.mark.parametrize(
    "front_matter",
    [
        "allowed-tools: Bash(gh pr diff:*), Read\nhint: [a] [b]",
        'about: a: b\nallowed-tools: ["Bash(gh pr diff:*)", "Read"]',
        "allowed-tools:\n- Bash(gh pr diff:*)  # the change\n- Read\nmodel: Opus",
        "allowed-tools: >-\r\n  Bash(gh pr diff:*)\r\n  Read\r",
    ],
)
def test_a_command_s_allowed_tools_are_read_however_they_are_written(tmp_path, front_matter):
    write(tmp_path, {".claude/commands/pr/audit.md": f"\ufeff---\n{front_matter}\n---\nallowed-tools: Edit\n"})
    assert read_project(tmp_path).commands == (Command("pr:audit", ("Bash(gh pr diff:*)", "Read")),)


def test_a_package_sees_the_skills_and_agents_of_its_repository(tmp_path):
    write(tmp_path, {".git/HEAD": "", ".claude/skills/tidy/SKILL.md": "", ".claude/agents/a.md": "", "pkg/x": ""})
    project = read_project(tmp_path / "pkg")
    assert (project.commands, project.has_agents) == ((Command("tidy", is_skill=True),), True)


def test_only_the_chosen_setting_sources_are_read(tmp_path):
    write(tmp_path, {"home/.claude/settings.json": {"a": 1}, ".claude/settings.json": {"b": 2}})
    write(tmp_path, {".claude/settings.local.json": {"c": 3}, ".mcp.json": {"mcpServers": {"s": {"url": "u"}}}})
    assert read_project(tmp_path, user_folder=tmp_path / "home/.claude").settings == {"a": 1, "b": 2, "c": 3}
    project = read_project(tmp_path, user_folder=tmp_path / "home/.claude", sources=["user"])
    assert (project.settings, project.servers) == ({"a": 1}, {})


def test_a_broken_project_file_is_skipped_with_a_warning(tmp_path):
    write(tmp_path, {".mcp.json": "{"})
    [fault] = read_project(tmp_path).faults
    assert fault.cause.startswith("`.mcp.json` is not valid JSON") and not fault.stops


@pytest.mark.parametrize(
    ("text", "line", "kept", "stops"),
    [
        ('\n{"permissions": {"deny": ["Edit"]}\n,}', 3, [], True),
        ("{permissions: {ask: ['Edit']}}", 1, [], True),
        ('{"permissions": {"allow": ["Bash(cargo deny:*)"], "deny": [], "ask": [ ]},}', 1, [], False),
        (
            '{"permissions": {"deny": ["Edit"], "ask": ["Write"]},\r\n"disableAllHooks": "no"}',
            2,
            ["Edit", "Write"],
            False,
        ),
        ('{"permissions": {"deny": ["Edit"], "defaultMode": "ask"}}', 1, ["Edit"], False),
        ('{"permissions": {"deny": ["Edit"]},\n"sandbox": {"enabled": "true"}}', 2, ["Edit"], False),
        ('{\n"permissions": {"deny": ["Edit"]},\n"permissions": {"allow": []}}', 2, [], True),
        ('{"permissions": {"deny": ["Edit"], "deny": ["Write"]}}', 1, [], True),
        ('{"permissions": {"deny": ["Edit"], "deny": ["Edit"]}, "model": "a", "model": 4}', 1, ["Edit"], False),
        ('{"permissions": {\n"deny": "Edit"}}', 2, [], True),
        ('{"permissions": {"deny": ["Edit", {"tool": "Write"}]}}', 1, ["Edit"], True),
        ('{"permissions": {"deny": [\n"Bash(git push:*"]}}', 2, [], True),
        ('{"permissions": [{"deny": ["Edit"]}]}', 1, [], True),
        ('{"model": 4, "hooks": {"PreToolUse": [{"hooks": []}]}}', 1, [], True),
        ('{"model": 4, "hooks": {"SessionStart": [{"hooks": []}]}}', 1, [], False),
    ],
)
def test_a_broken_settings_file_keeps_its_denials_or_stops_the_run(tmp_path, text, line, kept, stops):
    write(tmp_path, {".claude/settings.json": text})
    project = read_project(tmp_path)
    [fault] = project.faults
    assert (fault.line, fault.stops, fault.has_denials) == (line, stops, stops or bool(kept))
    assert project.files[0].values == {"permissions": {"deny": kept}}
    assert "`.claude/settings.json`" in fault.cause


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_deny_rules_are_read_in_any_encoding(tmp_path, encoding):
    (tmp_path / ".claude").mkdir()
    (tmp_path / ".claude/settings.json").write_text('{"permissions": {"deny": ["Edit"]}}', encoding=encoding)
    assert read_project(tmp_path).files[0].values == {"permissions": {"deny": ["Edit"]}}


def test_skills_may_be_behind_a_dangling_link_or_in_a_plugin_that_settings_enable(tmp_path):
    user = tmp_path / "home"
    installed = {"plugins": {"kit@house": [{"installPath": str(tmp_path / "kit")}]}}
    write(tmp_path, {"home/plugins/installed_plugins.json": installed, "kit/skills/tidy/SKILL.md": ""})
    assert not read_project(tmp_path, user_folder=user, settings={"enabledPlugins": {"kit@house": False}}).has_skills
    project = read_project(tmp_path, user_folder=user, settings={"enabledPlugins": {"kit@house": True}})
    assert (project.has_skills, project.commands) == (True, (Command("kit:tidy", is_skill=True),))
    (user / "skills").symlink_to("nowhere")
    assert read_project(tmp_path, user_folder=user).has_skills


def test_a_plugin_s_servers_keep_their_names_and_find_their_folder(tmp_path):
    manifest = {"mcpServers": {"web": {"url": "u"}}, "commands": "./more/x.md"}
    server = {"db": {"command": "${CLAUDE_PLUGIN_ROOT}/db"}}
    write(tmp_path / "kit", {".claude-plugin/plugin.json": manifest, ".mcp.json": server, "more/x.md": ""})
    project = read_project(tmp_path, plugins=[Plugin("kit", tmp_path / "kit")])
    assert project.plugin_servers["plugin:kit:db"]["command"] == f"{tmp_path / 'kit'}/db"
    assert project.plugin_servers["plugin:kit:web"] == {"url": "u"}
    assert project.commands == (Command("kit:x"),)


def test_marketplaces_are_urls_repositories_or_paths():
    good = ("https://example.com/a/b.git", "acme/plugins", "acme/plugins#v1", "./m", "../m", "/m", "C:\\m")
    check_plugins(Inputs(plugin_marketplaces=good, plugins=("lint@house",)))
    for bad in ("http://example.com/a.git", "--scope=project", "market"):
        with pytest.raises(Problem, match="plugin_marketplaces"):
            check_plugins(Inputs(plugin_marketplaces=(bad,)))


@pytest.mark.parametrize("name", ["../x", "a/../b", "a b", "a;b", "--yes", "é", "x" * 513])
def test_a_plugin_s_name_is_plain(name):
    with pytest.raises(Problem, match="`plugins`"):
        check_plugins(Inputs(plugins=(name,)))


@pytest.mark.parametrize("name", RETIRED)
def test_no_retired_input_goes_unmentioned(name):
    warnings, problem = check_retired({name: "5", "prompt": "Review."})
    assert (problem is not None) == (name in RESTRICTING)
    assert f"`{name}`" in (problem.cause if problem else warnings[0])


def test_the_replacement_can_be_pasted():
    [warning], _ = check_retired({"allowed_tools": "Edit,\r\n# tests\r\nBash(echo 'a b')\r\n"})
    assert parse_claude_args(warning.split("`")[3]).allowed == ("Edit", "Bash(echo 'a b')")


def test_the_replacement_repeats_no_secret():
    [warning], _ = check_retired({"claude_env": "DB_PASSWORD: hunter2"})
    assert "DB_PASSWORD" in warning and "hunter2" not in warning
