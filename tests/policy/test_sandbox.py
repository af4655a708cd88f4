import pytest

from handbell.claude.args import parse_claude_args
from handbell.claude.project import Command, Project
from handbell.domain.errors import Problem
from handbell.domain.policy import Hosts
from handbell.policy.sandbox import choose_sandbox, telemetry
from handbell.policy.tool_request import ToolRequest
from handbell.runner.inputs import parse_inputs

NONE, NO_SHELL, SHELL = (False, False), (True, False), (True, True)
EXPORT = {"CLAUDE_CODE_ENABLE_TELEMETRY": "1", "OTEL_LOGS_EXPORTER": "console,otlp"}
LOGIN = {"OTEL_EXPORTER_OTLP_HEADERS": "x-key=secret"}


def choose(
    *, tag_mode=True, settings=None, servers=None, env=None, outsider=False, fork=False, cloud=False, bot=False, **given
):
    project = Project(commands=(Command("triage", given.pop("command_rules", ())),))
    inputs = parse_inputs(given)
    args = parse_claude_args(inputs.claude_args)
    request = ToolRequest(
        args=args, tag_mode=tag_mode, settings=settings or {}, servers=servers or {}, project=project, command="triage"
    )
    return choose_sandbox(inputs, request, env or {}, untrusted_actor=outsider, fork=fork, cloud=cloud, bot=bot)


@pytest.mark.parametrize(
    ("run", "auto", "forced", "why"),
    [
        ({}, SHELL, SHELL, "no allow list"),
        ({"claude_args": "--disallowedTools 'Bash(rm:*)'"}, SHELL, SHELL, "no allow list"),
        ({"tag_mode": False}, NONE, NO_SHELL, "agent mode"),
        ({"claude_args": "--allowedTools Read"}, NONE, NO_SHELL, "has an allow list"),
        ({"settings": {"permissions": {"allow": ["Read"]}}}, NONE, NO_SHELL, "has an allow list"),
        ({"servers": {"docs": {"command": "docs"}}}, NONE, NO_SHELL, "MCP server docs"),
        ({"claude_args": "--dangerously-skip-permissions"}, NONE, NO_SHELL, "bypasses"),
        ({"bypass_relay": "model"}, NONE, NO_SHELL, "bypass_relay"),
        ({"cloud": True}, NONE, NO_SHELL, "cloud"),
        ({"settings": {"apiKeyHelper": "get-key"}, "cloud": True}, NONE, NO_SHELL, "apiKeyHelper"),
        ({"env": EXPORT}, SHELL, SHELL, "no allow list"),
        ({"env": LOGIN}, SHELL, SHELL, "no allow list"),
        ({"env": LOGIN, "settings": {"env": EXPORT}}, NONE, NO_SHELL, "OpenTelemetry"),
        ({"env": EXPORT, "settings": {"otelHeadersHelper": "sign-in"}}, NONE, NO_SHELL, "OpenTelemetry"),
        ({"env": EXPORT | LOGIN, "outsider": True}, NO_SHELL, NO_SHELL, "write access"),
        ({"fork": True}, NO_SHELL, NO_SHELL, "fork"),
        ({"fork": True, "tag_mode": False, "claude_args": "--allowedTools Bash"}, NO_SHELL, NO_SHELL, "fork"),
        ({"fork": True, "cloud": True}, NONE, NO_SHELL, "cloud"),
        ({"command_rules": ("Bash(gh issue edit:*)",)}, NO_SHELL, NO_SHELL, "/triage allows"),
        ({"command_rules": ("Bash(ghc:*)", "Read")}, SHELL, SHELL, "no allow list"),
        ({"bot": True}, NO_SHELL, NO_SHELL, "not a person"),
        ({"outsider": True}, NO_SHELL, NO_SHELL, "write access"),
        ({"outsider": True, "tag_mode": False, "claude_args": "--allowedTools Bash"}, NO_SHELL, NO_SHELL, "access"),
        ({"outsider": True, "claude_args": "--allowedTools WebFetch"}, NONE, NO_SHELL, "every host"),
        ({"claude_args": "--disallowedTools Bash"}, NO_SHELL, NO_SHELL, "Bash is not offered"),
        ({"claude_args": "--disallowedTools Edit,Write"}, NO_SHELL, NO_SHELL, "Edit is not offered"),
        ({"claude_args": "--permission-mode plan"}, NO_SHELL, NO_SHELL, "mode is plan"),
    ],
)
def test_who_gets_a_sandbox_and_who_a_shell(run, auto, forced, why):
    policies = [choose(sandbox=value, **run) for value in ("", "True", "false")]
    assert [(policy.applies, policy.shell) for policy in policies] == [auto, forced, NONE]
    assert [policy.required for policy in policies] == [False, True, False]
    assert why in policies[0].reason + policies[0].no_shell


