"""Warnings about rules that will not do what their author meant."""

import re
from collections.abc import Collection, Iterator

from handbell.claude.names import KNOWN_TOOLS, RETIRED_TOOLS, did_you_mean
from handbell.claude.rules import Rule, mcp_name
from handbell.policy.own_servers import own_servers
from handbell.policy.tool_request import PROJECT_SETTINGS, ToolRequest


def lint_rules(request: ToolRequest) -> Iterator[str]:
    for named in request.named:
        # A project's settings also hold rules for servers that only its developers have.
        if named.approves and not (named.rule.is_mcp and named.source == PROJECT_SETTINGS):
            yield from _about(named.rule, f"The rule `{named.rule}` in {named.source}", request, allows=True)
    for rule in request.denied:
        yield from _about(rule, f"The deny rule `{rule}`", request, allows=False)
    for name in request.args.tools or ():
        tool = Rule.parse(name).tool
        if request.args.tools != ("default",) and tool not in (*KNOWN_TOOLS, *RETIRED_TOOLS):
            yield no_such_tool(f"`{name}` in `--tools`", tool, KNOWN_TOOLS)


def no_such_tool(subject: str, tool: str, known: Collection[str]) -> str:
    return f"{subject} names no known tool. {did_you_mean(tool, known) or 'Correct or remove it.'}"


def _about(rule: Rule, subject: str, request: ToolRequest, *, allows: bool) -> Iterator[str]:
    if rule.is_mcp:
        yield from _about_mcp(rule, subject, request, allows=allows)
    elif "*" in rule.tool and "(" not in rule.tool:
        if allows:
            yield f"{subject} allows nothing, because only MCP tools can be allowed by a pattern. Name each tool."
    elif rule.tool not in KNOWN_TOOLS:
        yield no_such_tool(subject, rule.tool, KNOWN_TOOLS)
    elif rule.tool == "Bash" and rule.scope == ":*":
        yield f"{subject} matches no command. Write `Bash` to match all of them."
    elif rule.tool == "Bash" and re.search(r":\*\s*,", rule.scope or ""):
        yield f"{subject} is read as one command. Give each command a `Bash(…)` of its own."


def _about_mcp(rule: Rule, subject: str, request: ToolRequest, *, allows: bool) -> Iterator[str]:
    others = [*request.servers, *request.project.servers, *request.project.plugin_servers]
    if "*" in rule.server or any(map(rule.names_server, others)):
        return  # what these servers have is known only once they run
    own = own_servers(request)
    tools = [mcp_name(server.name, tool) for server in own for tool in server.tools or ()]
    server = next((server for server in own if rule.names_server(server.name)), None)
    if server and server.tools is not None and not any(map(rule.covers_tool, tools)):
        yield no_such_tool(subject, rule.tool, tools)
    elif not server and allows:
        nearest = did_you_mean(rule.server, [mcp_name(n).removeprefix("mcp__") for n in others + [s.name for s in own]])
        remedy = nearest or "Add it to `.mcp.json` or give it with `--mcp-config`."
        yield f"{subject} names the MCP server `{rule.server}`, which is not configured. {remedy}"
