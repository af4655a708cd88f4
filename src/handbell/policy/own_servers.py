"""Which of handbell's own MCP servers a run gets, and with which tools."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from handbell.domain.policy import Offer, Server
from handbell.domain.rules import (
    CHECKS,
    CI,
    COMMENT,
    CUSTOM,
    FILE_OPS,
    GITHUB,
    INLINE,
    RUN_CHECK,
    Rule,
    mcp_name,
    no_such_tool,
)
from handbell.policy.tool_request import ToolRequest

_CREATE, _CONCLUDE = "create_inline_comment", "conclude_review"
_FOLLOW_UPS = ("reply_to_thread", "resolve_thread", _CONCLUDE)
_TOOLS: dict[str, tuple[str, ...]] = {
    COMMENT: ("update_claude_comment",),
    CI: ("get_ci_status", "get_workflow_run_details", "download_job_log"),
    FILE_OPS: ("commit_files", "delete_files"),
    INLINE: (_CREATE, *_FOLLOW_UPS),
    CHECKS: (RUN_CHECK,),
}
# A server that lacks nothing needs no rule in tag mode. These have another reason, or none.
_BY_DEFAULT = {FILE_OPS: "use_commit_signing", CUSTOM: "custom tools", GITHUB: ""}
# Names from before the pinned version, which workflows still allow and prompts still ask for.
_FORMER_NAMES = {
    "create_issue_comment": "add_issue_comment",
    "add_pull_request_review_comment_to_pending_review": "add_comment_to_pending_review",
    "get_pull_request_comments": "get_pull_request_review_comments",
}


@dataclass(frozen=True)
class OwnServer:
    name: str
    tools: tuple[str, ...] | None  # None where only the running server knows them
    by_default: str = ""  # why it is offered and approved without a rule
    lacks: str = ""  # what this run would need to have it


def own_servers(request: ToolRequest) -> tuple[OwnServer, ...]:
    if not request.builtin_servers:
        return ()
    lacks = {
        COMMENT: "" if request.tag_mode or request.has_thread else "an issue or pull request",
        CI: "" if request.on_pull or request.has_ci else "a pull request or a workflow run",
        FILE_OPS: "" if request.commits_by_api else "use_commit_signing",
        INLINE: "" if request.on_pull else "a pull request",
        CHECKS: request.check_lacks,
        GITHUB: "GitHub" if "mcp_server" in request.forge_lacks else "",
        CUSTOM: "" if request.custom_tools else "a custom tool",
    }
    tools, tag_mode = _TOOLS | {CUSTOM: request.custom_tools}, "tag mode" if request.tag_mode else ""
    return tuple(
        OwnServer(name, tools.get(name), "" if lack else _BY_DEFAULT.get(name, tag_mode), lack)
        for name, lack in lacks.items()
    )


def offer_own(own: OwnServer, request: ToolRequest) -> Iterator[Server | Offer]:
    """The server if it is offered, and an `Offer` for whatever was wanted of it but is left out."""
    reason, tools = _wanted(own, request)
    if not reason:
        return
    if own.lacks:
        yield Offer(mcp_name(own.name), f"needs {own.lacks}")
    elif denial := request.denial(mcp_name(own.name, "")):
        yield Offer(mcp_name(own.name), denial)
    elif own.tools is None:
        yield Server(name=own.name, reason=reason)
    else:
        refusals = {tool: _refusal(own, tool, request) for tool in tools}
        yield from (Offer(mcp_name(own.name, tool), why) for tool, why in refusals.items() if why)
        if offered := tuple(tool for tool, why in refusals.items() if not why):
            yield Server(name=own.name, reason=reason, tools=offered)


def approvals(own: OwnServer, request: ToolRequest) -> list[str]:
    """The tools that need no rule of their own."""
    if own.by_default:
        return [mcp_name(own.name, tool) for tool in own.tools or ()]
    if own.name == INLINE and _CREATE in _named_tools(own, request):
        return [mcp_name(INLINE, tool) for tool in _FOLLOW_UPS]
    return []


def _wanted(own: OwnServer, request: ToolRequest) -> tuple[str, list[str]]:
    """Why the server is wanted, if it is, and which of its tools."""
    if own.by_default and own.name != INLINE:
        return own.by_default, list(own.tools or ())
    reason, tools = _reason(own.name, request), _named_tools(own, request)
    if own.name == INLINE:
        follow_ups = [tool for tool in _FOLLOW_UPS if tool != _CONCLUDE or _may_conclude(request)]
        if own.by_default and _CREATE not in tools:  # each tool makes every request longer
            useful = [tool for tool in follow_ups if tool == _CONCLUDE or request.has_findings]
            return own.by_default, list(dict.fromkeys([_CREATE, *tools, *useful]))
        if request.on_pull and _reason(GITHUB, request) and not tools:
            reason, tools = "comes with the github server", [_CREATE]
        if _CREATE in tools:
            tools += follow_ups
    return reason, tools


def _reason(server: str, request: ToolRequest) -> str:
    return next((named.reason for named in request.named if named.rule.names_server(server)), "")


def _named_tools(own: OwnServer, request: ToolRequest) -> list[str]:
    rules = [named.rule for named in request.named if named.rule.names_server(own.name)]
    return [tool for tool in own.tools or () if any(rule.covers_tool(mcp_name(own.name, tool)) for rule in rules)]


def _refusal(own: OwnServer, tool: str, request: ToolRequest) -> str:
    if (own.name, tool) == (INLINE, _CONCLUDE) and not _may_conclude(request):
        return "needs a verdict besides comment in review_verdicts"
    if (own.name, tool) == (INLINE, "resolve_thread") and "resolving" in request.forge_lacks:
        return request.forge_lacks["resolving"].removesuffix(".")
    return request.denial(mcp_name(own.name, tool))


def _may_conclude(request: ToolRequest) -> bool:
    return any(verdict != "comment" for verdict in request.verdicts)


def choose_github_tools(served: Collection[str], rules: Sequence[Rule]) -> tuple[dict[str, str], list[str]]:
    """The server's tool for each name to offer, and a warning for each rule that names none."""
    named = {rule.tool for rule in rules}
    known = {old: new for old, new in _FORMER_NAMES.items() if new in served and mcp_name(GITHUB, old) in named}
    known |= {name: name for name in served}
    offered: dict[str, str] = {}
    warnings = []
    for rule in (rule for rule in rules if rule.names_server(GITHUB)):
        covered = {name: tool for name, tool in known.items() if rule.covers_tool(mcp_name(GITHUB, name))}
        offered |= covered
        if not covered:
            warnings.append(f"The rule `{rule}` {no_such_tool(rule.tool, (mcp_name(GITHUB, name) for name in served))}")
    return offered, warnings
