"""Does on the local GitHub what the options describe, and returns the events that this could send."""

import asyncio
import os
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from typing import Any

from handbell.auth.tokens import GivenToken
from handbell.cli.diagnostics import refusal
from handbell.cli.trial.from_user import UserCheckout, network_variables
from handbell.cli.trial.options import Options
from handbell.domain import thread as real
from handbell.domain.job import Job
from handbell.domain.thread import Subject
from handbell.events.parse import parse_event, read_payload
from handbell.forge.connect import connect
from handbell.forge.errors import ForgeError, NotFound
from handbell.forge.platforms import GITHUB
from handbell.rehearsal import events, shapes
from handbell.rehearsal.checkout import authorization
from handbell.rehearsal.events import Delivery
from handbell.rehearsal.records import Anchor, Issue, Json, Post, Pull
from handbell.rehearsal.repository import MAINTAINER, Repository
from handbell.runner.http import open_http

_EVENT_BY_KEYS = {
    ("comment", "issue"): "issue_comment",
    ("comment", "pull_request"): "pull_request_review_comment",
    ("review",): "pull_request_review",
    ("pull_request",): "pull_request",
    ("issue",): "issues",
    ("workflow_run",): "workflow_run",
    ("inputs",): "workflow_dispatch",
}
_WITHOUT_THREAD = ("workflow_dispatch", "repository_dispatch", "schedule", "push")  # `issue_number` can give them one
_ADDRESS = re.compile(
    r"(?P<server>https://[\w.-]+(:\d+)?|http://127\.0\.0\.1:\d+)/(?P<repository>\w[\w.-]*/[\w.-]+)"
    r"/(issues|pull)/(?P<number>\d+)([/?][^#]*)?(#((issuecomment-|pullrequestreview-|discussion_r|r)(?P<post>\d+)|.*))?",
    re.IGNORECASE,
)


def make_events(options: Options, source: UserCheckout, repo: Repository) -> list[Delivery]:
    source.copy_work(repo, repo.default_branch)
    if options.payload:
        return [_replay(options.payload, options, source, repo)]
    subject = _subject(options, source, repo)
    acts_on_thread = options.comment or options.label or options.assign
    if subject is None or (options.event in _WITHOUT_THREAD and not acts_on_thread):
        names = [options.event] if options.event else ["workflow_dispatch", "schedule"]
        return [events.event(repo, name) for name in names]
    delivery = _act_on(subject, options, repo)
    possible = [delivery]
    if delivery.name == "pull_request":
        possible.append(replace(delivery, name="pull_request_target", ref=f"refs/heads/{repo.default_branch}"))
    if named := [delivery for delivery in possible if options.event in ("", delivery.name)]:
        return named
    raise refusal("other_event", made=delivery.name, named=options.event)


def _writer(options: Options) -> str:
    return "stranger" if options.stranger else MAINTAINER


def _subject(options: Options, source: UserCheckout, repo: Repository) -> Issue | Post | None:
    if options.url:
        return _mirror(ThreadUrl(options.url), repo)
    if options.pr:
        return _open_pull(options, source, repo, title=source.subject)
    if options.issue or options.comment or options.label or options.assign:
        title, _, body = options.issue.strip().partition("\n")
        return repo.open_issue(title.strip() or "Rehearsal", body.strip(), by=_writer(options))
    return None


def _act_on(subject: Issue | Post, options: Options, repo: Repository) -> Delivery:
    issue = subject.issue if isinstance(subject, Post) else subject
    if options.comment:
        return events.mention(repo, options.comment, issue, by=_writer(options))
    if options.label:
        return events.labeled(repo, issue, options.label)
    if options.assign:
        return events.assigned(repo, issue, options.assign.removeprefix("@"))
    if isinstance(subject, Post):
        return events.posted(repo, subject)
    issue.created_at = repo.now()  # as if opened just now, with all that has been said on it
    return events.happened(repo, issue)


def _open_pull(options: Options, source: UserCheckout, repo: Repository, **fields: Any) -> Pull:
    base = options.base or repo.default_branch
    head = source.branch if source.branch != base else "uncommitted-changes"
    source.copy_work(repo, head)
    source.copy_branch(repo, base)
    if not repo.git.diff(base, head, "--name-only"):
        raise refusal("no_changes", base=base)
    return repo.open_pull(head=head, base=base, **fields)


def _replay(file: Path, options: Options, source: UserCheckout, repo: Repository) -> Delivery:
    """The payload's issue and comment are put on the local GitHub. Its pull request gets the current branch."""
    payload = read_payload(file)
    if not isinstance(payload, dict):
        raise refusal("payload_is_no_object", file=file)
    name = options.event or next((name for keys, name in _EVENT_BY_KEYS.items() if payload.keys() >= set(keys)), "")
    if not name:
        raise refusal("payload_without_event", file=file)
    parse_event(name, payload, MAINTAINER)  # before any of it is relied on
    payload["sender"] = payload.get("sender") or shapes.user(repo.user(MAINTAINER))
    payload["repository"] = (payload.get("repository") or {}) | shapes.repository(repo)
    event = parse_event(name, payload, payload["sender"]["login"])
    writing = event.post or event.subject
    is_outsider = writing and writing.author.login == event.actor.login and not event.actor_is_member
    repo.add_user(event.actor.login, "read" if is_outsider else "write")
    if subject := event.subject:
        fields = _issue_fields(subject)
        issue = _open_pull(options, source, repo, **fields) if subject.is_pull else repo.open_issue(**fields)
        if payload.get("pull_request"):
            local = shapes.pull(repo, repo.pull(issue.number))
            payload["pull_request"] |= {side: local[side] for side in ("head", "base")}
        if event.post:
            place = event.position
            anchor = Anchor(path=place.path, line=place.line, hunk=place.hunk) if place else None
            _copy_post(repo, issue, event.post, anchor)
    return Delivery(name, payload, events.ref_of(repo, name, payload))


