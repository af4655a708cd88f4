"""The records as GraphQL spells them. A field that only differs from REST's in its case is taken from there."""

import re
from dataclasses import dataclass
from functools import cache

from handbell.rehearsal import shapes
from handbell.rehearsal.graph.walker import connection
from handbell.rehearsal.records import Issue, Json, Post, Pull, Token, User
from handbell.rehearsal.repository import Repository
from handbell.rehearsal.shapes import stamp

_POST_TYPES = {"comment": "IssueComment", "review": "PullRequestReview", "inline": "PullRequestReviewComment"}
_CLOSING = re.compile(r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):? +#(\d+)", re.IGNORECASE)
EMPTY_CONNECTION = connection("Empty", [])


def camel_case(shape: Json) -> Json:
    return {re.sub("_(.)", lambda found: found[1].upper(), name): value for name, value in shape.items()}


def account(user: User) -> Json:
    return {
        "__typename": "Bot" if user.is_bot else "User",
        "id": f"user_{user.login}",
        "databaseId": user.id,
        "login": user.login.removesuffix("[bot]"),
        "name": "",
    }


def label(name: str) -> Json:
    return {"__typename": "Label", "id": f"label_{name}", "name": name, "description": "", "color": "ededed"}


@dataclass(frozen=True)
class Nodes:
    """Shapes records for the holder of one token."""

    repo: Repository
    token: Token

    def identity(self, full_name: str = "") -> Json:
        """The fields of a repository that a fork has too."""
        full_name = full_name or self.repo.name
        owner, _, name = full_name.partition("/")
        return {
            "__typename": "Repository",
            "id": "repository",
            "databaseId": 1,
            "name": name,
            "nameWithOwner": full_name,
            "isPrivate": self.repo.is_private,
            "owner": {"__typename": "Organization", "id": "owner", "login": owner},
            "url": f"{self.repo.url}/{full_name}",
            "sshUrl": f"git@127.0.0.1:{full_name}.git",
        }

    def issue(self, issue: Issue) -> Json:
        self.token.require(issue.scope, write=False)
        renames = [{"__typename": "RenamedTitleEvent", "createdAt": stamp(issue.renamed_at)}]
        node = self._common_fields(issue) | {
            "__typename": "Issue",
            "state": issue.state.upper(),
            "closed": issue.state != "open",
            "repository": self.identity(),
            "labels": connection("Label", issue.labels, label),
            "assignees": connection("User", [self.repo.user(login) for login in issue.assignees], account),
            "comments": connection("IssueComment", self.repo.posts_on(issue), self.post),
            "timelineItems": connection("IssueTimelineItems", renames if issue.renamed_at else []),
            "subIssuesSummary": {"total": 0, "completed": 0, "percentCompleted": 0},
            **dict.fromkeys(("stateReason", "closedAt", "milestone", "issueType", "parent")),
            **dict.fromkeys(("subIssues", "projectCards", "projectItems"), EMPTY_CONNECTION),
        }
        return node | self._pull(issue) if isinstance(issue, Pull) else node

    def post(self, post: Post) -> Json:
        commit = {"oid": post.commit}
        node = self._common_fields(post) | {
            "__typename": _POST_TYPES[post.kind],
            "isMinimized": post.is_hidden,
            "minimizedReason": "outdated" if post.is_hidden else None,
        }
        if post.kind == "review":
            inline = connection("PullRequestReviewComment", self.repo.comments_of_review(post.id), self.post)
            node |= {"commit": commit, "comments": inline}
        if post.anchor:
            review = next((other for other in self.repo.posts if other.id == post.review_id), None)
            node |= {"commit": commit, "originalCommit": commit}
            node |= {"state": "PENDING" if review and review.verdict == "PENDING" else "SUBMITTED"}
            node |= {"reactions": connection("Reaction", post.anchor.thumbs_down, lambda by: {"user": account(by)})}
            node |= {"pullRequestReview": lambda: review and self.post(review)}
        return node

    def thread(self, first: Post) -> Json:
        assert first.anchor
        posts = [post for post in self.repo.posts if post.anchor is first.anchor]
        return camel_case(shapes.post(self.repo, first)) | {
            "__typename": "PullRequestReviewThread",
            "id": f"thread_{first.id}",
            "diffSide": first.anchor.side,
            "isResolved": first.anchor.is_resolved,
            "isOutdated": first.anchor.is_outdated,
            "comments": connection("PullRequestReviewComment", posts, self.post),
        }

    def _common_fields(self, record: Issue | Post) -> Json:
        shape = shapes.of(self.repo, record)
        return camel_case(shape) | {
            "id": shape["node_id"],
            "databaseId": record.id,
            "fullDatabaseId": str(record.id),
            "url": shape["html_url"],
            "author": account(record.author),
            "viewerDidAuthor": record.author is self.token.user,
            "body": record.body,
            "bodyHTML": shape["body_html"],
            "publishedAt": shape["created_at"],
            "lastEditedAt": stamp(record.edited_at),
            "includesCreatedEdit": bool(record.edited_at),
            "reactionGroups": [],
        }

    def _pull(self, pull: Pull) -> Json:
        git, span = self.repo.git, pull.span
        size = cache(lambda: git.totals(*span))
        source = self.identity(pull.fork) | {"pushedAt": stamp(pull.pushed_at)}
        reviews = connection("PullRequestReview", self.repo.posts_on(pull, "review"), self.post)
        first_comments = [post for post in self.repo.posts_on(pull, "inline") if not post.reply_to]
        named = (self.repo.issues.get(int(number)) for number in _CLOSING.findall(pull.body or ""))
        return {
            "__typename": "PullRequest",
            "closingIssuesReferences": connection("Issue", [one for one in named if type(one) is Issue], self.issue),
            "headRefName": pull.head,
            "headRefOid": pull.head_sha,
            "baseRefName": pull.base,
            "baseRefOid": pull.base_sha,
            "headRepository": source,
            "headRepositoryOwner": source["owner"],
            "isCrossRepository": bool(pull.fork),
            "isDraft": pull.is_draft,
            "maintainerCanModify": False,
            "autoMergeRequest": None,
            "mergeable": "MERGEABLE" if pull.merge_sha else "CONFLICTING",
            "mergeStateStatus": "CLEAN" if pull.merge_sha else "DIRTY",
            "additions": lambda: size()["additions"],
            "deletions": lambda: size()["deletions"],
            "changedFiles": lambda: size()["changed_files"],
            "files": lambda **page: connection("PullRequestChangedFile", git.changed_files(*span), _file)(**page),
            "commits": lambda **page: connection("PullRequestCommit", git.commits(*span), _commit)(**page),
            "reviews": reviews,
            "latestReviews": reviews,
            "reviewDecision": None,
            "reviewRequests": EMPTY_CONNECTION,
            "reviewThreads": connection("PullRequestReviewThread", first_comments, self.thread),
        }


def _file(file: Json) -> Json:
    return file | {"path": file["filename"], "changeType": file["status"].upper().replace("REMOVED", "DELETED")}


def _commit(entry: Json) -> Json:
    message, author = entry["commit"]["message"], entry["commit"]["author"]
    headline, _, body = message.partition("\n")
    commit = {
        "__typename": "Commit",
        "oid": entry["sha"],
        "message": message,
        "messageHeadline": headline,
        "messageBody": body.strip(),
        "authoredDate": author["date"],
        "committedDate": author["date"],
        "authors": connection("GitActor", [author | {"user": None}]),
        "statusCheckRollup": None,
    }
    return {"commit": commit}
