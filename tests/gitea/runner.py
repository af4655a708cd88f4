"""Stands in for Gitea's runner: takes real tasks and job tokens from Gitea, and has act run their steps."""

import base64
import json
import os
import shutil
import subprocess
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import httpx2

from handbell.cli.trial.from_user import network_variables
from handbell.rehearsal.bare import LocalGit, system_variables
from handbell.rehearsal.checkout import authorization
from handbell.runner.job import read_job

ROOT = Path(__file__).resolve().parents[2]
ACTION = "local/handbell@v0"
WAIT_SECONDS = 60
_ACT_OPTIONS = (
    *("-P", "ubuntu-latest=-self-hosted", "--container-daemon-socket", "-", "--action-offline-mode"),
    *("--no-cache-server", "--cache-server-addr", "127.0.0.1", "--artifact-server-addr", "127.0.0.1"),
)
_CONTEXT = ("server_url", "api_url", "graphql_url", "repository", "repository_owner", "run_id", "run_number", "ref")


@dataclass(frozen=True)
class Result:
    outputs: dict[str, str]
    log: str

    @property
    def conclusion(self):
        return self.outputs["conclusion"]


class Runner:
    """Serves one repository. `home` is shared between runners, so that the action installs itself only once."""

    def __init__(self, gitea, repository, home: Path, variables):
        self.home, self.variables = home, variables
        service = f"{gitea.url}/api/actions/runner.v1.RunnerService/"
        self._http = httpx2.Client(base_url=service, trust_env=False, timeout=WAIT_SECONDS)
        token = gitea.admin("POST", f"repos/{repository}/actions/runners/registration-token")["token"]
        me = self.call("Register", name="stand-in", token=token, labels=["ubuntu-latest"])["runner"]
        self._http.headers.update({"x-runner-uuid": me["uuid"], "x-runner-token": me["token"]})
        if not (home / "action").exists():
            for part in ("src", "requirements"):
                shutil.copytree(ROOT / part, home / "action" / part, ignore=shutil.ignore_patterns("__pycache__"))
            shutil.copy(ROOT / "action.yml", home / "action")
            (home / "tmp").mkdir()

    def call(self, method, **message):
        return self._http.post(method, json=message).raise_for_status().json()

    def next_task(self) -> "Task":
        deadline = time.monotonic() + WAIT_SECONDS
        while time.monotonic() < deadline:
            if task := self.call("FetchTask", tasksVersion=0).get("task"):
                return Task(self, task)
            time.sleep(0.1)
        raise AssertionError("Gitea started no workflow.")


class Task:
    """One job. Its token works until it is finished."""

    def __init__(self, runner: Runner, task):
        self._runner, self._id, self._secrets = runner, task["id"], task["secrets"]
        self.context = task["context"] | {"server_url": task["context"]["server_url"].rstrip("/")}
        self.token = self.context["token"]
        self.folder = runner.home / f"task-{self._id}"
        self.folder.mkdir()
        (self.folder / "workflow.yml").write_bytes(base64.b64decode(task["workflowPayload"]))
        (self.folder / "event.json").write_text(json.dumps(self.context["event"]))
        self.variables = {f"GITHUB_{name.upper()}": str(self.context[name]) for name in _CONTEXT}
        self.variables |= {"GITEA_ACTIONS": "true", "ACTIONS_RUNTIME_TOKEN": self.context["gitea_runtime_token"]}

    @property
    def job(self):
        """For a test that runs a part of the action in its own process."""
        named = {f"GITHUB_{name.upper()}": self.context[name] for name in ("event_name", "actor", "job", "workflow")}
        folders = dict.fromkeys(("GITHUB_WORKSPACE", "RUNNER_TEMP", "HANDBELL_FOLDER"), str(self.folder))
        given = {"GITHUB_EVENT_PATH": str(self.folder / "event.json"), "HANDBELL_JOB_TOKEN": self.token}
        return read_job(self.variables | named | folders | given)

    def run(self) -> Result:
        context, home, outputs = self.context, self._runner.home, self.folder / "outputs.json"
        variables = self.variables | self._runner.variables | {"OUTPUTS_FILE": str(outputs), "SHA_REF": context["sha"]}
        command = ["act", context["event_name"], *_ACT_OPTIONS, "--actor", context["actor"]]
        command += ["--workflows", self.folder / "workflow.yml", "--eventpath", self.folder / "event.json"]
        command += ["--github-instance", httpx2.URL(context["server_url"]).netloc.decode()]
        command += ["--local-repository", f"{ACTION}={home / 'action'}"]
        command += [f"--secret={name}={value}" for name, value in self._secrets.items()]
        command += [f"--env={name}={value}" for name, value in variables.items()]
        # act hands its own environment to the steps, so it gets only what the install step needs.
        index = {name: value for name, value in os.environ.items() if name.startswith(("PIP_", "UV_"))}
        own = {"HOME": str(home), "TMPDIR": str(home / "tmp"), "ACT_DISABLE_VERSION_CHECK": "1"}
        env = system_variables() | network_variables() | index | own
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(command, cwd=self._check_out(), env=env, text=True, **streams)
        print(done.stdout)
        self.finish(done.stdout, succeeded=done.returncode == 0)
        return Result(json.loads(outputs.read_text()), done.stdout)

    def finish(self, log="", *, succeeded=True):
        now = datetime.now(UTC).isoformat()
        rows = [{"time": now, "content": line} for line in log.splitlines()]
        self._runner.call("UpdateLog", taskId=self._id, index=0, rows=rows, noMore=True)
        ending = {"result": "RESULT_SUCCESS" if succeeded else "RESULT_FAILURE", "stoppedAt": now}
        step = {"id": 0, "logIndex": 0, "logLength": len(rows), "startedAt": now, **ending}
        self._runner.call("UpdateTask", state={"id": self._id, "steps": [step], **ending})

    def _check_out(self) -> Path:
        """What actions/checkout would leave. act copies this folder in its place."""
        server, ref, sha = (self.context[name] for name in ("server_url", "ref", "sha"))
        git = LocalGit(self.folder / "checkout")
        git.path.mkdir()
        git("init", "--template=")
        git("remote", "add", "origin", f"{server}/{self.context['repository']}")
        git("config", f"http.{server}/.extraheader", authorization(self.token))
        branch = ref.removeprefix("refs/heads/") if ref.startswith("refs/heads/") else ""
        git("fetch", "--no-tags", "--depth=1", "origin", f"+{sha}:refs/remotes/origin/{branch or 'pull'}")
        git("checkout", *(("-B", branch) if branch else ("--detach",)), sha)
        return git.path
