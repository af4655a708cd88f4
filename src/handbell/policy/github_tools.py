"""Which tools of GitHub's MCP server a run gets. It has scores of them, and each costs tokens on every turn."""

from collections.abc import Collection, Sequence

from handbell.claude.names import GITHUB, no_such_tool
from handbell.claude.rules import Rule, mcp_name

# Names from before the pinned version, which workflows still allow and prompts still ask for.
_FORMER_NAMES = {
    "create_issue_comment": "add_issue_comment",
    "add_pull_request_review_comment_to_pending_review": "add_comment_to_pending_review",
    "get_pull_request_comments": "get_pull_request_review_comments",
}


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
            warnings.append(no_such_tool(f"The rule `{rule}`", rule.tool, [mcp_name(GITHUB, name) for name in served]))
    return offered, warnings
