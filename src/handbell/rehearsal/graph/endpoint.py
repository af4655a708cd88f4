"""Where a GraphQL document starts: the fields of Query and Mutation."""

from collections.abc import Sequence
from functools import partial, partialmethod

from graphql import OperationType

from handbell.rehearsal.graph.nodes import EMPTY_CONNECTION, Nodes, account, camel_case, label
from handbell.rehearsal.graph.walker import Walker, connection
from handbell.rehearsal.records import ApiError, Issue, Json, Post, Pull, Token
from handbell.rehearsal.repository import Repository


def answer_graphql(repo: Repository, token: Token, request: Json) -> Json:
    walker = Walker(request)
    root = _Mutation if walker.operation.operation is OperationType.MUTATION else _Query
    return walker.answer(root(repo, token).fields())


class _Query(Nodes):
    def fields(self) -> Json:
        return {
            "__typename": "Query",
            "viewer": account(self.token.user) | {"__typename": "User", "login": self.token.user.login},
            "repository": self._repository,
            "node": lambda **given: self._node(given["id"]),
            "search": self._search,
            # gh asks an Enterprise Server which optional fields it has.
            "__type": lambda name: {"fields": lambda **_: [], "enumValues": lambda **_: []},
        }

    def _node(self, node_id: str) -> Json:
        if node_id == "repository":
            return self.identity()
        if node_id.startswith("issue_"):
            return self.issue(self.repo.issue(_key(node_id)))
        post = self.repo.post(_key(node_id))
        return self.thread(post) if node_id.startswith("thread_") else self.post(post)

    def _repository(self, owner: str, name: str) -> Json:
        repo = self.repo
        if f"{owner}/{name}".casefold() != repo.name.casefold():
            raise ApiError(404, f"Could not resolve to a Repository with the name '{owner}/{name}'.")
        issues = [issue for issue in repo.issues.values() if not isinstance(issue, Pull)]

        def find(noun: str, among: Sequence[Issue], number: int) -> Json:
            if repo.issues.get(number) not in among:
                raise ApiError(404, f"Could not resolve to {noun} with the number of {number}.")
            return self.issue(repo.issue(number))

        return self.identity() | {
            "description": "",
            "hasWikiEnabled": False,
            **dict.fromkeys(
                ("hasIssuesEnabled", "mergeCommitAllowed", "rebaseMergeAllowed", "squashMergeAllowed"), True
            ),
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
            "issues": partial(self._listing, "Issue", issues),
            "pullRequests": partial(self._listing, "PullRequest", repo.pulls),
        }

    def _listing(self, name: str, issues: Sequence[Issue], **given: object) -> Json:
        def is_wanted(issue: Issue) -> bool:
            branches = {"headRefName": issue.head, "baseRefName": issue.base} if isinstance(issue, Pull) else {}
            in_state = issue.state.upper() in str(given.get("states", issue.state.upper()))
            return in_state and all(given.get(field, branch) == branch for field, branch in branches.items())

        return connection(name, [issue for issue in reversed(issues) if is_wanted(issue)], self.issue)(**given)

    def _search(self, query: str, **page: object) -> Json:
        """Knows plain words and the qualifiers for kind, state, label and author. Others do not narrow the search."""

        def matches(issue: Issue, term: str) -> bool:
            qualifier, _, value = term.replace('"', "").rpartition(":")
            traits = ["pr" if isinstance(issue, Pull) else "issue", issue.state]
            known = {
                "is": traits,
                "type": traits,
                "state": traits,
                "label": issue.labels,
                "author": [issue.author.login],
            }
            if qualifier:
                return value in known.get(qualifier, [value])
            return value.casefold() in f"{issue.title} {issue.body}".casefold()

        found = [issue for issue in self.repo.issues.values() if all(matches(issue, term) for term in query.split())]
        return connection("SearchResultItem", found, self.issue)(**page) | {"issueCount": len(found)}


