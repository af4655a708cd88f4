"""Makes the `Event` from a webhook payload, and from `issue_number` if that names another thread."""

import json
import re
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from pydantic import BaseModel, ValidationError

from handbell.boot.prefetch import MEMBERS
from handbell.domain.errors import Problem
from handbell.domain.inputs import Inputs
from handbell.domain.thread import (
    GHOST,
    Account,
    DiffPosition,
    Event,
    Post,
    PostKind,
    PullRequest,
    Subject,
    Thread,
    UpstreamRun,
)

POST_KINDS: dict[str, PostKind] = {
    "issue_comment": "comment",
    "pull_request_review": "review",
    "pull_request_review_comment": "inline",
}


class User(BaseModel):
    login: str
    id: int | None = None
    type: str = "User"


class Label(BaseModel):
    name: str


class Repository(BaseModel):
    full_name: str = ""
    default_branch: str = ""


class Ref(BaseModel):
    ref: str
    sha: str
    repo: Repository | None = None


class Authored(BaseModel):
    """What issues, pull requests, comments and reviews have in common."""

    user: User | None = None
    body: str | None = None
    html_url: str = ""
    author_association: str = "NONE"
    created_at: datetime | None = None
    updated_at: datetime | None = None


class Issue(Authored):
    """An issue or a pull request. On a comment event a pull request comes as an issue with `pull_request` set."""

    number: int
    title: str = ""
    labels: list[Label] | None = None
    pull_request: object = None
    state: str = "open"
    head: Ref | None = None
    base: Ref | None = None


class Comment(Authored):
    """A comment, a review, or a comment on a line."""

    id: int
    submitted_at: datetime | None = None
    path: str | None = None
    line: int | None = None
    original_line: int | None = None
    diff_hunk: str = ""
    in_reply_to_id: int | None = None


class WorkflowRun(BaseModel):
    head_sha: str
    head_repository: Repository | None = None
    actor: User | None = None


class Payload(BaseModel):
    action: str | None = None
    sender: User | None = None
    repository: Repository | None = None
    issue: Issue | None = None
    pull_request: Issue | None = None
    comment: Comment | None = None
    review: Comment | None = None
    label: Label | None = None
    added_labels: list[Label] = []  # for a forge that reports several in one event
    assignee: User | None = None
    changes: dict[str, object] | None = None
    workflow_run: WorkflowRun | None = None


def read_payload(path: Path) -> object:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise Problem(f"The event payload {path} cannot be read: {error}.", "It must be a JSON file.") from error


def parse_event(name: str, payload: object, actor_login: str) -> Event:
    try:
        data = Payload.model_validate(payload)
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"])) or "its top level"
        raise Problem(
            f"The payload of the `{name}` event is not as documented at {where}: {fault['msg']}.",
            "If it was written by hand, compare it with a real one.",
        ) from error
    issue = data.pull_request or data.issue
    comment = (data.comment or data.review) if name in POST_KINDS else None
    latest = comment or issue
    actor = _actor(actor_login, data.sender)
    at = _time_of_event(data.action, comment, issue)
    kind = POST_KINDS[name] if comment and data.comment else "review"
    return Event(
        name=name,
        action=data.action or "",
        actor=actor,
        actor_is_member=bool(latest and _account(latest.user) == actor and latest.author_association in MEMBERS),
        at=at,
        default_branch=data.repository.default_branch if data.repository else "",
        subject=_subject(issue, is_pull=bool(data.pull_request or issue.pull_request)) if issue else None,
        post=_post(kind, comment, at) if comment and at else None,
        position=_position(comment) if comment else None,
        added_labels=tuple(label.name for label in (data.label, *data.added_labels) if label),
        assignee=data.assignee.login if data.assignee else "",
        before_edit=_before_edit(data),
        upstream=_upstream(data.workflow_run) if data.workflow_run else None,
    )


def _account(user: User | None) -> Account:
    return Account(user.login, user.id, user.type == "Bot" or user.login.endswith("[bot]")) if user else GHOST


def _actor(login: str, sender: User | None) -> Account:
    return _account(sender if sender and sender.login == login else User(login=login))


def _time_of_event(action: str | None, comment: Comment | None, issue: Issue | None) -> datetime | None:
    """When the actor acted, which is also the latest state of the thread that they can have seen."""
    if comment:
        written = comment.submitted_at or comment.created_at
        # A comment on a line dates from its drafting, and is updated when its review is submitted.
        return (comment.updated_at or written) if action == "edited" or comment.path else written
    if issue:
        return issue.created_at if action == "opened" else issue.updated_at
    return None


def _subject(issue: Issue, *, is_pull: bool) -> Subject:
    return Subject(
        number=issue.number,
        is_pull=is_pull,
        title=issue.title,
        body=issue.body or "",
        author=_account(issue.user),
        labels=tuple(label.name for label in issue.labels or ()),
        pull=_pull(issue),
    )


def _pull(issue: Issue) -> PullRequest | None:
    head, base = issue.head, issue.base
    if not head or not base:
        return None
    source, target = (end.repo.full_name if end.repo else "" for end in (head, base))
    return PullRequest(
        head_ref=head.ref,
        head_sha=head.sha,
        base_ref=base.ref,
        is_open=issue.state == "open",
        is_fork=source != target,
        head_repository=source,
    )


def _post(kind: PostKind, comment: Comment, at: datetime) -> Post:
    author = _account(comment.user)
    return Post(kind=kind, id=comment.id, author=author, body=comment.body or "", created_at=at, url=comment.html_url)


def _position(comment: Comment) -> DiffPosition | None:
    if not comment.path:
        return None
    return DiffPosition(
        path=comment.path,
        line=comment.line or comment.original_line,
        hunk=comment.diff_hunk,
        thread_start=comment.in_reply_to_id or comment.id,
    )


def _before_edit(data: Payload) -> dict[str, str]:
    changes = (data.changes or {}).items()
    return {part: change["from"] or "" for part, change in changes if isinstance(change, dict) and "from" in change}


def _upstream(run: WorkflowRun) -> UpstreamRun:
    source = run.head_repository.full_name if run.head_repository else ""
    return UpstreamRun(actor=_account(run.actor), head_sha=run.head_sha, head_repository=source)


def issue_number(inputs: Inputs) -> int:
    """Zero if there is none."""
    if not inputs.issue_number:
        return 0
    if not (match := re.fullmatch(r"#?0*([1-9][0-9]{0,8})", inputs.issue_number)):
        raise Problem(
            f"The input `issue_number` is {inputs.issue_number!r}, not the number of an issue or pull request.",
            "Give one number, such as 12, or leave it empty.",
        )
    return int(match[1])


def about_number(event: Event, inputs: Inputs) -> Event:
    """Points the event at `issue_number`. Its own comment is dropped, since that was written on another thread."""
    number = issue_number(inputs)
    if not (number and inputs.prompt) or (event.subject and event.subject.number == number):
        return event
    subject = Subject(number=number, is_pull=False, title="", body="", author=GHOST)
    return replace(event, action="", subject=subject, is_by_number=True, post=None, position=None)


def with_description(event: Event, thread: Thread, began: datetime) -> Event:
    """Fills in the title and body. They are left out if edited after the event, as the payload has no earlier copy."""
    assert thread.description
    at, current = event.at or began, thread.description
    is_late = current.was_edited_since(at)
    subject = Subject(
        number=thread.number,
        is_pull=thread.pull is not None,
        title="" if is_late else current.title,
        body="" if is_late else current.body,
        is_withheld=is_late,
        author=current.author,
        labels=current.labels,
    )
    return replace(event, at=at, subject=subject)
