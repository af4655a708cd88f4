"""What the local GitHub remembers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, ClassVar

from handbell.domain.thread import PostKind, Side

Json = dict[str, Any]


class ApiError(Exception):
    """GitHub's answer to a request that it will not serve."""

    def __init__(self, status: int, message: str, *errors: str | Json) -> None:
        super().__init__(message, *errors)
        self.status = status
        self.message = message
        self.errors = errors


@dataclass
class User:
    login: str
    id: int
    role: str  # admin, maintain, write, triage, read or none

    @property
    def is_bot(self) -> bool:
        return self.login.endswith("[bot]")

    @property
    def permission(self) -> str:
        return {"maintain": "write", "triage": "read"}.get(self.role, self.role)

    @property
    def association(self) -> str:
        return "MEMBER" if self.permission in ("admin", "write") else "NONE"


@dataclass
class Token:
    value: str
    user: User
    permissions: Mapping[str, str]  # `*` stands for every scope that is not named
    is_valid: bool = True

    def require(self, scope: str, *, write: bool) -> None:
        level = self.permissions.get(scope, self.permissions.get("*", "read" if scope == "metadata" else "none"))
        if scope and level not in (("write",) if write else ("read", "write")):
            raise ApiError(403, "Resource not accessible by integration")


@dataclass(kw_only=True, eq=False)
class Issue:
    number: int
    id: int
    title: str
    body: str
    author: User
    created_at: datetime
    edited_at: datetime | None = None
    renamed_at: datetime | None = None
    state: str = "open"  # open, closed or merged
    labels: list[str] = field(default_factory=list)
    assignees: list[str] = field(default_factory=list)
    scope: ClassVar[str] = "issues"  # the permission that covers it


@dataclass(kw_only=True, eq=False)
class Pull(Issue):
    head: str
    base: str
    head_sha: str
    base_sha: str = ""
    merge_sha: str = ""  # empty when it conflicts
    fork: str = ""  # the repository of the head, if it is another
    pushed_at: datetime
    is_draft: bool = False
    scope = "pull_requests"

    @property
    def span(self) -> tuple[str, str]:
        return self.base_sha, self.head_sha


@dataclass(kw_only=True, eq=False)
class Anchor:
    """Where a review thread sits, and how it stands. The thread's comments share one."""

    path: str
    line: int | None
    side: Side = "RIGHT"
    start_line: int | None = None
    hunk: str = ""
    is_resolved: bool = False
    is_outdated: bool = False
    thumbs_down: list[User] = field(default_factory=list)  # on its first comment


@dataclass(kw_only=True, eq=False)
class Post:
    """A comment, a review, or a comment on a line."""

    kind: PostKind
    id: int
    issue: Issue = field(repr=False)
    author: User
    body: str
    created_at: datetime
    edited_at: datetime | None = None
    earlier_bodies: list[str] = field(default_factory=list, repr=False)
    is_hidden: bool = False
    verdict: str = ""  # APPROVED, CHANGES_REQUESTED, COMMENTED, DISMISSED or PENDING
    commit: str = ""
    review_id: int | None = None
    reply_to: int | None = None
    anchor: Anchor | None = None
