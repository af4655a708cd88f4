"""Runs the action's steps on this machine, against the local GitHub, with none of this machine's variables."""

import json
import subprocess
import sys
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import handbell
from handbell.boot.fingerprint import fingerprint
from handbell.domain.inputs import INPUTS_AFTER_A_KILL
from handbell.rehearsal.bare import LocalGit, system_variables
from handbell.rehearsal.checkout import Checkout
from handbell.rehearsal.events import Delivery
from handbell.rehearsal.github import LocalGitHub
from handbell.rehearsal.log import JobLog, Line
from handbell.rehearsal.step import StepProcess
from handbell.runner.inputs import PREFIX
from handbell.runner.retired import RETIRED

_PACKAGE = Path(handbell.__file__).parent
_PYTHON = (sys.executable, "-I", "-X", "utf8")
_USUAL_CHECKOUT = Checkout()


def _entry_point(module: str) -> list[str]:
    """Isolated mode sees no package that is merely on this process's path, so the path is handed over."""
    program = f"import sys; sys.path.insert(0, sys.argv.pop()); from handbell.{module} import main; sys.exit(main())"
    return [*_PYTHON, "-c", program, str(_PACKAGE.parent)]


@dataclass(frozen=True, kw_only=True)
class ActionResult:
    """What one use of the action left behind."""

    code: int
    outputs: dict[str, str]
    log: JobLog = field(repr=False)
    summary: str = field(repr=False)
    exported: dict[str, str] = field(repr=False)  # through GITHUB_ENV
    job: "LocalJob" = field(repr=False)

    @property
    def conclusion(self) -> str:
        return self.outputs.get("conclusion", "")

    @property
    def errors(self) -> list[str]:
        return self.log.said("error")

    @property
    def warnings(self) -> list[str]:
        return self.log.said("warning")

    @property
    def notices(self) -> list[str]:
        return self.log.said("notice")


class Running:
    """One use of the action, under way."""

    def __init__(self, job: "LocalJob", variables: dict[str, str]) -> None:
        self.log = JobLog(job.runner.watch)
        self._job = job
        self._steps: list[StepProcess] = []
        self._variables = variables | {"HANDBELL_FOLDER": str(job.temp / f"handbell-{uuid.uuid4().hex[:16]}")}
        if not job.runner.has_gate or self._passes_gate():
            self._start(_entry_point("start"))

    @property
    def process(self) -> subprocess.Popen[str]:
        return self._steps[-1].process

    def cancel(self) -> None:
        self._steps[-1].cancel()

    def kill(self) -> None:
        self.process.kill()

    def wait(self, timeout: float | None = 90) -> ActionResult:
        code = self._steps[-1].wait(timeout)
        outputs = self._assigned("GITHUB_OUTPUT")
        if (not self._job.runner.has_gate or "proceed" in outputs) and outputs.get("finished") != "true":
            self.recover(timeout)
        return ActionResult(
            code=code,
            outputs=self._assigned("GITHUB_OUTPUT"),
            log=self.log,
            summary="".join(step.text("GITHUB_STEP_SUMMARY") for step in self._steps),
            exported=self._assigned("GITHUB_ENV"),
            job=self._job,
        )

    def recover(self, timeout: float | None = 90) -> None:
        """The action's last step. A rehearsal has no install step, so the packages are taken as they are now."""
        kept = {PREFIX + name.upper() for name in INPUTS_AFTER_A_KILL}
        self._variables = {n: value for n, value in self._variables.items() if n in kept or not n.startswith(PREFIX)}
        venv = {"HANDBELL_VENV_PYTHON": sys.executable, "HANDBELL_VENV_FINGERPRINT": fingerprint(sys.prefix)}
        self._start(_entry_point("boot.recover"), **venv).wait(timeout)

    def _passes_gate(self) -> bool:
        always = any(self._variables.get(PREFIX + name.upper()) for name in ("prompt", "prompt_file", *RETIRED))
        self._start(_entry_point("boot.gate"), HANDBELL_ALWAYS=json.dumps(always)).wait(None)
        outputs = self._assigned("GITHUB_OUTPUT")
        self._variables["HANDBELL_FOLDER"] = outputs.get("folder", "")
        return "proceed" in outputs

    def _start(self, argv: list[str], **variables: str) -> StepProcess:
        self._steps.append(StepProcess(argv, self._job.workspace, self._variables | variables, self.log.feed))
        return self._steps[-1]

    def _assigned(self, file: str) -> dict[str, str]:
        return {name: value for step in self._steps for name, value in step.assignments(file).items()}


