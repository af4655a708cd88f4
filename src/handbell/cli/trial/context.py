"""What a workflow's expressions can see in a rehearsal."""

import json
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from handbell.cli.expressions import Context
from handbell.plan.settings import merge
from handbell.rehearsal.events import Delivery
from handbell.rehearsal.runner import LocalJob


def expression_context(event: Delivery, values: Mapping[str, Any], job: LocalJob | None) -> Context:
    """Before there is a `job`, as for an `if:`, only the event is known. The user's `values` win."""
    # The payload is known whole, so what it lacks is null and not unknown.
    payload = json.loads(json.dumps(event.payload), object_hook=lambda fields: defaultdict(lambda: None, fields))
    repository, pull = payload["repository"], payload["pull_request"]
    github = {
        "event": payload,
        "event_name": event.name,
        "actor": event.actor,
        "triggering_actor": event.actor,
        "ref": event.ref,
        "repository": repository["full_name"],
        "repository_owner": repository["owner"]["login"],
        "head_ref": pull["head"]["ref"] if pull else "",
        "base_ref": pull["base"]["ref"] if pull else "",
    }
    context = {"github": github, "inputs": event.payload.get("inputs") or {}}
    if job:
        context["github"] = _section(job, "GITHUB_") | github | {"token": job.token}
        context |= {"runner": _section(job, "RUNNER_"), "secrets": {"GITHUB_TOKEN": job.token}}
    return merge(context, values)


def _section(job: LocalJob, prefix: str) -> dict[str, str]:
    return {
        name.removeprefix(prefix).lower(): value for name, value in job.variables.items() if name.startswith(prefix)
    }
