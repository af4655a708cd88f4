"""Where a GraphQL document starts: the fields of Query, and the mutations, each a function of its `input`."""

from collections.abc import Callable, Sequence
from functools import partial

from graphql import OperationType

from handbell.rehearsal.graph.nodes import EMPTY_CONNECTION, Nodes, account, label
from handbell.rehearsal.graph.walker import Walker, connection
from handbell.rehearsal.records import ApiError, Issue, Json, Pull, Token
from handbell.rehearsal.repository import Repository


def answer_graphql(repo: Repository, token: Token, request: Json) -> Json:
    walker, nodes = Walker(request), Nodes(repo, token)
    if walker.operation.operation is OperationType.MUTATION:
        return walker.answer({"__typename": "Mutation"} | {name: partial(_mutate, nodes, name) for name in _MUTATIONS})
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
    return {"__typename": "Payload", "clientMutationId": None} | _MUTATIONS[name](nodes, arguments["input"])


def _node(nodes: Nodes, node_id: str) -> Json:
    if node_id == "repository":
        return nodes.identity()
    if node_id.startswith("issue_"):
        return nodes.issue(nodes.repo.issue(_key(node_id)))
    post = nodes.repo.post(_key(node_id))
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
        "hasWikiEnabled": False,
        **dict.fromkeys(("hasIssuesEnabled", "mergeCommitAllowed", "rebaseMergeAllowed", "squashMergeAllowed"), True),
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


def _key(node_id: str) -> str:
    """A node's id is its kind, an underscore, and what finds it."""
    return node_id.partition("_")[2]


def _writable(nodes: Nodes, node_id: str) -> Issue:
    issue = nodes.repo.issue(_key(node_id))
    nodes.token.require(issue.scope, write=True)
    return issue


def _add_comment(nodes: Nodes, given: Json) -> Json:
    post = nodes.repo.comment(_writable(nodes, given["subjectId"]), given["body"], by=nodes.token.user.login)
    return {"commentEdge": {"node": nodes.post(post)}}


def _change_comment(nodes: Nodes, given: Json, *, hide: bool) -> Json:
    post = nodes.repo.post(_key(given["subjectId" if hide else "id"]))
    nodes.token.require(post.issue.scope, write=True)
    if hide:
        post.is_hidden = True
    else:
        nodes.repo.edit(post, given["body"])
    return {"minimizedComment" if hide else "issueComment": nodes.post(post)}


def _create_issue(nodes: Nodes, given: Json) -> Json:
    nodes.token.require("issues", write=True)
    labels = [_key(label) for label in given.get("labelIds") or ()]
    issue = nodes.repo.open_issue(given["title"], given.get("body", ""), by=nodes.token.user.login, labels=labels)
    return {"issue": nodes.issue(issue)}


def _update(nodes: Nodes, given: Json, state: str = "") -> Json:
    issue = _writable(nodes, given.get("id") or given.get("issueId") or given["pullRequestId"])
    issue.title, issue.state = given.get("title") or issue.title, state or issue.state
    if given.get("body") is not None:
        nodes.repo.edit(issue, given["body"])
    if given.get("labelIds") is not None:
        issue.labels = [_key(label) for label in given["labelIds"]]
    if given.get("assigneeIds") is not None:
        issue.assignees = [_key(user) for user in given["assigneeIds"]]
    return dict.fromkeys(("issue", "pullRequest"), nodes.issue(issue))


def _relabel(nodes: Nodes, given: Json, *, add: bool) -> Json:
    issue, names = _writable(nodes, given["labelableId"]), [_key(label) for label in given["labelIds"]]
    issue.labels = [name for name in issue.labels if name not in names] + (names if add else [])
    return {"labelable": nodes.issue(issue)}


def _create_pull(nodes: Nodes, given: Json) -> Json:
    nodes.token.require("pull_requests", write=True)
    pull = nodes.repo.propose(given["headRefName"], given["baseRefName"], given, nodes.token.user.login)
    return {"pullRequest": nodes.issue(pull)}


def _add_review(nodes: Nodes, given: Json) -> Json:
    pull = nodes.repo.pull(_writable(nodes, given["pullRequestId"]).number)
    review = nodes.repo.review(pull, given.get("body") or "", given.get("event", ""), by=nodes.token.user.login)
    return {"pullRequestReview": nodes.post(review)}


def _resolve_thread(nodes: Nodes, given: Json) -> Json:
    for scope in ("pull_requests", "contents"):
        nodes.token.require(scope, write=True)
    first = nodes.repo.post(_key(given["threadId"]))
    if not first.anchor:
        raise ApiError(404, f"Could not resolve to a node with the global id of '{given['threadId']}'")
    first.anchor.is_resolved = True
    return {"thread": nodes.thread(first)}


_MUTATIONS: dict[str, Callable[[Nodes, Json], Json]] = {
    "addComment": _add_comment,
    "updateIssueComment": partial(_change_comment, hide=False),
    "minimizeComment": partial(_change_comment, hide=True),
    "createIssue": _create_issue,
    "updateIssue": _update,
    "updatePullRequest": _update,
    "closeIssue": partial(_update, state="closed"),
    "closePullRequest": partial(_update, state="closed"),
    "reopenIssue": partial(_update, state="open"),
    "addLabelsToLabelable": partial(_relabel, add=True),
    "removeLabelsFromLabelable": partial(_relabel, add=False),
    "createPullRequest": _create_pull,
    "addPullRequestReview": _add_review,
    "resolveReviewThread": _resolve_thread,
}
