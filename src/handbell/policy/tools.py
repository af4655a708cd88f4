"""The tool policy: a pure function from what is wanted to what is offered, with warnings about rules."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from handbell.claude.settings import default_mode, merge
from handbell.domain.policy import Offer, PolicyWarning, Server, SourcedRule, ToolPolicy
from handbell.domain.rules import (
    DEFAULT_TOOLS,
    FILE_OPS,
    KNOWN_TOOLS,
    RETIRED_TOOLS,
    TASK_TOOLS,
    WITH_TODO_WRITE,
    Rule,
    did_you_mean,
    mcp_name,
    no_such_tool,
    read_rule,
)
from handbell.policy.own_servers import approvals, offer_own, own_servers
from handbell.policy.tool_request import ToolRequest, parse_rules

ALWAYS = ("Read", "Glob", "Grep", "Bash")
COMMIT, PUSH = "git commit -m message", "git push origin HEAD"
# The push is matched whole, because its options can run commands.
GIT_RULES = ("Bash(git add:*)", "Bash(git commit:*)", "Bash(git rm:*)", "Bash(git mv:*)", f"Bash({PUSH})")
# Whoever sets one of these wants Claude Code's own instructions for git, which carry its attribution.
_GIT_SETTINGS = frozenset({"includeGitInstructions", "attribution", "includeCoAuthoredBy"})
SHELL_SOURCE = "the sandbox"  # of the rule that lets any command run there
_UNKNOWN_SERVER = "names the MCP server"


def plan_tools(request: ToolRequest) -> ToolPolicy:
    tools, tools_left_out = _tools(request)
    considered = list(_servers(request))
    servers = tuple(entry for entry in considered if isinstance(entry, Server))
    forbidding = [given.rule for given in request.rules if given.effect in ("deny", "ask")]
    return ToolPolicy(
        tools=tools,
        servers=servers,
        left_out=(*tools_left_out, *(entry for entry in considered if isinstance(entry, Offer))),
        rules=tuple(dict.fromkeys(_rules(request, servers))),
        permission_mode=request.permission_mode,
        settings=_settings(request, tools),
        may_commit=not commit_denial(forbidding, by_api=request.commits_by_api),
        may_sudo=_may_sudo(request),
        checks_any_command=_checks_any_command(request, forbidding),
        warnings=tuple(dict.fromkeys(lint_rules(request))),
    )


def _tools(request: ToolRequest) -> tuple[tuple[Offer, ...], tuple[Offer, ...]]:
    """Claude Code's own tools: those offered, and those that were wanted but are not."""
    wanted: dict[str, str] = {}
    for names, reason in _reasons(request):
        for name in names:
            if reason and name in KNOWN_TOOLS:
                wanted.setdefault(name, reason)
    left_out: dict[str, str] = {}
    if (listed := request.args.tools) is not None:
        names = DEFAULT_TOOLS if listed == ("default",) else [Rule.parse(name).tool for name in listed]
        left_out = {name: "not in --tools" for name in wanted if name not in names}
        wanted = {name: "named in --tools" for name in names if name in KNOWN_TOOLS}
    if "TodoWrite" in wanted and not wanted.keys().isdisjoint(TASK_TOOLS):
        left_out["TodoWrite"] = "the Task tools take its place"
    left_out |= {name: denial for name in wanted if (denial := request.denial(name))}
    for name, source in _asked_by_repository(request):
        if name in KNOWN_TOOLS and name not in wanted:
            left_out.setdefault(name, f"only {source} asks for it, which counts if `settings` names that file")
    offered = tuple(Offer(name, reason) for name, reason in wanted.items() if name not in left_out)
    return offered, tuple(Offer(*entry) for entry in left_out.items())


def _asked_by_repository(request: ToolRequest) -> Iterator[tuple[str, str]]:
    yield from ((given.rule.tool, given.source) for given in request.rules if given.effect == "ignored")
    for file in request.project.files:
        if default_mode(file.values) == "acceptEdits" and not file.is_users:
            yield from (("Edit", file.name), ("Write", file.name))


def _reasons(request: ToolRequest) -> Iterator[tuple[Sequence[str], str]]:
    """Tools with the reason to offer them, which is empty where there is none. The first reason is the one shown."""
    yield ALWAYS, "always"
    yield from (((named.rule.tool,), named.reason) for named in request.named)
    if request.tag_mode:
        yield ("Edit", "Write"), "tag mode"
    if request.permission_mode in ("acceptEdits", "auto"):
        yield ("Edit", "Write"), f"permission mode {request.permission_mode}"
    if request.args.passed("--agents"):
        yield ("Agent",), "--agents defines some"
    yield ("Skill", "Agent"), _command_or_plugins(request)
    if request.project.has_skills:
        yield ("Skill",), "the repository has skills"
    if request.project.has_agents and not request.has_allow_list:
        yield ("Agent",), "the repository has agents and there is no allow list"
    if request.bypassed:
        more = () if request.has_allow_list else ("Agent", "Skill")
        yield ("Edit", "Write", "WebFetch", "WebSearch", *more), "permissions are bypassed"


