"""What a workflow's expressions can see in a rehearsal."""

from collections.abc import Mapping
from typing import Any

from handbell.claude.settings import merge
from handbell.cli.expressions import Context, whole
from handbell.cli.workflows import Step
from handbell.rehearsal.events import Delivery
from handbell.rehearsal.runner import LocalJob


def expression_context(step: Step, event: Delivery, values: Mapping[str, Any], job: LocalJob | None) -> Context:
    """Before there is a `job`, as for an `if:`, only the event is known. The user's `values` win."""
    payload = whole(event.payload)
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
    context = {"github": github, "inputs": _inputs(step, event)}
    if job:
        context["github"] = _section(job, "GITHUB_") | github | {"token": job.token}
        context |= {"runner": _section(job, "RUNNER_"), "secrets": {"GITHUB_TOKEN": job.token}}
    merged = merge(context, values)
    merged["github"]["event"] = whole(merged["github"]["event"])
    return merged


def _inputs(step: Step, event: Delivery) -> Mapping[str, Any] | None:
    """A payload has every input as text, whereas `inputs` has real booleans."""
    if event.name == "workflow_dispatch" and event.name in step.events:
        declared, given = step.defaults[event.name], event.payload["inputs"]
        return {name: text == "true" if type(declared.get(name)) is bool else text for name, text in given.items()}
    return step.defaults.get("workflow_call")


def _section(job: LocalJob, prefix: str) -> dict[str, str]:
    return {
        name.removeprefix(prefix).lower(): value for name, value in job.variables.items() if name.startswith(prefix)
    }
