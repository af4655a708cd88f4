"""Compares what Claude Code reports at start-up with what was planned."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from handbell.claude.names import OCCASIONAL_TOOLS
from handbell.claude.rules import Rule, mcp_name
from handbell.domain.errors import Problem
from handbell.domain.policy import ToolPolicy
from handbell.policy.lint import no_such_tool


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


def compare_settings(planned: Mapping[str, Any], report: Mapping[str, Any]) -> list[str]:
    """`report` is Claude Code's answer to `get_settings`, or empty if it has none. To be heeded before the prompt.

    Over one wrong value Claude Code ignores a whole file, and says nothing unasked. The run's own file also holds the
    model's address, so no request may be made without it.
    """
    if "sources" not in report:
        return []
    faults = [
        (error.get("file"), f"`{error.get('path')}`: {error.get('message')}") for error in report.get("errors", ())
    ]
    kept = next((source["settings"] for source in report["sources"] if source["source"] == "flagSettings"), None)
    if kept is None:
        details = "; ".join(fault for _, fault in faults) or "it gives no reason"
        raise Problem(
            f"Claude Code does not accept `settings` ({details}).",
            "Correct the value in the `settings` input or in `--settings`.",
        )
    return [
        *(f"Claude Code finds fault with {file}, and may ignore all of it. Correct {fault}." for file, fault in faults),
        *(
            f"Claude Code ignores an entry of `{path}` in `settings`. Check its form."
            for path in _shrunk(planned, kept)
        ),
    ]


def _shrunk(given: object, kept: Any, path: str = "") -> Iterator[str]:
    """The lists that lost an entry, such as a malformed rule or hook."""
    if isinstance(given, dict):
        for key, value in given.items():
            yield from _shrunk(value, kept.get(key) if isinstance(kept, dict) else None, f"{path}.{key}".lstrip("."))
    elif isinstance(given, list):
        if len(kept or ()) < len(given):
            yield path
        elif isinstance(kept, list):
            for index, pair in enumerate(zip(given, kept, strict=False)):
                yield from _shrunk(*pair, f"{path}.{index}")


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
