"""Puts Gitea's payloads into GitHub's shape."""

from collections.abc import Mapping
from typing import Any

from handbell.domain.errors import Problem
from handbell.forge.accounts import from_rest
from handbell.forge.gitea.client import Gitea
from handbell.forge.gitea.pulls import translated
from handbell.forge.gitea.threads import is_submitted

_ACTIONS = {"synchronized": "synchronize", "label_updated": "labeled", "reviewed": "submitted"}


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
