"""What an event proves about write access. Gitea answers the question itself only to an administrator.

A payload has `repository.permissions`, but does not say whose: on some events they are the sender's, on others those of
the issue's author, and on the rest nobody's. So an event that is not listed here proves nothing.
"""

from collections.abc import Mapping
from typing import Any

from handbell.forge.gitea.pulls import has_branch_here

_PULL_EVENTS = ("pull_request", "pull_request_target")
_OF_THE_AUTHOR = {
    "issues": ("opened", "edited", "reopened", "label_updated", "assigned"),
    **dict.fromkeys(_PULL_EVENTS, ("opened", "reopened")),
    **dict.fromkeys(("pull_request_review", "pull_request_review_comment"), ("reviewed",)),
}


def proven_access(here: str, name: str, payload: Mapping[str, Any]) -> dict[str, bool]:
    """Whether each person may push to the repository `here`, by login in lower case, as far as the event says so."""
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
