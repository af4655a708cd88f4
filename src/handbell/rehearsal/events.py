"""The events that start a job. Each payload shows its subject as it is at the moment of the call."""

from dataclasses import dataclass
from typing import Any

from handbell.rehearsal import shapes
from handbell.rehearsal.records import Issue, Json, Post, Pull
from handbell.rehearsal.repository import MAINTAINER, Repository


@dataclass(frozen=True)
class Delivery:
    name: str
    payload: Json
    ref: str  # what actions/checkout takes unless it is told otherwise

    @property
    def actor(self) -> str:
        return str(self.payload["sender"]["login"])


def event(repo: Repository, name: str = "workflow_dispatch", *, by: str = MAINTAINER, **fields: Any) -> Delivery:
    """Any event. `fields` go into its payload."""
    payload = {"repository": shapes.repository(repo), "sender": shapes.user(repo.user(by))} | fields
    return Delivery(name, payload, ref_of(repo, name, payload))


def ref_of(repo: Repository, name: str, payload: Json) -> str:
    if payload.get("pull_request") and name != "pull_request_target":
        return f"refs/pull/{payload['pull_request']['number']}/merge"
    return f"refs/heads/{repo.default_branch}"


def happened(
    repo: Repository, issue: Issue, action: str = "opened", *, name: str = "", by: str = "", **fields: Any
) -> Delivery:
    """An `issues` or `pull_request` event, or with `name` a `pull_request_target`."""
    fields |= {"action": action, "by": by or issue.author.login}
    if isinstance(issue, Pull):
        return event(repo, name or "pull_request", number=issue.number, pull_request=shapes.pull(repo, issue), **fields)
    return event(repo, "issues", issue=shapes.issue(repo, issue), **fields)


def labeled(repo: Repository, issue: Issue, label: str, *, by: str = MAINTAINER, name: str = "") -> Delivery:
    issue.labels.append(label)
    return happened(repo, issue, "labeled", by=by, name=name, label={"name": label})


def assigned(repo: Repository, issue: Issue, login: str, *, by: str = MAINTAINER, name: str = "") -> Delivery:
    issue.assignees.append(login)
    return happened(repo, issue, "assigned", by=by, name=name, assignee=shapes.user(repo.user(login)))


def posted(repo: Repository, post: Post, *, by: str = "") -> Delivery:
    """The event of a comment, a review or a comment on a line: `edited` if it has been, else its first."""
    shape = shapes.post(repo, post)
    fields: Json = {"by": by or post.author.login, "action": "submitted" if post.kind == "review" else "created"}
    if post.earlier_bodies:
        fields |= {"action": "edited", "changes": {"body": {"from": post.earlier_bodies[-1]}}}
    if post.kind == "comment":
        return event(repo, "issue_comment", issue=shapes.issue(repo, post.issue), comment=shape, **fields)
    fields["pull_request"] = shapes.pull(repo, repo.pull(post.issue.number))
    if post.kind == "review":
        return event(repo, "pull_request_review", review=shape | {"state": post.verdict.lower()}, **fields)
    return event(repo, "pull_request_review_comment", comment=shape, **fields)


def mention(repo: Repository, body: str, on: Issue | None = None, *, by: str = MAINTAINER) -> Delivery:
    """Comments on an issue or pull request, by default a new issue."""
    return posted(repo, repo.comment(on or repo.open_issue(), body, by=by))
