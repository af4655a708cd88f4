"""What a run needs of a forge. Every call may raise a `ForgeError`, and raises `Unsupported` for a missing feature."""

from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Protocol

from handbell.domain.checks import Check
from handbell.domain.job import Job
from handbell.domain.ledger import Finding, VerdictName
from handbell.domain.thread import Account, Comment, Post, PullRequest, ReviewThread, Thread
from handbell.domain.write import Write
from handbell.forge.errors import Unsupported
from handbell.policy.writes import Refusal

Service = Literal["site", "api", "graphql", "uploads", "content", "packages", "mcp"]


class Credential(Protocol):
    async def token(self) -> str: ...

    async def renew(self, rejected: str) -> bool:
        """Whether there now is another token than `rejected`."""


class Forge(Protocol):
    """One repository, with one credential. A forge leaves out the methods for the features that it lacks."""

    job: Job
    ci: "CI"
    classifier: "Classifier"
    # The URLs below which the credential is valid. Of two that match a request, the longer one decides.
    endpoints: Mapping[str, Service]

    def of_repository(self, repository: str) -> "Forge": ...

    def for_tools(self) -> "Forge":
        """The same forge, whose writes the gate counts and records as the agent's."""

    # The job

    async def complete_job(self) -> Job:
        """The job with the addresses that its runner does not know. Never raises."""
        return self.job

    async def translate_event(self, payload: object) -> object:
        """The payload of the job's event in the shape that GitHub gives it."""
        return payload

    async def run_created_at(self) -> datetime | None:
        """When the job's run began, by the forge's clock. None if the credential may not know."""

    # People

    async def viewer(self) -> Account:
        """The credential's own account."""

    async def find_account(self, login: str) -> Account | None: ...

    async def can_write(self, login: str) -> bool | None:
        """None if that cannot be established with this credential."""

    # Issues and pull requests

    async def is_pull(self, number: int) -> bool: ...

    async def thread(self, number: int, *, is_pull: bool) -> Thread: ...

    async def wait_for_posts(self, thread: Thread) -> None:
        """Returns when there may be a post that `thread` lacks. It slows down to stay within rate limits."""

    async def react(self, post: Post) -> None:
        """Adds a reaction, which shows the post's author that it was seen."""

    async def pull_request(self, number: int) -> PullRequest:
        """The pull request as it is now, and not as the event had it."""

    async def download_images(
        self, number: int, sources: Sequence[tuple[Post | None, str]], warn: Callable[[str], None]
    ) -> dict[str, Path]:
        """Maps URLs to files. A source is a post, or None for the opening text, and what the agent sees of it."""

    async def open_pull_request(self, *, head: str, base: str, title: str, body: str, draft: bool) -> str:
        """Opens the branch's pull request, once, and returns its URL, which is empty if the gate withheld it."""

    # Comments. One that the gate withheld has the id 0 and no URL.

    async def post_comment(self, number: int, body: str, *, reply_to: int | None = None) -> Comment:
        """Comments on an issue or pull request, or in the review thread whose first comment is `reply_to`."""

    async def edit_comment(self, comment: Comment, body: str, *, retry: bool = True) -> Comment:
        """Raises `NotFound` if someone has deleted it."""

    async def delete_comment(self, comment: Comment) -> None: ...

    async def fold_comment(self, post: Post) -> None:
        """Hides it as outdated."""
        raise Unsupported(self.job.platform.lacks["folding"])

    # Reviews

    async def post_review(
        self, thread: Thread, commit: str, verdict: VerdictName, body: str, findings: Sequence[Finding], *, shown: str
    ) -> str:
        """Posts one review and returns its URL. `shown` is how it reads in the summary if it is withheld."""

    async def post_finding(self, thread: Thread, commit: str, finding: Finding) -> Comment:
        """Posts a finding by itself."""

    async def resolve_thread(self, opened: ReviewThread) -> None:
        raise Unsupported(self.job.platform.lacks["resolving"])

    # Refs

    async def default_branch(self) -> str: ...

    async def branch_tip(self, branch: str) -> str | None: ...

    async def ref_tip(self, ref: str) -> str | None:
        """`ref` is a full name, such as `refs/tags/v1`."""

    async def is_ancestor(self, ancestor: str, commit: str) -> bool: ...

    async def was_merged(self, branch: str) -> bool:
        """Whether a pull request from the branch was merged, which after a squash git cannot tell."""

    # Commits that the forge makes, and so may sign

    async def has_commit(self, sha: str) -> bool:
        raise Unsupported(self.job.platform.lacks["api_commits"])

    async def upload_blob(self, content: bytes) -> None:
        raise Unsupported(self.job.platform.lacks["api_commits"])

    async def create_commit(
        self, parent: str, base_tree: str, entries: Sequence["TreeEntry"], message: str
    ) -> tuple[str, bool]:
        """Returns its id, and whether it is signed."""
        raise Unsupported(self.job.platform.lacks["api_commits"])

    async def move_branch(self, branch: str, tip: str | None, sha: str) -> None:
        """Moves it forward from `tip`, or makes it. Raises `Invalid` if it is somewhere else by now."""
        raise Unsupported(self.job.platform.lacks["api_commits"])

    # An app's tokens

    async def mint_token(self, permissions: Mapping[str, str]) -> "Grant":
        """A token for this repository. The credential must be the app's JWT."""
        raise Unsupported(self.job.platform.lacks["apps"])

    async def revoke_token(self) -> None:
        """Revokes the credential, which must be a minted token."""
        raise Unsupported(self.job.platform.lacks["apps"])

    # Requests that the relay passes on

    def read_graphql(self, request: Any, clean: Callable[[str], str]) -> "GraphQLOperation":
        """Raises `Refusal` for one that cannot be judged."""
        raise Refusal(self.job.platform.lacks["graphql"], 404)

    def classify_tool(self, tool: str, arguments: Any) -> Write | None:
        """A call to the forge's own MCP server. None for a read."""
        raise Unsupported(self.job.platform.lacks["mcp_server"])

    async def locate_node(self, node: str) -> tuple[str, str] | None:
        """The repository that a GraphQL id belongs to, and its ref, which is empty for the repository's own id."""
        raise Unsupported(self.job.platform.lacks["graphql"])