def _command_or_plugins(request: ToolRequest) -> str:
    if request.command:
        return "a slash command"
    return "plugins" if request.project.has_plugins or request.args.passed("--plugin-dir", "--plugin-url") else ""


def _servers(request: ToolRequest) -> Iterator[Server | Offer]:
    """Each server that is offered, and an `Offer` for each that is left out. `--mcp-config` wins a clash of names."""
    own = [server for server in own_servers(request) if server.name not in request.servers]
    for server in own:
        yield from offer_own(server, request)
    for name, config in request.servers.items():
        yield _unless_denied(Server(name=name, reason="given with --mcp-config", config=config), request)
    taken = {*request.servers, *(server.name for server in own if server.tools != ())}
    for name, config in (request.project.servers | request.project.plugin_servers).items():
        if name not in taken:
            yield _project_server(name, config, request)


def _project_server(name: str, config: Mapping[str, Any], request: ToolRequest) -> Server | Offer:
    in_mcp_json = name in request.project.servers
    reason = next((named.reason for named in request.named if _asks_for(named.rule, name)), "")
    if not reason and in_mcp_json and request.bypassed and not request.has_allow_list:
        reason = "permissions are bypassed"
    if not reason:
        return Offer(mcp_name(name), f"in {'.mcp.json' if in_mcp_json else 'a plugin'}, but no rule names it")
    if request.args.strict_mcp:
        return Offer(mcp_name(name), "--strict-mcp-config")
    if in_mcp_json and _switched_off(name, merge(request.project.settings, request.settings)):
        return Offer(mcp_name(name), "switched off in the settings")
    return _unless_denied(Server(name=name, reason=reason, config=config), request)


def _asks_for(rule: Rule, server: str) -> bool:
    return rule.names_server(server) or (rule.is_mcp and fnmatchcase(mcp_name(server), f"mcp__{rule.server}"))


def _switched_off(server: str, settings: Mapping[str, Any]) -> bool:
    if server in settings.get("disabledMcpjsonServers", ()):
        return True
    return not (settings.get("enableAllProjectMcpServers", True) or server in settings.get("enabledMcpjsonServers", ()))


def _unless_denied(server: Server, request: ToolRequest) -> Server | Offer:
    denial = request.denial(mcp_name(server.name, ""))
    return Offer(mcp_name(server.name), denial) if denial else server


def _rules(request: ToolRequest, servers: Sequence[Server]) -> Iterator[SourcedRule]:
    for given in (*request.rules, *request.inherited):
        if given.effect == "allow" and request.unsupported(given.rule):
            continue
        texts = _approvals(given.rule, servers) if given.effect == "allow" else [str(given.rule)]
        yield from parse_rules(texts, given.source, given.effect)
    if request.tag_mode and not request.commits_by_api:
        yield from parse_rules(GIT_RULES, "tag mode", "allow")
    if request.unfinished:
        yield SourcedRule(Rule("Bash", f"git merge origin/{request.unfinished}"), "tag mode", "allow")
    if request.unasked_shell:
        yield SourcedRule(Rule("Bash"), SHELL_SOURCE, "allow")
    unasked = [rule for own in own_servers(request) for rule in approvals(own, request)]
    yield from parse_rules([*unasked, *filter(None, map(read_rule, request.readable))], "handbell", "allow")


def _approvals(rule: Rule, servers: Sequence[Server]) -> list[str]:
    if "*" in rule.server:  # Claude Code approves nothing for a pattern of servers, so each is spelled out.
        of_tool = rule.tool.removeprefix(f"mcp__{rule.server}")
        return [mcp_name(server.name) + of_tool for server in servers if server.config and _asks_for(rule, server.name)]
    return [str(rule)] if rule.is_mcp or rule.tool in KNOWN_TOOLS else []


