"""Reads runs, jobs and commit statuses."""

from collections.abc import Mapping
from typing import Any

from handbell.domain.checks import Check, Step

_CONCLUSIONS = {"pending": None, "success": "success", "skipped": "skipped", "warning": "neutral"}


def read_check(node: Mapping[str, Any]) -> Check:
    steps = node.get("steps") or ()
    return Check(
        id=node.get("id"),
        name=node.get("name") or "",
        status=node["status"],
        conclusion=node.get("conclusion"),
        url=node.get("html_url"),
        created_at=node.get("created_at"),
        description=(node.get("output") or {}).get("title") or "",
        steps=tuple(Step(name=s["name"], number=s["number"], conclusion=s.get("conclusion")) for s in steps),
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
