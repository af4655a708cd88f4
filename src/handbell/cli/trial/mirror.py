"""Copies a real issue or pull request to the local GitHub. It only reads, and the token stays in this process."""

import asyncio
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from handbell.auth.tokens import GivenToken
from handbell.cli.trial.user_variables import network_variables
from handbell.domain import thread as real
from handbell.domain.errors import Problem
from handbell.domain.job import Job
from handbell.forge.connect import connect
from handbell.forge.errors import ForgeError, NotFound
from handbell.forge.platforms import GITHUB
from handbell.rehearsal.checkout import authorization
from handbell.rehearsal.records import Anchor, Issue, Json, Post, Pull
from handbell.rehearsal.repository import Repository
from handbell.runner.http import open_http

_ADDRESS = re.compile(
    r"(?P<server>https://(?P<host>[\w.-]+(:\d+)?)|http://127\.0\.0\.1:\d+)/(?P<repository>\w[\w.-]*/[\w.-]+)"
    r"/(issues|pull)/(?P<number>\d+)([/?][^#]*)?(#((issuecomment-|pullrequestreview-|discussion_r|r)(?P<post>\d+)|.*))?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class ThreadUrl:
    server: str
    repository: str
    number: int
    post: int | None

    @classmethod
    def parse(cls, url: str) -> "ThreadUrl":
        if not (found := _ADDRESS.fullmatch(url)):
            remedy = "Give one such as https://github.com/OWNER/REPO/issues/7."
            raise Problem(f"{url} is not the address of an issue or pull request.", remedy)
        post = int(found["post"]) if found["post"] else None
        return cls(found["server"].lower(), found["repository"], int(found["number"]), post)

    @property
    def host(self) -> str:
        return self.server.partition("://")[2]

    @property
    def is_cloud(self) -> bool:
        return self.host == "github.com" or self.host.endswith(".ghe.com")

    def as_job(self) -> Job:
        """The client takes its addresses from a job, and needs nothing else of it."""
        api = f"https://api.{self.host}" if self.is_cloud else f"{self.server}/api/v3"
        return Job(
            platform=GITHUB, repository=self.repository, server_url=self.server, api_url=api,
            graphql_url=f"{api.removesuffix('/v3')}/graphql",
            event_name="", event_path=Path(), actor="", run_id="", identity="",
            workspace=Path(), temp=Path(), folder=Path(), token="", environment={},
        )  # fmt: skip


def mirror(address: ThreadUrl, repo: Repository) -> Issue | Post:
    """Returns the copy of what the address points at."""
    token = _users_token(address)
    try:
        return asyncio.run(_mirror(address, repo, token))
    except ForgeError as error:
        cause = f"{address.repository}#{address.number} cannot be read. {error.cause}"
        raise Problem(cause, "Check the address, and that the account in `gh auth status` can see it.") from error


def copy_post(repo: Repository, issue: Issue, post: real.Post, anchor: Anchor | None = None) -> Post:
    """A comment on a line replies to the first that has the same anchor."""
    same = ("kind", "id", "body", "created_at", "edited_at", "is_hidden", "verdict", "commit", "review_id")
    first = next((other.id for other in repo.posts if anchor and other.anchor is anchor), None)
    fields = {name: getattr(post, name) for name in same}
    repo.posts.append(Post(issue=issue, author=repo.user(post.author.login), anchor=anchor, reply_to=first, **fields))
    return repo.posts[-1]


def _users_token(address: ThreadUrl) -> str:
    """Chosen as gh does, so that a token for github.com never goes to another host."""
    names = ("GH_TOKEN", "GITHUB_TOKEN") if address.is_cloud else ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
    token = os.environ.get(names[0]) or os.environ.get(names[1], "")
    if not token and shutil.which("gh"):
        argv = ["gh", "auth", "token", "--hostname", address.host]
        token = subprocess.run(argv, capture_output=True, text=True).stdout
    if not token.strip():
        raise Problem(f"There is no token for {address.host}.", f"Run `gh auth login`, or set {names[0]}.")
    return token.strip()


async def _mirror(address: ThreadUrl, repo: Repository, token: str) -> Issue | Post:
    async with open_http() as http:
        forge = connect(http, address.as_job(), GivenToken(token))
        try:
            pull = await forge.pull_request(address.number)
        except NotFound:
            pull = None
        thread = await forge.thread(address.number, is_pull=pull is not None)
        assert thread.description
        fields = _issue_fields(thread.description)
        branches = _fetch_branches(address, repo, pull, token) if pull else None
        issue = repo.open_pull(**fields, **branches) if branches else repo.open_issue(**fields)
        if isinstance(issue, Pull) and thread.pull and thread.pull.fork_pushed_at:
            issue.pushed_at = thread.pull.fork_pushed_at
        _copy_posts(repo, issue, thread)
        found = next((post for post in repo.posts if post.id == address.post), None) if address.post else issue
        if not found:
            raise Problem(f"The thread has no comment {address.post}.", "Copy its link again, or drop the `#` part.")
        # Whether they may start a run is part of what is rehearsed.
        if await forge.can_write(found.author.login):
            repo.add_user(found.author.login)
        return found


def _issue_fields(described: real.Description) -> Json:
    texts = {"title": described.title, "body": described.body}
    return {"number": described.number, **texts, "by": described.author.login, "labels": list(described.labels)}


def _fetch_branches(address: ThreadUrl, repo: Repository, pull: real.PullRequest, token: str) -> Json:
    fork = (pull.head_repository or f"{real.GHOST.login}/deleted") if pull.is_fork else ""
    place = f"refs/pull/{address.number}/head" if fork else f"refs/heads/{pull.head_ref}"
    wanted = (f"+{pull.head_sha}:{place}", f"+{pull.base_sha}:refs/heads/{pull.base_ref}")
    header = {
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": f"http.{address.server}/.extraHeader",
        "GIT_CONFIG_VALUE_0": authorization(token),
    }
    remote = f"{address.server}/{address.repository}.git"
    repo.git("fetch", "--no-tags", remote, *wanted, env=network_variables() | header)
    return {
        "head": pull.head_ref,
        "head_sha": pull.head_sha,
        "base": pull.base_ref,
        "fork": fork,
        "is_draft": pull.is_draft,
    }


def _copy_posts(repo: Repository, issue: Issue, thread: real.Thread) -> None:
    for post in (*thread.comments, *thread.reviews):
        copy_post(repo, issue, post)
    for place in thread.review_threads:
        anchor = Anchor(path=place.path, line=place.line or place.original_line, side=place.side, hunk=place.hunk)
        anchor.is_resolved, anchor.is_outdated = place.is_resolved, place.is_outdated
        for post in place.posts:
            copy_post(repo, issue, post, anchor)
    repo.catch_up()  # what happens next must come after all of it
