"""The mutations, each a function of its `input`."""

from collections.abc import Callable
from functools import partial

from handbell.rehearsal.changes import propose
from handbell.rehearsal.graph.nodes import Nodes
from handbell.rehearsal.records import ApiError, Issue, Json


def key(node_id: str) -> str:
    """A node's id is its kind, an underscore, and what finds it."""
    return node_id.partition("_")[2]


def _writable(nodes: Nodes, node_id: str) -> Issue:
    issue = nodes.repo.issue(key(node_id))
    nodes.token.require(issue.scope, write=True)
    return issue


def _add_comment(nodes: Nodes, given: Json) -> Json:
    post = nodes.repo.comment(_writable(nodes, given["subjectId"]), given["body"], by=nodes.token.user.login)
    return {"commentEdge": {"node": nodes.post(post)}}


def _update_comment(nodes: Nodes, given: Json) -> Json:
    post = nodes.repo.post(key(given["id"]))
    nodes.token.require(post.issue.scope, write=True)
    nodes.repo.edit(post, given["body"])
    return {"issueComment": nodes.post(post)}


def _minimize_comment(nodes: Nodes, given: Json) -> Json:
    post = nodes.repo.post(key(given["subjectId"]))
    nodes.token.require(post.issue.scope, write=True)
    post.is_hidden = True
    return {"minimizedComment": nodes.post(post)}


def _create_issue(nodes: Nodes, given: Json) -> Json:
    nodes.token.require("issues", write=True)
    labels = [key(label) for label in given.get("labelIds") or ()]
    issue = nodes.repo.open_issue(given["title"], given.get("body", ""), by=nodes.token.user.login, labels=labels)
    return {"issue": nodes.issue(issue)}


def _update(nodes: Nodes, given: Json, state: str = "") -> Json:
    issue = _writable(nodes, given.get("id") or given.get("issueId") or given["pullRequestId"])
    issue.title, issue.state = given.get("title") or issue.title, state or issue.state
    if given.get("body") is not None:
        nodes.repo.edit(issue, given["body"])
    if given.get("labelIds") is not None:
        issue.labels = [key(label) for label in given["labelIds"]]
    if given.get("assigneeIds") is not None:
        issue.assignees = [key(user) for user in given["assigneeIds"]]
    return dict.fromkeys(("issue", "pullRequest"), nodes.issue(issue))


def _relabel(nodes: Nodes, given: Json, *, add: bool) -> Json:
    issue, names = _writable(nodes, given["labelableId"]), [key(label) for label in given["labelIds"]]
    issue.labels = [name for name in issue.labels if name not in names] + (names if add else [])
    return {"labelable": nodes.issue(issue)}


def _create_pull(nodes: Nodes, given: Json) -> Json:
    nodes.token.require("pull_requests", write=True)
    head, base, login = given["headRefName"], given["baseRefName"], nodes.token.user.login
    pull = propose(nodes.repo, head, base, given["title"], given.get("body"), login, given.get("draft"))
    return {"pullRequest": nodes.issue(pull)}


def _add_review(nodes: Nodes, given: Json) -> Json:
    pull = nodes.repo.pull(_writable(nodes, given["pullRequestId"]).number)
    review = nodes.repo.review(pull, given.get("body") or "", given.get("event", ""), by=nodes.token.user.login)
    return {"pullRequestReview": nodes.post(review)}


def _resolve_thread(nodes: Nodes, given: Json) -> Json:
    for scope in ("pull_requests", "contents"):
        nodes.token.require(scope, write=True)
    first = nodes.repo.post(key(given["threadId"]))
    if not first.anchor:
        raise ApiError(404, f"Could not resolve to a node with the global id of '{given['threadId']}'")
    first.anchor.is_resolved = True
    return {"thread": nodes.thread(first)}


MUTATIONS: dict[str, Callable[[Nodes, Json], Json]] = {
    "addComment": _add_comment,
    "updateIssueComment": _update_comment,
    "minimizeComment": _minimize_comment,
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
