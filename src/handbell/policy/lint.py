"""Warnings about rules that will not do what their author meant."""

import re
from collections.abc import Collection, Iterator

from handbell.claude.names import KNOWN_TOOLS, RETIRED_TOOLS, TASK_TOOLS, did_you_mean, no_such_tool
from handbell.claude.rules import Rule, mcp_name
from handbell.domain.policy import PolicyWarning
from handbell.policy.own_servers import own_servers
from handbell.policy.tool_request import GivenRule, ToolRequest


def lint_rules(request: ToolRequest) -> Iterator[PolicyWarning]:
    runner_settings = [file.name for file in request.project.files if file.is_users]
    for given in request.rules:
        if given.effect == "ignored":
            continue
        if given.effect == "allow" and (reason := request.unsupported(given.rule)):
            yield PolicyWarning("no_effect", given.source, f"{_subject(given)} is left out. {reason}", str(given.rule))
        elif not given.rule.is_mcp:
            yield from _about_tool(given, request)
        elif given.source not in runner_settings:  # those also name servers that only its owner uses
            yield from _about_server(given, request)
    for name in request.args.tools or ():
        tool = Rule.parse(name).tool
        if request.args.tools != ("default",) and tool not in (*KNOWN_TOOLS, *RETIRED_TOOLS):
            text = no_such_tool(f"`{name}` in `--tools`", tool, KNOWN_TOOLS)
            yield PolicyWarning("unknown_tool", "claude_args", text, name)


def _about_tool(given: GivenRule, request: ToolRequest) -> Iterator[PolicyWarning]:
    rule = given.rule
    is_pattern = "*" in rule.tool and "(" not in rule.tool
    if not is_pattern and rule.tool not in KNOWN_TOOLS:
        yield _unknown_tool(given, KNOWN_TOOLS)
    elif why := _without_effect(given, request):
        yield PolicyWarning("no_effect", given.source, f"{_subject(given)} {why}", str(rule))


def _without_effect(given: GivenRule, request: ToolRequest) -> str:
    rule, allows = given.rule, given.effect == "allow"
    if allows and "*" in rule.tool:
        return "allows nothing, because only MCP tools can be allowed by a pattern. Name each tool."
    if allows and rule.tool == "TodoWrite" and any(named.rule.tool in TASK_TOOLS for named in request.named):
        return f"allows nothing, because Claude Code has either that or {', '.join(TASK_TOOLS)}. Keep one kind."
    if rule.tool == "Bash" and rule.scope == ":*":
        return "matches no command. Write `Bash` to match all of them."
    if rule.tool == "Bash" and re.search(r":\*\s*,", rule.scope or ""):
        return "is read as one command. Give each command a `Bash(…)` of its own."
    return ""


def _about_server(given: GivenRule, request: ToolRequest) -> Iterator[PolicyWarning]:
    rule = given.rule
    others = [*request.servers, *request.project.servers, *request.project.plugin_servers]
    if "*" in rule.server or any(map(rule.names_server, others)):
        return  # what these servers have is known only once they run
    own = own_servers(request)
    tools = [mcp_name(server.name, tool) for server in own for tool in server.tools or ()]
    server = next((server for server in own if rule.names_server(server.name)), None)
    if server and server.tools is not None and not any(map(rule.covers_tool, tools)):
        yield _unknown_tool(given, tools)
    elif not server and given.effect == "allow":
        names = [mcp_name(name).removeprefix("mcp__") for name in (*others, *(each.name for each in own))]
        remedy = did_you_mean(rule.server, names) or "Add it to `.mcp.json` or give it with `--mcp-config`."
        text = f"{_subject(given)} names the MCP server `{rule.server}`, which is not configured. {remedy}"
        yield PolicyWarning("unknown_server", given.source, text, str(rule))


def _unknown_tool(given: GivenRule, known: Collection[str]) -> PolicyWarning:
    text = no_such_tool(_subject(given), given.rule.tool, known)
    return PolicyWarning("unknown_tool", given.source, text, str(given.rule))


def _subject(given: GivenRule) -> str:
    kind = "rule" if given.effect == "allow" else f"{given.effect} rule"
    return f"The {kind} `{given.rule}` in {given.source}"
