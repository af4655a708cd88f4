"""Where a GraphQL document starts: the fields of Query and Mutation."""

from collections.abc import Sequence
from functools import partial

from graphql import OperationType

from handbell.rehearsal.graph.mutations import MUTATIONS, key
from handbell.rehearsal.graph.nodes import EMPTY_CONNECTION, Nodes, account, label
from handbell.rehearsal.graph.walker import Walker, connection
from handbell.rehearsal.records import ApiError, Issue, Json, Pull, Token
from handbell.rehearsal.repository import Repository


def answer_graphql(repo: Repository, token: Token, request: Json) -> Json:
    walker, nodes = Walker(request), Nodes(repo, token)
    if walker.operation.operation is OperationType.MUTATION:
        return walker.answer({"__typename": "Mutation"} | {name: partial(_mutate, nodes, name) for name in MUTATIONS})
    return walker.answer(
        {
            "__typename": "Query",
            "viewer": account(token.user) | {"__typename": "User", "login": token.user.login},
            "repository": partial(_repository, nodes),
            "node": lambda **given: _node(nodes, given["id"]),
            "search": partial(_search, nodes),
            # gh asks an Enterprise Server which optional fields it has.
            "__type": lambda name: {"fields": lambda **_: [], "enumValues": lambda **_: []},
        }
    )


def _mutate(nodes: Nodes, name: str, **arguments: Json) -> Json:
    return {"__typename": "Payload", "clientMutationId": None} | MUTATIONS[name](nodes, arguments["input"])


def _node(nodes: Nodes, node_id: str) -> Json:
    if node_id == "repository":
        return nodes.identity()
    if node_id.startswith("issue_"):
        return nodes.issue(nodes.repo.issue(key(node_id)))
    post = nodes.repo.post(key(node_id))
    return nodes.thread(post) if node_id.startswith("thread_") else nodes.post(post)


def _repository(nodes: Nodes, owner: str, name: str) -> Json:
    repo = nodes.repo
    if f"{owner}/{name}".casefold() != repo.name.casefold():
        raise ApiError(404, f"Could not resolve to a Repository with the name '{owner}/{name}'.")
    issues = [issue for issue in repo.issues.values() if not isinstance(issue, Pull)]

    def find(noun: str, among: Sequence[Issue], number: int) -> Json:
        if repo.issues.get(number) not in among:
            raise ApiError(404, f"Could not resolve to {noun} with the number of {number}.")
        return nodes.issue(repo.issue(number))

    return nodes.identity() | {
        "description": "",
        "hasIssuesEnabled": True,
        "hasWikiEnabled": False,
        "mergeCommitAllowed": True,
        "rebaseMergeAllowed": True,
        "squashMergeAllowed": True,
        "viewerPermission": "WRITE",
        "parent": None,
        "forks": EMPTY_CONNECTION,
        "defaultBranchRef": {"name": repo.default_branch},
        "label": lambda name: label(name) if name in repo.labels else None,
        "labels": connection("Label", repo.labels, label),
        "assignableUsers": connection("User", list(repo.users.values()), account),
        "issue": partial(find, "an Issue", issues),
        "pullRequest": partial(find, "a PullRequest", repo.pulls),
        "issueOrPullRequest": partial(find, "an issue or pull request", [*issues, *repo.pulls]),
        "issues": partial(_listing, nodes, "Issue", issues),
        "pullRequests": partial(_listing, nodes, "PullRequest", repo.pulls),
    }


def _listing(nodes: Nodes, name: str, issues: Sequence[Issue], **given: object) -> Json:
    def is_wanted(issue: Issue) -> bool:
        branches = {"headRefName": issue.head, "baseRefName": issue.base} if isinstance(issue, Pull) else {}
        in_state = issue.state.upper() in str(given.get("states", issue.state.upper()))
        return in_state and all(given.get(field, branch) == branch for field, branch in branches.items())

    return connection(name, [issue for issue in reversed(issues) if is_wanted(issue)], nodes.issue)(**given)


def _search(nodes: Nodes, query: str, **page: object) -> Json:
    """Knows plain words and the qualifiers for kind, state, label and author. Others do not narrow the search."""

    def matches(issue: Issue, term: str) -> bool:
        qualifier, _, value = term.replace('"', "").rpartition(":")
        traits = ["pr" if isinstance(issue, Pull) else "issue", issue.state]
        known = {"is": traits, "type": traits, "state": traits, "label": issue.labels, "author": [issue.author.login]}
        if qualifier:
            return value in known.get(qualifier, [value])
        return value.casefold() in f"{issue.title} {issue.body}".casefold()

    found = [issue for issue in nodes.repo.issues.values() if all(matches(issue, term) for term in query.split())]
    return connection("SearchResultItem", found, nodes.issue)(**page) | {"issueCount": len(found)}
