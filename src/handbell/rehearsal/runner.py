"""Runs the action's steps on this machine, against the local GitHub, with none of this machine's variables."""

import json
import signal
import subprocess
import sys
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import handbell
from handbell.boot.fingerprint import fingerprint
from handbell.domain.inputs import INPUTS_AFTER_A_KILL
from handbell.rehearsal.bare import LocalGit, system_variables
from handbell.rehearsal.checkout import Checkout
from handbell.rehearsal.events import Delivery
from handbell.rehearsal.github import LocalGitHub
from handbell.rehearsal.repository import Repository
from handbell.rehearsal.step import LogReader, StepProcess
from handbell.runner.inputs import PREFIX

_PACKAGE = Path(handbell.__file__).parent
_PYTHON = (sys.executable, "-I", "-X", "utf8")


def _entry_point(module: str) -> list[str]:
    """Isolated mode sees no package that is merely on this process's path, so the path is handed over."""
    program = f"import sys; sys.path.insert(0, sys.argv.pop()); from handbell.{module} import main; sys.exit(main())"
    return [*_PYTHON, "-c", program, str(_PACKAGE.parent)]


@dataclass(kw_only=True)
class LocalJob:
    """A job up to the point where it uses the action."""

    workspace: Path
    temp: Path
    home: Path
    git: LocalGit
    token: str
    variables: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class ActionResult:
    code: int
    outputs: dict[str, str]
    summary: str = field(repr=False)

    @property
    def conclusion(self) -> str:
        return self.outputs.get("conclusion", "")


class Running:
    """One use of the action. It has no gate step, which needs lock files that an installed package lacks."""

    def __init__(self, job: LocalJob, inputs: Mapping[str, str], log: LogReader) -> None:
        self.job, self.log = job, log
        self._steps: list[StepProcess] = []
        self._variables = job.variables | {PREFIX + name.upper(): text for name, text in inputs.items()}
        self._variables["HANDBELL_FOLDER"] = str(job.temp / f"handbell-{uuid.uuid4().hex[:16]}")

    def start(self) -> Self:
        self._start_step("start")
        return self

    @property
    def process(self) -> subprocess.Popen[str]:
        return self._steps[-1].process

    def cancel(self) -> None:
        self.process.send_signal(signal.SIGINT)

    def kill(self) -> None:
        self.process.kill()

    def wait(self, timeout: float | None = None) -> ActionResult:
        code = self._steps[-1].wait(timeout)
        if self._assigned("GITHUB_OUTPUT").get("finished") != "true":
            self.recover(timeout)
        summary = "".join(step.text("GITHUB_STEP_SUMMARY") for step in self._steps)
        return ActionResult(code=code, outputs=self._assigned("GITHUB_OUTPUT"), summary=summary)

    def recover(self, timeout: float | None) -> None:
        """The action's last step. A rehearsal has no install step, so the packages are taken as they are now."""
        kept = {PREFIX + name.upper() for name in INPUTS_AFTER_A_KILL}
        self._variables = {n: value for n, value in self._variables.items() if n in kept or not n.startswith(PREFIX)}
        venv = {"HANDBELL_VENV_PYTHON": sys.executable, "HANDBELL_VENV_FINGERPRINT": fingerprint(sys.prefix)}
        self._start_step("boot.recover", **venv).wait(timeout)

    def _start_step(self, module: str, **variables: str) -> StepProcess:
        step = StepProcess(_entry_point(module), self.job.workspace, self._variables | variables, self.log.feed)
        self._steps.append(step)
        return step

    def _assigned(self, file: str) -> dict[str, str]:
        return {name: value for step in self._steps for name, value in step.assignments(file).items()}


def github_context(repo: Repository, event: Delivery) -> dict[str, str]:
    """What the event settles of the `github` context. A job has each as a variable too."""
    pull = event.payload.get("pull_request")
    return {
        "event_name": event.name,
        "actor": event.actor,
        "triggering_actor": event.actor,
        "ref": event.ref,
        "repository": repo.name,
        "repository_owner": repo.owner,
        **{f"{side}_ref": pull[side]["ref"] if pull else "" for side in ("head", "base")},
    }


@dataclass
class LocalRunner:
    folder: Path
    github: LocalGitHub

    def job(self, event: Delivery, checkout: Checkout | None, *, id_token: bool = True, **rights: Any) -> LocalJob:
        """`rights` are those of the job's token: `read_only` or `permissions`."""
        github, run_id = self.github, self.github.next_id()
        root = self.folder.resolve() / f"job-{run_id}"
        workspace, temp, home = root / "work" / self.github.name.partition("/")[2], root / "temp", root / "home"
        for folder in (workspace, temp, home):
            folder.mkdir(parents=True)
        token = self.github.issue_token(**rights)
        git = checkout.make(self.github, event.ref, workspace, temp, token) if checkout else LocalGit(workspace)
        (temp / "event.json").write_text(json.dumps(event.payload))
        variables = system_variables() | {
            "HOME": str(home),
            "USERPROFILE": str(home),
            "CI": "true",
            "LANG": "C.UTF-8",
            "GITHUB_ACTIONS": "true",
            "GITHUB_SERVER_URL": github.url,
            "GITHUB_API_URL": github.api_url,
            "GITHUB_GRAPHQL_URL": github.graphql_url,
            **{f"GITHUB_{name.upper()}": text for name, text in github_context(github, event).items()},
            "GITHUB_SHA": github.git.find(event.ref) or "",
            "GITHUB_JOB": "claude",
            "GITHUB_WORKFLOW_REF": f"{github.name}/.github/workflows/claude.yml@{event.ref}",
            "GITHUB_RUN_ID": str(run_id),
            "GITHUB_RUN_ATTEMPT": "1",
            "GITHUB_WORKSPACE": str(workspace),
            "GITHUB_EVENT_PATH": str(temp / "event.json"),
            "RUNNER_TEMP": str(temp),
            "RUNNER_OS": {"win32": "Windows", "darwin": "macOS"}.get(sys.platform, "Linux"),
            "HANDBELL_ACTION": "main",
            "HANDBELL_MATRIX": "null",
            "HANDBELL_JOB_TOKEN": token,
        }
        if id_token:
            variables["ACTIONS_ID_TOKEN_REQUEST_URL"] = github.oidc_url
            variables["ACTIONS_ID_TOKEN_REQUEST_TOKEN"] = github.oidc_request_token
        return LocalJob(workspace=workspace, temp=temp, home=home, git=git, token=token, variables=variables)