class _Mutation(Nodes):
    """Each public method is the mutation of that name, and takes its `input`."""

    def fields(self) -> Json:
        def mutate(name: str, **arguments: Json) -> Json:
            payload: Json = getattr(self, name)(arguments["input"])
            return {"__typename": "Payload", "clientMutationId": None} | payload

        names = (name for name in vars(_Mutation) if not name.startswith("_") and name != "fields")
        return {"__typename": "Mutation"} | camel_case({name: partial(mutate, name) for name in names})

    def add_comment(self, given: Json) -> Json:
        post = self.repo.comment(self._writable(given["subjectId"]), given["body"], by=self.token.user.login)
        return {"commentEdge": {"node": self.post(post)}}

    def update_issue_comment(self, given: Json) -> Json:
        self.repo.edit(post := self._writable_post(given["id"]), given["body"])
        return {"issueComment": self.post(post)}

    def minimize_comment(self, given: Json) -> Json:
        post = self._writable_post(given["subjectId"])
        post.is_hidden = True
        return {"minimizedComment": self.post(post)}

    def create_issue(self, given: Json) -> Json:
        self.token.require("issues", write=True)
        labels = [_key(label) for label in given.get("labelIds") or ()]
        issue = self.repo.open_issue(given["title"], given.get("body", ""), by=self.token.user.login, labels=labels)
        return {"issue": self.issue(issue)}

    def update_issue(self, given: Json, state: str = "") -> Json:
        issue = self._writable(given.get("id") or given.get("issueId") or given["pullRequestId"])
        issue.title, issue.state = given.get("title") or issue.title, state or issue.state
        if given.get("body") is not None:
            self.repo.edit(issue, given["body"])
        for field, ids in (("labels", given.get("labelIds")), ("assignees", given.get("assigneeIds"))):
            if ids is not None:
                setattr(issue, field, list(map(_key, ids)))
        return dict.fromkeys(("issue", "pullRequest"), self.issue(issue))

    def add_labels_to_labelable(self, given: Json, *, remove: bool = False) -> Json:
        issue, names = self._writable(given["labelableId"]), [_key(label) for label in given["labelIds"]]
        issue.labels = [name for name in issue.labels if name not in names] + ([] if remove else names)
        return {"labelable": self.issue(issue)}

    update_pull_request = update_issue
    close_issue = close_pull_request = partialmethod(update_issue, state="closed")
    reopen_issue = partialmethod(update_issue, state="open")
    remove_labels_from_labelable = partialmethod(add_labels_to_labelable, remove=True)

    def create_pull_request(self, given: Json) -> Json:
        self.token.require("pull_requests", write=True)
        pull = self.repo.propose(given["headRefName"], given["baseRefName"], given, self.token.user.login)
        return {"pullRequest": self.issue(pull)}

    def add_pull_request_review(self, given: Json) -> Json:
        pull = self.repo.pull(self._writable(given["pullRequestId"]).number)
        review = self.repo.review(pull, given.get("body") or "", given.get("event", ""), by=self.token.user.login)
        return {"pullRequestReview": self.post(review)}

    def resolve_review_thread(self, given: Json) -> Json:
        self.token.require("contents", write=True)
        first = self._writable_post(given["threadId"])
        if not first.anchor:
            raise ApiError(404, f"Could not resolve to a node with the global id of '{given['threadId']}'")
        first.anchor.is_resolved = True
        return {"thread": self.thread(first)}

    def _writable(self, node_id: str) -> Issue:
        issue = self.repo.issue(_key(node_id))
        self.token.require(issue.scope, write=True)
        return issue

    def _writable_post(self, node_id: str) -> Post:
        post = self.repo.post(_key(node_id))
        self.token.require(post.issue.scope, write=True)
        return post


def _key(node_id: str) -> str:
    """A node's id is its kind, an underscore, and what finds it."""
    return node_id.partition("_")[2]
