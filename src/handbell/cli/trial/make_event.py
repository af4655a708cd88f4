"""Does on the local GitHub what the options describe, and returns the events that this could send."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from handbell.cli.trial.mirror import ThreadUrl, copy_post, mirror
from handbell.cli.trial.options import EventOptions
from handbell.cli.trial.user_checkout import UserCheckout
from handbell.domain.errors import Problem
from handbell.events.parse import parse_event, read_payload
from handbell.rehearsal import events
from handbell.rehearsal.events import Delivery
from handbell.rehearsal.records import Anchor, Issue, Json, Post, Pull
from handbell.rehearsal.repository import Repository
from handbell.rehearsal.rest import shapes
from handbell.rehearsal.site import MAINTAINER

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


def make_events(described: EventOptions, source: UserCheckout, repo: Repository) -> list[Delivery]:
    source.copy_work(repo, repo.default_branch)
    if described.payload:
        return [_replay(described.payload, described, source, repo)]
    subject = _subject(described, source, repo)
    acts_on_thread = described.comment or described.label or described.assign
    if subject is None or (described.event in _WITHOUT_THREAD and not acts_on_thread):
        names = [described.event] if described.event else ["workflow_dispatch", "schedule"]
        return [events.event(repo, name) for name in names]
    delivery = _act_on(subject, described, repo)
    possible = [delivery]
    if delivery.name == "pull_request":
        possible.append(replace(delivery, name="pull_request_target", ref=f"refs/heads/{repo.default_branch}"))
    if named := [delivery for delivery in possible if described.event in ("", delivery.name)]:
        return named
    cause = f"These options make the event `{delivery.name}`, not `{described.event}`."
    raise Problem(cause, "Leave out `--event`, or describe the event with `--payload`.")


def _subject(described: EventOptions, source: UserCheckout, repo: Repository) -> Issue | Post | None:
    if described.url:
        return mirror(ThreadUrl.parse(described.url), repo)
    if described.pr:
        return _open_pull(described, source, repo, title=source.subject)
    if described.issue or described.comment or described.label or described.assign:
        title, _, body = described.issue.strip().partition("\n")
        return repo.open_issue(title.strip() or "Rehearsal", body.strip())
    return None


def _act_on(subject: Issue | Post, described: EventOptions, repo: Repository) -> Delivery:
    issue = subject.issue if isinstance(subject, Post) else subject
    if described.comment:
        return events.mention(repo, described.comment, issue)
    if described.label:
        return events.labeled(repo, issue, described.label)
    if described.assign:
        return events.assigned(repo, issue, described.assign.removeprefix("@"))
    if isinstance(subject, Post):
        return events.posted(repo, subject)
    issue.created_at = repo.now()  # as if opened just now, with all that has been said on it
    return events.happened(repo, issue)


def _open_pull(described: EventOptions, source: UserCheckout, repo: Repository, **fields: Any) -> Pull:
    base = described.base or repo.default_branch
    head = source.branch if source.branch != base else "uncommitted-changes"
    source.copy_work(repo, head)
    source.copy_branch(repo, base)
    if not repo.git.diff(base, head, "--name-only"):
        cause = f"The checkout has no changes against `{base}`, so there is no pull request to make."
        raise Problem(cause, "Switch to the branch that has them, or name another `--base`.")
    return repo.open_pull(head=head, base=base, **fields)


def _replay(file: Path, described: EventOptions, source: UserCheckout, repo: Repository) -> Delivery:
    """The payload's issue and comment are put on the local GitHub. Its pull request gets the current branch."""
    payload = read_payload(file)
    if not isinstance(payload, dict):
        raise Problem(f"{file} does not hold a JSON object.", "Give the payload of a webhook event.")
    name = described.event or next((name for keys, name in _EVENT_BY_KEYS.items() if payload.keys() >= set(keys)), "")
    if not name:
        raise Problem(f"{file} does not show which event it belongs to.", "Name the event with `--event`.")
    parse_event(name, payload, MAINTAINER)  # before any of it is relied on
    payload["sender"] = payload.get("sender") or shapes.user(repo.user(MAINTAINER))
    payload["repository"] = (payload.get("repository") or {}) | shapes.repository(repo)
    event = parse_event(name, payload, payload["sender"]["login"])
    writing = event.post or event.subject
    is_outsider = writing and writing.author.login == event.actor.login and not event.actor_is_member
    repo.add_user(event.actor.login, "read" if is_outsider else "write")
    if subject := event.subject:
        fields: Json = {"number": subject.number, "title": subject.title, "body": subject.body}
        fields |= {"by": subject.author.login, "labels": list(subject.labels)}
        issue = _open_pull(described, source, repo, **fields) if subject.is_pull else repo.open_issue(**fields)
        if payload.get("pull_request"):
            local = shapes.pull(repo, repo.pull(issue.number))
            payload["pull_request"] |= {side: local[side] for side in ("head", "base")}
        if event.post:
            place = event.position
            anchor = Anchor(path=place.path, line=place.line, hunk=place.hunk) if place else None
            copy_post(repo, issue, event.post, anchor)
    return Delivery(name, payload, events.ref_of(repo, name, payload))