@dataclass(kw_only=True)
class LocalJob:
    """A job up to the point where it uses the action. Whatever earlier steps would have done, do it to this."""

    runner: "LocalRunner"
    workspace: Path
    temp: Path
    home: Path
    git: LocalGit
    token: str
    variables: dict[str, str]

    def start(self, **inputs: object) -> Running:
        """An input that is not text is given as JSON. `github_token` is the job's unless it is given, even as ""."""
        given = {"github_token": self.token, **self.runner.inputs, **inputs}
        texts = {name: value if isinstance(value, str) else json.dumps(value) for name, value in given.items()}
        self.runner.started.append(
            Running(self, self.variables | {PREFIX + name.upper(): text for name, text in texts.items()})
        )
        return self.runner.started[-1]

    def run(self, **inputs: object) -> ActionResult:
        return self.start(**inputs).wait()


@dataclass
class LocalRunner:
    folder: Path
    github: LocalGitHub
    inputs: dict[str, object] = field(default_factory=dict)  # of every use of the action
    variables: dict[str, str] = field(default_factory=dict)  # of every job
    watch: Callable[[Line], object] | None = None
    has_gate: bool = True  # the gate needs the action's lock files, which an installed package lacks
    started: list[Running] = field(default_factory=list)

    def run(self, event: Delivery, **inputs: object) -> ActionResult:
        """A new job with the usual checkout, and one use of the action."""
        return self.job(event).run(**inputs)

    def job(
        self,
        event: Delivery,
        checkout: Checkout | None = _USUAL_CHECKOUT,
        *,
        env: Mapping[str, str] | None = None,
        id_token: bool = True,
        **rights: Any,
    ) -> LocalJob:
        """`rights` are those of the job's token: `read_only` or `permissions`."""
        run_id = self.github.next_id()
        root = self.folder.resolve() / f"job-{run_id}"
        workspace, temp, home = root / "work" / self.github.name.partition("/")[2], root / "temp", root / "home"
        for folder in (workspace, temp, home):
            folder.mkdir(parents=True)
        token = self.github.issue_token(**rights)
        git = checkout.make(self.github, event.ref, workspace, temp, token) if checkout else LocalGit(workspace)
        (temp / "event.json").write_text(json.dumps(event.payload))
        variables = system_variables() | self._describe(event, id_token)
        variables |= {"HOME": str(home), "USERPROFILE": str(home), "GITHUB_WORKSPACE": str(workspace)}
        variables |= {"RUNNER_TEMP": str(temp), "GITHUB_EVENT_PATH": str(temp / "event.json")}
        variables |= {"GITHUB_RUN_ID": str(run_id), "HANDBELL_JOB_TOKEN": token, **self.variables, **(env or {})}
        return LocalJob(
            runner=self, workspace=workspace, temp=temp, home=home, git=git, token=token, variables=variables
        )

    def _describe(self, event: Delivery, id_token: bool) -> dict[str, str]:
        github = self.github
        oidc = {
            "ACTIONS_ID_TOKEN_REQUEST_URL": github.oidc_url,
            "ACTIONS_ID_TOKEN_REQUEST_TOKEN": github.oidc_request_token,
        }
        return (oidc if id_token else {}) | {
            "CI": "true",
            "LANG": "C.UTF-8",
            "GITHUB_ACTIONS": "true",
            "GITHUB_SERVER_URL": github.url,
            "GITHUB_API_URL": github.api_url,
            "GITHUB_GRAPHQL_URL": github.graphql_url,
            "GITHUB_REPOSITORY": github.name,
            "GITHUB_REPOSITORY_OWNER": github.owner,
            "GITHUB_EVENT_NAME": event.name,
            "GITHUB_ACTOR": event.actor,
            "GITHUB_REF": event.ref,
            "GITHUB_SHA": github.git.find(event.ref) or "",
            "GITHUB_JOB": "claude",
            "GITHUB_WORKFLOW_REF": f"{github.name}/.github/workflows/claude.yml@{event.ref}",
            "GITHUB_RUN_ATTEMPT": "1",
            "RUNNER_OS": {"win32": "Windows", "darwin": "macOS"}.get(sys.platform, "Linux"),
            "HANDBELL_ACTION": "main",
            "HANDBELL_MATRIX": "null",
        }
