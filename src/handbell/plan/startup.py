"""Compares what Claude Code reports at start-up with what was planned."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from handbell.domain.policy import ToolPolicy
from handbell.plan.doubts import no_such_tool
from handbell.plan.names import OCCASIONAL_TOOLS
from handbell.plan.rules import Rule, mcp_name


def compare_startup(policy: ToolPolicy, init_message: Mapping[str, Any]) -> list[str]:
    """A warning for each difference."""
    actual = [Rule.parse(name).tool for name in init_message.get("tools", ())]
    status = {server["name"]: server.get("status") for server in init_message.get("mcp_servers", ())}
    running = [server.name for server in policy.servers if status.get(server.name) == "connected"]
    warnings = [
        f"The MCP server `{server.name}` did not start (status: {status.get(server.name, 'absent')}), so the agent "
        "began without its tools. Check its command, its address and the variables that it needs."
        for server in policy.servers
        if server.name not in running
    ]
    warnings += _tool_differences(policy, actual, running)
    warnings += _idle_rules(policy, actual, running)
    if (mode := init_message.get("permissionMode", policy.permission_mode)) != policy.permission_mode:
        warnings.append(
            f"Claude Code started in permission mode `{mode}`, not `{policy.permission_mode}` as planned. "
            "Look for managed settings on the runner, or for CLAUDE_CODE_SUBPROCESS_ENV_SCRUB."
        )
    return warnings


def _tool_differences(policy: ToolPolicy, actual: list[str], running: list[str]) -> Iterator[str]:
    planned = [offer.name for offer in policy.tools]
    planned += [mcp_name(s.name, tool) for s in policy.servers if s.name in running for tool in s.tools or ()]
    open_ended = tuple(mcp_name(server.name, "") for server in policy.servers if server.tools is None)
    remedy = "Look at its version, at the flags in `claude_args` and for managed settings on the runner."
    if missing := [name for name in planned if name not in (*actual, *OCCASIONAL_TOOLS)]:
        yield f"Claude Code did not offer {_listed(missing)}, though the plan did. {remedy}"
    if extra := [
        name for name in actual if name not in (*planned, *OCCASIONAL_TOOLS) and not name.startswith(open_ended)
    ]:
        yield f"Claude Code also offered {_listed(extra)}, which the plan did not. {remedy}"


def _idle_rules(policy: ToolPolicy, actual: list[str], running: list[str]) -> Iterator[str]:
    """Rules for a tool that its server turns out not to have."""
    denied = [Rule.parse(rule) for rule in policy.deny]
    for server in policy.servers:
        if server.tools is None and server.name in running:
            tools = [name for name in actual if name.startswith(mcp_name(server.name, ""))]
            for rule in map(Rule.parse, policy.allow):
                idle = rule.names_server(server.name) and not any(map(rule.covers_tool, tools))
                if idle and not any(denial.covers_tool(rule.tool) for denial in denied):
                    yield no_such_tool(f"The rule `{rule}`", rule.tool, tools)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)
