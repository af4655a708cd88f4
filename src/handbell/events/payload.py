"""The parts of a webhook payload that handbell reads. All else is ignored."""

from datetime import datetime

from pydantic import BaseModel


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
