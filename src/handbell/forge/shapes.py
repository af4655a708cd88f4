"""Reads the REST objects that GitHub and Gitea have in common: accounts, pull requests, runs and statuses."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from handbell.domain.checks import Check, Step
from handbell.domain.thread import GHOST, Account, PullRequest

_CONCLUSIONS = {"pending": None, "success": "success", "skipped": "skipped", "warning": "neutral"}


def from_rest(user: Mapping[str, Any] | None) -> Account:
    """Gitea's users have no type. Its own accounts, such as the one that jobs act as, have negative ids."""
    if not user:
        return GHOST
    return Account(user["login"], user["id"], is_bot=user.get("type", "User") != "User" or user["id"] < 0)


def is_same(one: Account, other: Account) -> bool:
    """The `[bot]` suffix counts here, because anyone may register a bot's name without it."""
    return one.login.casefold() == other.login.casefold() or (one.id is not None and one.id == other.id)


def read_pull(pull: Mapping[str, Any]) -> PullRequest:
    head, base = pull["head"], pull["base"]
    source = head["repo"]["full_name"] if head["repo"] else ""
    return PullRequest(
        head_ref=head["ref"],
        head_sha=head["sha"],
        base_ref=base["ref"],
        is_open=pull["state"] == "open",
        is_merged=bool(pull["merged_at"]),
        is_fork=source != base["repo"]["full_name"],
        head_repository=source,
        base_sha=base["sha"],
        is_draft=bool(pull.get("draft")),
        additions=pull.get("additions") or 0,
        deletions=pull.get("deletions") or 0,
        file_count=pull.get("changed_files") or 0,
    )


def read_check(node: Mapping[str, Any]) -> Check:
    return Check(
        id=node.get("id"),
        name=node.get("name") or "",
        status=node["status"],
        conclusion=node.get("conclusion"),
        url=node.get("html_url"),
        created_at=node.get("created_at"),
        description=(node.get("output") or {}).get("title") or "",
        event=node.get("event") or "",
        steps=tuple(map(_read_step, node.get("steps") or ())),
    )


def _read_step(node: Mapping[str, Any]) -> Step:
    start, end = (
        f"{datetime.fromisoformat(time).astimezone(UTC):%Y-%m-%dT%H:%M:%S}" if time else ""
        for time in (node.get("started_at"), node.get("completed_at"))
    )
    return Step(
        name=node["name"], number=node["number"], conclusion=node.get("conclusion"), started_at=start, completed_at=end
    )


def read_status(node: Mapping[str, Any]) -> Check:
    conclusion = _CONCLUSIONS.get(node["state"], "failure")
    return Check(
        name=node["context"],
        status="completed" if conclusion else "pending",
        conclusion=conclusion,
        url=node["target_url"],
        description=node["description"] or "",
    )
