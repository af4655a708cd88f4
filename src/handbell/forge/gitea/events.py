"""Gitea's payloads: put into GitHub's shape, and read for what they prove about write access."""

from collections.abc import Mapping
from typing import Any

from handbell.domain.errors import Problem
from handbell.forge.gitea.client import Gitea
from handbell.forge.gitea.threads import has_branch_here, is_submitted, translated
from handbell.forge.shapes import from_rest

_ACTIONS = {"synchronized": "synchronize", "label_updated": "labeled", "reviewed": "submitted"}
_PULL_EVENTS = ("pull_request", "pull_request_target")
_OF_THE_AUTHOR = {
    "issues": ("opened", "edited", "reopened", "label_updated", "assigned"),
    **dict.fromkeys(_PULL_EVENTS, ("opened", "reopened")),
    **dict.fromkeys(("pull_request_review", "pull_request_review_comment"), ("reviewed",)),
}


async def translate(gitea: Gitea, payload: Mapping[str, Any]) -> dict[str, Any]:
    event = {**payload, "action": _ACTIONS.get(payload.get("action", ""), payload.get("action"))}
    if sender := payload.get("sender"):
        event["sender"] = sender | {"type": "Bot" if from_rest(sender).is_bot else "User"}
    if pull := payload.get("pull_request"):
        event["pull_request"] = translated(pull)
    if gitea.job.event_name == "issue_comment":  # its pull request is as Gitea finds it later, not as it was seen
        event["pull_request"] = None
    else:  # a `gollum` event has the commit's message under this name
        event["comment"] = None
    event["added_labels"] = (payload.get("changes") or {}).get("added_labels") or []
    # The event does not say who was added, so it is known only if there is nobody else.
    if event["action"] == "assigned" and len(assignees := (pull or payload["issue"])["assignees"] or []) == 1:
        event["assignee"] = assignees[0]
    if payload.get("review"):
        # A commenting review comes as `pull_request_review_comment`. It also comes as `pull_request_review`, but not
        # with the usual `types: [submitted]`, so that is the one to ignore.
        is_repeat = payload["review"]["type"].endswith("_comment") and gitea.job.event_name == "pull_request_review"
        event["review"] = None if is_repeat else await _review(gitea, payload)
    return event


async def _review(gitea: Gitea, payload: Mapping[str, Any]) -> dict[str, Any]:
    """The event has only the review's text."""
    sender, text = payload["sender"], payload["review"]["content"]
    for review in reversed(await gitea.pages(f"pulls/{payload['pull_request']['number']}/reviews")):
        if is_submitted(review) and review["user"]["id"] == sender["id"] and review["body"].split() == text.split():
            return {**review, "body": text, "submitted_at": review["updated_at"]}
    raise Problem(f"The review by {sender['login']} that started this run is gone.", "Ask again in a comment.")


def proven_access(here: str, name: str, payload: Mapping[str, Any]) -> dict[str, bool]:
    """Whether each person may push to the repository `here`, by login in lower case, as far as the event says so.

    Gitea answers the question itself only to an administrator. A payload has `repository.permissions`, but does not say
    whose: on some events they are the sender's, on others those of the issue's author, and on the rest nobody's. So an
    event that is not listed here proves nothing.
    """
    action, repository = payload.get("action"), payload.get("repository") or {}
    if repository.get("full_name") != here:  # a `fork` event describes the fork, which its sender owns
        return {}
    sender, subject = payload.get("sender"), payload.get("pull_request") or payload.get("issue") or {}
    may_push = (repository.get("permissions") or {}).get("push")
    proven: list[tuple[Any, object]] = [(repository.get("owner"), True)]
    if name == "issue_comment":
        proven.append((sender, may_push))
    elif action in _OF_THE_AUTHOR.get(name, ()):
        proven.append((subject.get("user"), may_push))
    elif name in _PULL_EVENTS and action == "synchronized" and has_branch_here(subject):
        proven.append((sender, True))  # has just pushed to it
    elif name in _PULL_EVENTS and action == "closed" and subject.get("merged"):
        proven.append((sender, True))
    elif name == "workflow_run" and (run := payload["workflow_run"])["event"] == "push":
        proven.append((run["actor"], True))
    return {user["login"].lower(): answer for user, answer in proven if user and isinstance(answer, bool)}
