"""The local GitHub's state: accounts and tokens, a repository's issues and comments, and the ways to change them."""

import html
import itertools
import secrets
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from unidiff.patch import PatchSet

from handbell.domain.thread import PostKind
from handbell.rehearsal.bare import BareRepository
from handbell.rehearsal.records import Anchor, ApiError, Issue, Json, Post, Pull, Token, User

MAINTAINER = "maintainer"
ACTIONS_BOT = "github-actions[bot]"
BODY_LIMIT = 65_536
_VERDICTS = {"APPROVE": "APPROVED", "REQUEST_CHANGES": "CHANGES_REQUESTED", "COMMENT": "COMMENTED", "": "PENDING"}


class Repository:
    url: str  # set by the server
    git_class = BareRepository

    def __init__(self, folder: Path, name: str, default_branch: str) -> None:
        self.name = name
        self.owner = name.partition("/")[0]
        self.default_branch = default_branch
        self.is_private = True
        self.git = self.git_class(folder / f"{name}.git", default_branch)
        self.labels = ["bug", "documentation", "duplicate", "enhancement", "question"]
        self.issues: dict[int, Issue] = {}
        self.posts: list[Post] = []
        self.users: dict[str, User] = {}
        self.tokens: dict[str, Token] = {}
        self.lfs_objects: dict[str, bytes] = {}
        self.signature = secrets.token_hex(8)  # of links that need no token
        self.oidc_request_token = secrets.token_hex(16)
        self.identity_tokens: dict[str, str] = {}  # token → audience
        self._ids = itertools.count(9_000_001)
        self._clock = datetime.now(UTC).replace(microsecond=0) - timedelta(hours=1)
        self.add_user(MAINTAINER, "admin")

    def next_id(self) -> int:
        return next(self._ids)

    def now(self) -> datetime:
        """Advances at each reading, so that no two things happen in the same second."""
        self._clock += timedelta(seconds=1)
        return self._clock

    def catch_up(self) -> None:
        """The clock starts an hour ago, so that a prepared thread is older than the run. This sets it to now."""
        self._clock = max(self._clock, datetime.now(UTC).replace(microsecond=0))

    def add_user(self, login: str, role: str = "write") -> User:
        user = self.user(login)
        user.role = role
        return user

    def user(self, login: str) -> User:
        """The account of that name. One that was never added is made, and can only read."""
        return self.users.setdefault(login.casefold(), User(login, self.next_id(), "read"))

    def issue_token(
        self, login: str = ACTIONS_BOT, *, read_only: bool = False, permissions: Mapping[str, str] | None = None
    ) -> str:
        """A new token. As in a workflow, naming any permission (`pull_requests`) takes the others away."""
        user = self.user(login)
        value = ("ghs_" if user.is_bot else "ghp_") + secrets.token_hex(18)
        everything = {"*": "read" if read_only else "write"}
        self.tokens[value] = Token(value, user, everything if permissions is None else permissions)
        return value

    def authenticate(self, value: str) -> Token:
        token = self.tokens.get(value)
        if not token or not token.is_valid:
            raise ApiError(401, "Bad credentials" if value else "Requires authentication")
        return token

    def body_html(self, body: str) -> str:
        return f"<p>{html.escape(body)}</p>"

    @property
    def html_url(self) -> str:
        return f"{self.url}/{self.name}"

    @property
    def pulls(self) -> list[Pull]:
        return [issue for issue in self.issues.values() if isinstance(issue, Pull)]

    def issue(self, number: int | str) -> Issue:
        if int(number) not in self.issues:
            raise ApiError(404, "Not Found")
        return self.issues[int(number)]

    def pull(self, number: int | str) -> Pull:
        if not isinstance(pull := self.issue(number), Pull):
            raise ApiError(404, "Not Found")
        return pull

    def post(self, number: int | str, kind: PostKind | None = None) -> Post:
        for post in self.posts:
            if post.id == int(number) and kind in (None, post.kind):
                return post
        raise ApiError(404, "Not Found")

    def posts_on(self, issue: Issue, kind: PostKind = "comment") -> list[Post]:
        return [post for post in self.posts if post.issue is issue and post.kind == kind]

    def comments_of_review(self, review_id: int) -> list[Post]:
        return [post for post in self.posts if post.review_id == review_id]

    def open_issue(self, title: str = "A problem", body: str = "", *, by: str = MAINTAINER, **more: Any) -> Issue:
        """`more` is any other field of an `Issue`, such as `labels`."""
        issue = Issue(**self._new_issue_fields(title, body, by) | more)
        self.issues[issue.number] = issue
        return issue

    def open_pull(self, *, title: str, head: str, base: str, body: str = "", by: str = MAINTAINER, **more: Any) -> Pull:
        """`more` is any other field of a `Pull`. One from a `fork` needs its `head_sha`."""
        head_sha = more.pop("head_sha", None) or self.git("rev-parse", f"refs/heads/{head}")
        fields = self._new_issue_fields(title, body, by) | more
        pull = Pull(**fields, head=head, base=base, head_sha=head_sha, pushed_at=self.now())
        self.issues[pull.number] = pull
        self._move_pull(pull, head_sha, self.git("rev-parse", base))
        return pull

    def propose(self, head: str, base: str, given: Json, by: str) -> Pull:
        """Opens a pull request as both APIs do: if there is something to merge, and no open one for it."""
        head = head.removeprefix(f"{self.owner}:")
        if not {head, base} <= self.git.refs().keys():
            reason = "The head or the base is not a branch"
        elif any((pull.head, pull.base, pull.state, pull.fork) == (head, base, "open", "") for pull in self.pulls):
            reason = f"A pull request already exists for {self.owner}:{head}."
        elif not self.git("rev-list", "-1", f"{base}..{head}", "--"):
            reason = f"No commits between {base} and {head}"
        else:
            title, body, is_draft = given["title"], given.get("body") or "", bool(given.get("draft"))
            return self.open_pull(title=title, body=body, head=head, base=base, by=by, is_draft=is_draft)
        raise ApiError(422, "Validation Failed", {"resource": "PullRequest", "code": "custom", "message": reason})

    def follow_branches(self) -> None:
        """Brings the open pull requests up to date with their branches."""
        pulls = [pull for pull in self.pulls if pull.state == "open"]
        heads = self.git.refs() if pulls else {}
        for pull in pulls:
            head = pull.head_sha if pull.fork else heads.get(pull.head, pull.head_sha)
            self._move_pull(pull, head, heads.get(pull.base, pull.base_sha))

    def comment(self, issue: Issue, body: str, *, by: str = MAINTAINER) -> Post:
        return self._add("comment", issue, _checked(body), by)

    def review(
        self, pull: Pull, body: str = "", event: str = "COMMENT", *, by: str = MAINTAINER, commit: str = "",
        comments: Sequence[tuple[Anchor, str]] = (),
    ) -> Post:  # fmt: skip
        """One misplaced comment rejects the whole review."""
        if event in ("APPROVE", "REQUEST_CHANGES") and self.user(by) is pull.author:
            verb = "approve" if event == "APPROVE" else "request changes on"
            raise _unprocessable(f"Review Can not {verb} your own pull request")
        commit = commit or pull.head_sha
        if event not in _VERDICTS or not self.git.find(f"{commit}^{{commit}}"):
            raise _unprocessable("The event or the commit is not valid")
        _checked(body, may_be_blank=bool(comments) or event in ("APPROVE", ""))
        diff = self.git.diff(pull.base_sha, commit) if comments else ""
        for anchor, text in comments:
            _checked(text)
            anchor.hunk = _find_hunk(diff, anchor)
        review = self._add("review", pull, body, by, verdict=_VERDICTS[event], commit=commit)
        for anchor, text in comments:
            self._add("inline", pull, text, by, anchor=anchor, commit=commit, review_id=review.id)
        return review

    def inline(
        self, pull: Pull, body: str, path: str, line: int | None, *, by: str = MAINTAINER, commit: str = "", **more: Any
    ) -> Post:
        """Starts a review thread. `more` is any other field of an `Anchor`, such as `side`."""
        self.review(pull, by=by, commit=commit, comments=[(Anchor(path=path, line=line, **more), body)])
        return self.posts[-1]

    def reply(self, first: Post, body: str, *, by: str = MAINTAINER) -> Post:
        if first.reply_to:
            raise ApiError(422, "Validation Failed", "A reply must name the first comment of its thread")
        _checked(body)
        review = self._add("review", first.issue, "", by, verdict="COMMENTED", commit=first.commit)
        place = {"anchor": first.anchor, "commit": first.commit, "reply_to": first.id, "review_id": review.id}
        return self._add("inline", first.issue, body, by, **place)

    def edit(self, target: Issue | Post, body: str) -> None:
        _checked(body, may_be_blank=isinstance(target, Issue))
        if isinstance(target, Post):
            target.earlier_bodies.append(target.body)
        target.body, target.edited_at = body, self.now()

    def _new_issue_fields(self, title: str, body: str, by: str) -> dict[str, Any]:
        words = {"title": title, "body": _checked(body, may_be_blank=True), "author": self.user(by)}
        return words | {"number": max(self.issues, default=0) + 1, "id": self.next_id(), "created_at": self.now()}

    def _add(self, kind: PostKind, issue: Issue, body: str, by: str, **more: Any) -> Post:
        written: Json = {"id": self.next_id(), "author": self.user(by), "created_at": self.now()}
        self.posts.append(Post(kind=kind, issue=issue, body=body, **written, **more))
        return self.posts[-1]

    def _move_pull(self, pull: Pull, head: str, base: str) -> None:
        if (head, base) == (pull.head_sha, pull.base_sha):
            return
        if head != pull.head_sha:
            pull.pushed_at = self.now()
        pull.head_sha, pull.base_sha, pull.merge_sha = head, base, self.git.merge(base, head)
        merge = f"update refs/pull/{pull.number}/merge {pull.merge_sha or '0' * len(head)}"
        self.git("update-ref", "--stdin", stdin=f"update refs/pull/{pull.number}/head {head}\n{merge}\n".encode())