@pytest.mark.parametrize(
    ("run", "secrets", "writes"),
    [
        ({}, "withheld", "pushes"),
        ({"bot": True}, "withheld", "pushes"),
        ({"claude_args": "--disallowedTools Bash"}, "withheld", "pushes"),
        ({"command_rules": ("Bash(gh pr comment:*)",)}, "withheld", "any"),
        ({"claude_args": "--allowedTools 'Bash(make test)'"}, "kept", "any"),
        ({"claude_args": "--allowedTools Bash", "sandbox": "true"}, "kept", "any"),
        ({"sandbox": "false"}, "kept", "any"),
        ({"tag_mode": False}, "kept", "any"),
        ({"fork": True}, "withheld", "pushes"),
        ({"fork": True, "tag_mode": False}, "withheld", "pushes"),
        ({"fork": True, "sandbox": "false"}, "withheld", "pushes"),
        ({"fork": True, "cloud": True}, "withheld", "pushes"),
        ({"fork": True, "claude_args": "--allowedTools 'Bash(make test)'"}, "withheld", "pushes"),
        ({"fork": True, "claude_args": "--allowedTools 'Bash(gh pr comment:*)'"}, "withheld", "any"),
        ({"fork": True, "claude_args": "--allowedTools Bash"}, "withheld", "any"),
        ({"fork": True, "claude_args": "--dangerously-skip-permissions"}, "withheld", "any"),
        ({"fork": True, "servers": {"my-github": {"command": "server"}}}, "withheld", "any"),
        ({"fork": True, "servers": {"docs": {"command": "server"}}}, "withheld", "pushes"),
    ],
)
def test_secrets_and_writes_follow_from_whose_code_runs(run, secrets, writes):
    policy = choose(**run)
    assert (policy.withholds_secrets, policy.commands_only_push) == (secrets == "withheld", writes == "pushes")


def test_hosts_come_from_the_input_and_from_rules_for_web_fetch():
    listed = "\ufeff Example.COM.,\r\n\r\n*.cdn.test bücher.test\r\nLocalhost:5432, 127.0.0.1:6379"
    hosts = choose(
        sandbox="true", allowed_hosts=listed, claude_args="--allowedTools 'WebFetch(domain:docs.test)'"
    ).hosts
    assert hosts == Hosts(("example.com", "*.cdn.test", "xn--bcher-kva.test", "docs.test"), (), (5432, 6379))
    reachable = ("example.com", "a.b.cdn.test", "www.example.com", "cdn.test", "evilcdn.test", "example.com.evil.test")
    assert [host for host in reachable if hosts.access(host) == "tunnel"] == ["example.com", "a.b.cdn.test"]


def test_a_host_with_a_port_is_open_on_that_port_alone():
    hosts = choose(sandbox="true", allowed_hosts="DB.test.:5432").hosts
    assert [hosts.access("db.test", port) for port in (5432, 443)] == ["tunnel", "refuse"]


@pytest.mark.parametrize(
    "entry", ["*", "https://a.test", "a.test/b", "a.test:65536", "localhost", "localhost:0", "a*.b"]
)
def test_an_entry_that_is_no_host_is_named(entry):
    with pytest.raises(Problem, match="`allowed_hosts` has"):
        choose(sandbox="false", allowed_hosts=entry)


def test_only_the_collector_that_is_in_use_counts():
    def endpoints(variables):
        return telemetry(ToolRequest(args=parse_claude_args(""), tag_mode=True), variables).endpoints

    named = {"OTEL_EXPORTER_OTLP_ENDPOINT": "https://all.test", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "https://no.test"}
    assert endpoints(named) == ()
    assert endpoints(named | EXPORT) == ("https://all.test",)
    assert endpoints(named | EXPORT | {"OTEL_EXPORTER_OTLP_LOGS_ENDPOINT": "https://a.test"}) == ("https://a.test",)
    assert "http://localhost:4317" in endpoints(EXPORT)
