from handbell.domain.rules import Rule
from handbell.policy.own_servers import choose_github_tools

SERVED = ("get_issue", "list_issues", "add_issue_comment")


def chosen(*rules):
    return choose_github_tools(SERVED, [Rule.parse(rule) for rule in rules])


def test_only_the_named_tools_are_offered_and_a_former_name_still_works():
    offered = {"get_issue": "get_issue", "create_issue_comment": "add_issue_comment"}
    assert chosen("mcp__github__get_issue", "mcp__github__create_issue_comment", "Bash") == (offered, [])


def test_the_servers_name_offers_all():
    assert tuple(chosen("mcp__github")[0]) == SERVED


def test_a_misspelt_tool_gets_the_nearest_name():
    offered, [warning] = chosen("mcp__github__get_isue")
    assert not offered and "`mcp__github__get_issue`" in warning
