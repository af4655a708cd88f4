"""An issue or pull request with what was said on it, and the event that started the job."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal

Side = Literal["LEFT", "RIGHT"]
PostKind = Literal["comment", "review", "inline"]
CommentKind = Literal["comment", "inline"]


def account_key(login: str) -> str:
    """The form in which logins are compared: people type them with any case, an `@`, or without `[bot]`."""
    return login.strip().removeprefix("@").casefold().removesuffix("[bot]")


@dataclass(frozen=True)
class Account:
    login: str  # as REST spells it, so a bot's usually ends in [bot]
    id: int | None = None
    is_bot: bool = False


GHOST = Account("ghost")


@dataclass(frozen=True, kw_only=True)
class Post:
    """A comment, a review, or a comment on a line."""

    kind: PostKind
    id: int
    author: Account
    body: str
    created_at: datetime
    edited_at: datetime | None = None
    url: str = ""
    node: str = ""  # of a comment or a review: its id in GraphQL
    is_own: bool = False  # written by the identity that this run uses
    is_hidden: bool = False
    verdict: str = ""  # of a review: APPROVED, CHANGES_REQUESTED, COMMENTED, DISMISSED
    commit: str = ""  # the commit that a review or an inline comment was made on
    review_id: int | None = None  # the review that an inline comment came with

    @property
    def key(self) -> str:
        """Its anchor on the thread's page. Events and lists agree on that, but on Gitea not on the kind."""
        return self.url.partition("#")[2] or f"{self.kind}-{self.id}"


@dataclass(frozen=True)
class Comment:
    """A comment that this run can edit."""

    id: int
    kind: CommentKind
    url: str


@dataclass(frozen=True, kw_only=True)
class ReviewThread:
    id: str  # the forge's own
    path: str
    line: int | None  # in the current diff; None when outdated or about the whole file
    start_line: int | None = None  # of a range, in the current diff
    original_line: int | None = None
    side: Side = "RIGHT"
    hunk: str = ""
    is_resolved: bool = False
    is_outdated: bool = False
    thumbs_down: tuple[str, ...] = ()  # the logins of those who gave its first post a thumbs-down
    is_dismissed: bool = False  # it is an unresolved finding, and one of them has write access
    posts: tuple[Post, ...] = ()  # oldest first; the first one opened the thread

    @property
    def state(self) -> str:
        if self.is_dismissed:
            return "dismissed"
        return "resolved" if self.is_resolved else "outdated" if self.is_outdated else "open"


@dataclass(frozen=True, kw_only=True)
class PullRequest:
    head_ref: str
    head_sha: str
    base_ref: str
    is_open: bool
    is_merged: bool = False
    is_fork: bool
    head_repository: str = ""  # empty when the fork is gone
    fork_pushed_at: datetime | None = None  # by the forge's clock, unlike a commit's date
    additions: int = 0
    deletions: int = 0
    file_count: int = 0
    commit_count: int = 0
    base_sha: str = ""  # only `Forge.pull_request` is sure to set this and the next
    is_draft: bool = False


@dataclass(frozen=True, kw_only=True)
class Description:
    """The title and opening text of an issue or pull request, as they are now."""

    number: int
    title: str
    body: str
    author: Account
    created_at: datetime
    edited_at: datetime | None = None  # of the title or the text
    labels: tuple[str, ...] = ()

    def was_edited_since(self, moment: datetime) -> bool:
        return self.edited_at is not None and self.edited_at >= moment


@dataclass(frozen=True)
class LinkedIssue:
    repository: str
    is_private: bool
    description: Description


@dataclass(frozen=True, kw_only=True)
class Thread:
    """The lists are oldest first."""

    number: int
    state: str  # open, closed or merged
    viewer: Account  # the identity that this run uses
    description: Description | None = None  # None where the forge would not show the thread
    pull: PullRequest | None = None
    closes: tuple[LinkedIssue, ...] = ()  # the first few of the issues that the pull request closes
    comments: tuple[Post, ...] = ()
    reviews: tuple[Post, ...] = ()
    review_threads: tuple[ReviewThread, ...] = ()
    unfetched: int = 0  # how many of the oldest comments, reviews and review threads the lists lack

    @property
    def posts(self) -> tuple[Post, ...]:
        return (*self.comments, *self.reviews, *(post for thread in self.review_threads for post in thread.posts))

    def as_seen_by(self, viewer: Account) -> "Thread":
        """For a thread that was read with another identity than the run's."""

        def marked(posts: tuple[Post, ...]) -> tuple[Post, ...]:
            return tuple(
                replace(post, is_own=post.author.login.casefold() == viewer.login.casefold()) for post in posts
            )

        threads = tuple(replace(thread, posts=marked(thread.posts)) for thread in self.review_threads)
        return replace(
            self, viewer=viewer, comments=marked(self.comments), reviews=marked(self.reviews), review_threads=threads
        )


@dataclass(frozen=True, kw_only=True)
class Subject:
    """The issue or pull request at the moment of the event."""

    number: int
    is_pull: bool
    title: str
    body: str
    author: Account
    labels: tuple[str, ...] = ()
    pull: PullRequest | None = None  # a comment's payload lacks it
    is_withheld: bool = False  # the title and body are left out, since they changed after that moment

    @property
    def noun(self) -> str:
        return "pull request" if self.is_pull else "issue"


@dataclass(frozen=True, kw_only=True)
class DiffPosition:
    """Where in the diff an inline comment sits."""

    path: str
    line: int | None
    hunk: str
    thread_start: int  # id of the thread's first comment, which replies must name


@dataclass(frozen=True, kw_only=True)
class UpstreamRun:
    """The run whose end caused a `workflow_run` event."""

    actor: Account
    head_sha: str
    head_repository: str


@dataclass(frozen=True, kw_only=True)
class Event:
    name: str
    action: str = ""
    actor: Account
    actor_is_member: bool = False  # a hint from the payload; never a reason to admit
    at: datetime | None = None
    default_branch: str = ""
    subject: Subject | None = None
    is_by_number: bool = False  # the subject is the one that `issue_number` names, and not the payload's
    post: Post | None = None
    position: DiffPosition | None = None
    added_labels: tuple[str, ...] = ()
    assignee: str = ""
    before_edit: Mapping[str, str] = field(default_factory=dict)  # the former `title` or `body`
    upstream: UpstreamRun | None = None

    @property
    def is_routine(self) -> bool:
        """Whether a push or the clock caused it, and not a person's request on this thread."""
        return self.action == "synchronize" or self.name in ("push", "schedule", "workflow_run")