class ThreadUrl:
    def __init__(self, url: str) -> None:
        if not (found := _ADDRESS.fullmatch(url)):
            raise refusal("no_thread_address", url=url)
        self.server, self.repository, self.number = found["server"].lower(), found["repository"], int(found["number"])
        self.post = int(found["post"]) if found["post"] else None
        self.host = self.server.partition("://")[2]
        self.is_cloud = self.host == "github.com" or self.host.endswith(".ghe.com")

    def as_job(self) -> Job:
        """The client takes its addresses from a job, and needs nothing else of it."""
        api = f"https://api.{self.host}" if self.is_cloud else f"{self.server}/api/v3"
        return Job(
            platform=GITHUB, repository=self.repository, server_url=self.server, api_url=api,
            graphql_url=f"{api.removesuffix('/v3')}/graphql",
            event_name="", event_path=Path(), actor="", run_id="", identity="",
            workspace=Path(), temp=Path(), folder=Path(), token="", environment={},
        )  # fmt: skip


def _mirror(address: ThreadUrl, repo: Repository) -> Issue | Post:
    """Copies a real thread, and returns the copy of what the address points at. The token stays in this process."""
    token = _users_token(address)
    try:
        return asyncio.run(_copy_thread(address, repo, token))
    except ForgeError as error:
        raise refusal("unreadable_thread", address=address, error=error) from error


def _copy_post(repo: Repository, issue: Issue, post: real.Post, anchor: Anchor | None = None) -> None:
    """A comment on a line replies to the first that has the same anchor."""
    same = ("kind", "id", "body", "created_at", "edited_at", "is_hidden", "verdict", "commit", "review_id")
    first = next((other.id for other in repo.posts if anchor and other.anchor is anchor), None)
    fields = {name: getattr(post, name) for name in same}
    repo.posts.append(Post(issue=issue, author=repo.user(post.author.login), anchor=anchor, reply_to=first, **fields))


def _users_token(address: ThreadUrl) -> str:
    """Chosen as gh does, so that a token for github.com never goes to another host."""
    names = ("GH_TOKEN", "GITHUB_TOKEN") if address.is_cloud else ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
    token = os.environ.get(names[0]) or os.environ.get(names[1], "")
    if not token and shutil.which("gh"):
        argv = ["gh", "auth", "token", "--hostname", address.host]
        token = subprocess.run(argv, capture_output=True, text=True).stdout
    if not token.strip():
        raise refusal("no_token", host=address.host, variable=names[0])
    return token.strip()


async def _copy_thread(address: ThreadUrl, repo: Repository, token: str) -> Issue | Post:
    async with open_http() as http:
        forge = connect(http, address.as_job(), GivenToken(token))
        try:
            pull = await forge.pull_request(address.number)
        except NotFound:
            pull = None
        thread = await forge.thread(address.number, is_pull=pull is not None)
        assert thread.description
        fields = _issue_fields(thread.description)
        issue = _copy_pull(address, repo, pull, token, fields) if pull else repo.open_issue(**fields)
        if isinstance(issue, Pull) and thread.pull and thread.pull.fork_pushed_at:
            issue.pushed_at = thread.pull.fork_pushed_at
        _copy_posts(repo, issue, thread)
        found = next((post for post in repo.posts if post.id == address.post), None) if address.post else issue
        if not found:
            raise refusal("no_such_comment", post=address.post)
        # Whether they may start a run is part of what is rehearsed.
        if await forge.can_write(found.author.login):
            repo.add_user(found.author.login)
        return found


def _issue_fields(described: real.Description | Subject) -> Json:
    texts = {"title": described.title, "body": described.body}
    return {"number": described.number, **texts, "by": described.author.login, "labels": list(described.labels)}


def _copy_pull(address: ThreadUrl, repo: Repository, pull: real.PullRequest, token: str, fields: Json) -> Pull:
    fork = (pull.head_repository or f"{real.GHOST.login}/deleted") if pull.is_fork else ""
    place = f"refs/pull/{address.number}/head" if fork else f"refs/heads/{pull.head_ref}"
    wanted = (f"+{pull.head_sha}:{place}", f"+{pull.base_sha}:refs/heads/{pull.base_ref}")
    env = network_variables() | {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": f"http.{address.server}/.extraHeader"}
    remote = f"{address.server}/{address.repository}.git"
    repo.git("fetch", "--no-tags", remote, *wanted, env=env | {"GIT_CONFIG_VALUE_0": authorization(token)})
    branches = {"head": pull.head_ref, "head_sha": pull.head_sha, "base": pull.base_ref, "fork": fork}
    return repo.open_pull(**fields | branches, is_draft=pull.is_draft)


def _copy_posts(repo: Repository, issue: Issue, thread: real.Thread) -> None:
    for post in (*thread.comments, *thread.reviews):
        _copy_post(repo, issue, post)
    for place in thread.review_threads:
        anchor = Anchor(path=place.path, line=place.line or place.original_line, side=place.side, hunk=place.hunk)
        anchor.is_resolved, anchor.is_outdated = place.is_resolved, place.is_outdated
        for post in place.posts:
            _copy_post(repo, issue, post, anchor)
    repo.catch_up()  # what happens next must come after all of it