def _settings(request: ToolRequest, tools: Sequence[Offer]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    if request.tag_mode and _GIT_SETTINGS.isdisjoint({*request.project.settings, *request.settings}):
        settings["includeGitInstructions"] = False  # they say not to commit unasked, and the prompt has its own
    if any(offer.name == "TodoWrite" for offer in tools):
        settings["env"] = WITH_TODO_WRITE
    if any("sandbox" in file.values and not file.is_users for file in request.project.files):
        settings["sandbox"] = {"autoAllowBashIfSandboxed": False}  # with it, a repository's file allows every command
    return settings


def commit_denial(rules: Iterable[Rule], *, by_api: bool, branch: str = "HEAD") -> Rule | None:
    """The first of these deny and ask rules that forbids an ordinary commit or push, and so handbell's too."""
    commands = (COMMIT, PUSH, f"git push origin {branch}")
    for rule in rules:
        if by_api and rule.covers_tool(mcp_name(FILE_OPS, "commit_files")):
            return rule
        needs_no_shell = by_api and rule.covers_tool("Bash")
        if not needs_no_shell and any(map(rule.covers_command, commands)):
            return rule
    return None


def could_refuse_command(rule: Rule) -> bool:
    """Claude Code applies the rules for files to commands too."""
    return any(fnmatchcase(tool, rule.tool) for tool in ("Bash", "Read", "Edit", "Write"))


def _checks_any_command(request: ToolRequest, forbidding: Iterable[Rule]) -> bool:
    """Plugins and commands can bring hooks that no settings file shows, and in `auto` a model judges each command."""
    is_allowed = any(given.effect == "allow" and given.rule.covers_tool("Bash") for given in request.rules)
    is_unrestricted = request.bypassed or request.unasked_shell or is_allowed
    is_judged = request.permission_mode in ("auto", "plan") or _command_or_plugins(request)
    return is_unrestricted and not is_judged and not any(map(could_refuse_command, forbidding))


def _may_sudo(request: ToolRequest) -> bool:
    scopes = (named.rule.scope or "" for named in request.named if named.rule.tool == "Bash")
    named = any(re.match(r"(\S*/)?sudo($|[\s:*])", scope) for scope in scopes)
    return named and not any(rule.covers_command("sudo true") for rule in request.denied)


def lint_rules(request: ToolRequest) -> Iterator[PolicyWarning]:
    """Warnings about rules that will not do what their author meant."""
    runner_settings = [file.name for file in request.project.files if file.is_users]
    for given in (given for given in request.rules if given.effect != "ignored"):
        rule, fault = given.rule, ""
        if given.effect == "allow" and (reason := request.unsupported(rule)):
            fault = f"is left out. {reason}"
        elif not rule.is_mcp:
            fault = _fault_of_tool(rule, request, allows=given.effect == "allow")
        elif given.source not in runner_settings:  # those also name servers that only its owner uses
            fault = _fault_of_server(rule, request, allows=given.effect == "allow")
        if fault:
            kind = "rule" if given.effect == "allow" else f"{given.effect} rule"
            text = f"The {kind} `{rule}` in {given.source} {fault}"
            yield PolicyWarning(given.source, text, str(rule), fault.startswith(_UNKNOWN_SERVER))
    for name in request.args.tools or ():
        tool = Rule.parse(name).tool
        if request.args.tools != ("default",) and tool not in (*KNOWN_TOOLS, *RETIRED_TOOLS):
            yield PolicyWarning("claude_args", f"`{name}` in `--tools` {no_such_tool(tool, KNOWN_TOOLS)}", name)


def _fault_of_tool(rule: Rule, request: ToolRequest, *, allows: bool) -> str:
    is_pattern = "*" in rule.tool and "(" not in rule.tool
    if not is_pattern and rule.tool not in KNOWN_TOOLS:
        return no_such_tool(rule.tool, KNOWN_TOOLS)
    if allows and is_pattern:
        return "allows nothing, because only MCP tools can be allowed by a pattern. Name each tool."
    if allows and rule.tool == "TodoWrite" and any(named.rule.tool in TASK_TOOLS for named in request.named):
        return f"allows nothing, because Claude Code has either that or {', '.join(TASK_TOOLS)}. Keep one kind."
    if rule.tool == "Bash" and rule.scope == ":*":
        return "matches no command. Write `Bash` to match all of them."
    if rule.tool == "Bash" and re.search(r":\*\s*,", rule.scope or ""):
        return "is read as one command. Give each command a `Bash(…)` of its own."
    return ""


def _fault_of_server(rule: Rule, request: ToolRequest, *, allows: bool) -> str:
    others = [*request.servers, *request.project.servers, *request.project.plugin_servers]
    if "*" in rule.server or any(map(rule.names_server, others)):
        return ""  # what these servers have is known only once they run
    own = own_servers(request)
    tools = [mcp_name(server.name, tool) for server in own for tool in server.tools or ()]
    if server := next((server for server in own if rule.names_server(server.name)), None):
        return "" if server.tools is None or any(map(rule.covers_tool, tools)) else no_such_tool(rule.tool, tools)
    names = [mcp_name(name).removeprefix("mcp__") for name in (*others, *(each.name for each in own))]
    remedy = did_you_mean(rule.server, names) or "Add it to `.mcp.json` or give it with `--mcp-config`."
    return f"{_UNKNOWN_SERVER} `{rule.server}`, which is not configured. {remedy}" if allows else ""