def _checked(body: str, *, may_be_blank: bool = False) -> str:
    if len(body) > BODY_LIMIT:
        reason = f"Body is too long (maximum is {BODY_LIMIT} characters)"
    elif not body.strip() and not may_be_blank:
        reason = "Body cannot be blank"
    else:
        return body
    raise ApiError(422, "Validation Failed", {"code": "unprocessable", "field": "data", "message": reason})


def _find_hunk(diff: str, anchor: Anchor) -> str:
    """The hunk up to the anchor's line. As on GitHub, a range must lie, in order, within one hunk."""
    file = next((file for file in PatchSet(diff) if file.path == anchor.path), None)
    if file is None:
        raise _unprocessable("Path could not be resolved")
    if anchor.line is None:
        return ""
    if anchor.start_line is not None and anchor.start_line >= anchor.line:
        raise _unprocessable("Start line must precede the end line")
    for hunk in file:
        numbers = [line.source_line_no if anchor.side == "LEFT" else line.target_line_no for line in hunk]
        if anchor.line in numbers:
            if anchor.start_line is not None and anchor.start_line not in numbers:
                raise _unprocessable("Start line must be part of the same hunk as the line")
            return "\n".join(str(hunk).split("\n")[: numbers.index(anchor.line) + 2])
    raise _unprocessable("Line could not be resolved")


def _unprocessable(reason: str) -> ApiError:
    return ApiError(422, "Unprocessable Entity", reason)
