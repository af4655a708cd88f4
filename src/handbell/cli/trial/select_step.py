"""Finds the step that an event would start, and works out what GitHub would hand it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from handbell.auth.clouds import CLOUDS, Cloud
from handbell.auth.model import CREDENTIAL_VARIABLES
from handbell.claude.settings import merge
from handbell.cli.diagnostics import refusal
from handbell.cli.expressions import Context, as_text, complete, may_hold, substitute, substitute_or_unset
from handbell.cli.trial.options import Options
from handbell.cli.workflows import CALLED, WORKFLOWS, Step, read_steps, workflow_files
from handbell.cli.yaml_nodes import Value
from handbell.domain.inputs import Inputs
from handbell.events.parse import issue_number
from handbell.rehearsal.checkout import Checkout
from handbell.rehearsal.events import Delivery
from handbell.rehearsal.repository import Repository
from handbell.rehearsal.runner import LocalJob, LocalRunner, github_context

# The user's own key and the local GitHub's tokens take the place of these.
_CREDENTIAL = re.compile(
    r"anthropic_(api_key|.+_id|oidc_audience)|claude_code_oauth_token|github_(token|app_.+)|ssh_.+"
)
_LIKE_OPENED = ("opened", "synchronize", "ready_for_review", "reopened")
_CHECKOUT_INPUTS = ("repository", "ref", "path", "fetch-depth", "sparse-checkout", "persist-credentials")


def find_steps(root: Path, options: Options) -> list[Step]:
    files = [options.workflow] if options.workflow else workflow_files(root / WORKFLOWS)
    steps = [step for file in files for step in read_steps(file, root)]
    if not steps:
        raise refusal("no_step", place=options.workflow or root / WORKFLOWS)
    named = [s for s in steps if options.job in ("", s.job) and options.step in ("", s.id, s.name, str(s.line))]
    if not named:
        raise refusal("no_step_of_that_name", steps=steps)
    return named


def select_step(
    steps: Sequence[Step], events: Sequence[Delivery], repo: Repository, options: Options
) -> "SelectedStep":
    nearest = []
    for step in steps:
        candidates = (SelectedStep(step, event, repo, options.values) for event in events)
        nearest.append(min(candidates, key=lambda one: (bool(one.why_not), one.event.name not in step.events)))
    starting = [selected for selected in nearest if not selected.why_not]
    if not starting:
        raise refusal("no_step_starts", event=events[0].name, nearest=nearest)
    if len(starting) > 1:
        raise refusal("several_steps_start", steps=[selected.step for selected in starting])
    return starting[0]


class SelectedStep:
    def __init__(self, step: Step, event: Delivery, repo: Repository, values: Mapping[str, Any]) -> None:
        self.step, self.repo, self.values = step, repo, values
        self.unknown: list[str] = []  # the expressions with a part that was taken as unset
        self.event = replace(event, payload=(payload := dict(event.payload)))
        if event.name == "workflow_dispatch":
            given = (step.defaults.get(event.name, {}), payload.get("inputs") or {}, values.get("inputs", {}))
            payload["inputs"] = {name: as_text(value) for inputs in given for name, value in inputs.items()}
        # A workflow that waits for a pull request to be updated or made ready is rehearsed on a new one too.
        if payload.get("pull_request") and payload.get("action") == "opened":
            payload["action"] = next((one for one in _LIKE_OPENED if one in step.events.get(event.name, ())), "opened")

    @property
    def why_not(self) -> str:
        """Why the event does not start the step, if it does not."""
        types = self.step.events.get(self.event.name)
        action = self.event.payload.get("action")
        listens = CALLED in self.step.events or (types is not None and (not types or action in (None, *types)))
        if not listens:
            events = (f"{name} ({', '.join(kinds)})" if kinds else name for name, kinds in self.step.events.items())
            return f"runs only on {', '.join(events)}"
        false = (condition for condition in self.step.conditions if not may_hold(condition, self._context()))
        return next((f"its `if` is false: {' '.join(condition.split())}" for condition in false), "")

    @property
    def cloud(self) -> Cloud | None:
        inputs = self._filled({name: value for name, value in self.step.inputs.items() if name.startswith("use_")})
        return next((cloud for cloud in CLOUDS if inputs.get(cloud.input, "").strip().lower() == "true"), None)

    def prepare(self, runner: LocalRunner, **forced: str) -> tuple[LocalJob, dict[str, str]]:
        """The job up to the step, and the step's inputs. The `forced` variables win over the workflow's."""
        step, event = self.step, self.event
        if not self.repo.git.find(event.ref):
            raise refusal("pull_request_conflicts", event=event.name)
        permissions = step.permissions and {scope.replace("-", "_"): level for scope, level in step.permissions.items()}
        job = runner.job(
            event, self._checkout(), id_token=step.permission("id-token") in (None, "write"), permissions=permissions
        )
        variables = {name: value for name, value in step.env.items() if name not in CREDENTIAL_VARIABLES}
        job.variables = self._filled(variables, job) | job.variables | forced | {"GITHUB_JOB": step.job}
        job.variables["HANDBELL_ACTION"] = "base" if step.is_base else "main"
        inputs = {name: value for name, value in step.inputs.items() if not _CREDENTIAL.fullmatch(name)}
        filled = self._filled(inputs, job) | {"github_token": self._github_token(job)}
        if "issue_number" in filled:
            filled["issue_number"] = self._thread(filled["issue_number"].strip())
        return job, filled

    def _thread(self, number: str) -> str:
        """Where `issue_number` comes out empty, it is that of the thread that the options made."""
        local = [str(one) for one in self.repo.issues]
        if number and issue_number(Inputs(issue_number=number)) not in self.repo.issues:
            raise refusal("no_such_thread", number=number, local=local)
        return number or "".join(local[:1])

    def _github_token(self, job: LocalJob) -> str:
        """The job's own if the step names that, none if it relies on the exchange, or else one that can do anything."""
        if not self.step.inputs.keys() & {"github_token", "github_app_id"}:
            return ""
        is_the_jobs = job.token in substitute(self.step.input("github_token"), self._context(job))
        return job.token if is_the_jobs else self.repo.issue_token("your-app[bot]")

    def _checkout(self) -> Checkout | None:
        for step in self.step.checkouts:
            given = self._filled({name: value for name, value in step.inputs.items() if name in _CHECKOUT_INPUTS})
            if step.may_run(self._context()) and given.get("repository") in (None, "", self.repo.name):
                return Checkout(
                    credentials="none" if given.get("persist-credentials") == "false" else "v6",
                    depth=int(depth) if (depth := given.get("fetch-depth", "")).isdecimal() else 1,
                    ref=given.get("ref", ""),
                    sparse=tuple(given.get("sparse-checkout", "").split()),
                    path=given.get("path", ""),
                )
        return None

    def _filled(self, values: Mapping[str, Value], job: LocalJob | None = None) -> dict[str, str]:
        context, filled = self._context(job), {}
        for name, value in values.items():
            filled[name], unknown = substitute_or_unset(value.text, context)
            self.unknown += unknown
        return filled

    def _context(self, job: LocalJob | None = None) -> Context:
        """Before there is a `job`, as for an `if:`, only the event is known. The user's `values` win."""
        github = {"event": self.event.payload, **github_context(self.repo, self.event)}
        context: dict[str, Any] = {"github": github, "inputs": self._inputs()}
        if job:
            context["github"] = _section(job, "GITHUB_") | github | {"token": job.token}
            context |= {"runner": _section(job, "RUNNER_"), "secrets": {"GITHUB_TOKEN": job.token}}
        context = merge(context, self.values)
        context["github"]["event"] = complete(context["github"]["event"])
        # The job gets its variables with the unknown taken as unset, and `env.NAME` must agree with them.
        variables = self.step.with_env(complete(context) if job else context)["env"]
        return {**context, "env": variables | context.get("env", {})}

    def _inputs(self) -> Mapping[str, Any] | None:
        """A payload has every input as text, whereas `inputs` has real booleans."""
        if self.event.name == "workflow_dispatch" and self.event.name in self.step.events:
            declared, given = self.step.defaults[self.event.name], self.event.payload["inputs"]
            return {name: text == "true" if type(declared.get(name)) is bool else text for name, text in given.items()}
        return self.step.defaults.get(CALLED)


def _section(job: LocalJob, prefix: str) -> dict[str, str]:
    return {name.removeprefix(prefix).lower(): text for name, text in job.variables.items() if name.startswith(prefix)}