class CI(Protocol):
    """Each list has the newest `limit` items."""

    async def runs(self, commit: str, limit: int) -> list[Check]: ...

    async def checks(self, commit: str, limit: int) -> list[Check]:
        """The check runs of services other than the forge's own CI."""

    async def statuses(self, commit: str, limit: int) -> list[Check]:
        """The commit statuses of services other than the forge's own CI."""

    async def jobs(self, run: int, limit: int) -> list[Check]: ...

    def log(self, job: int) -> AsyncIterator[bytes]: ...


@dataclass(frozen=True)
class TreeEntry:
    path: str
    mode: str
    sha: str | None  # None deletes it


@dataclass(frozen=True)
class Grant:
    token: str = field(repr=False)
    lifetime: float = 3600  # seconds, of every installation token


class Classifier(Protocol):
    """Says what a request to the REST API would do. `path` is plain, from the API's root, with no leading slash."""

    def is_read(self, method: str, path: str) -> bool: ...

    def is_upload(self, method: str, path: str) -> bool:
        """Whether it attaches a file, and so has no JSON body."""

    def classify(self, method: str, path: str, query: str, body: Any) -> Write: ...


@dataclass(frozen=True)
class GraphQLOperation:
    request: dict[str, Any]  # the body to send to the forge
    writes: Mapping[str, Write]  # each mutation, by the key of its result in the answer
    withheld_data: Callable[[str], dict[str, Any]]  # the answer if the gate withholds it, given a URL to put there
