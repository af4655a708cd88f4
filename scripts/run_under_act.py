"""Runs action.yml under act, a runner that is not ours, against the local GitHub and a scripted model.

The steps run on this machine, without Docker. Only the action's install step leaves loopback, for the package index.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))  # for the fakes

from fakes import FakeGitHub, FakeModel

from handbell.cli.trial.from_user import network_variables
from handbell.rehearsal import events
from handbell.rehearsal.bare import system_variables
from handbell.rehearsal.checkout import Checkout
from handbell.rehearsal.script import bash, call, say

ROOT = Path(__file__).resolve().parent.parent
WORKFLOW = """\
on: issue_comment
jobs:
  answer:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
      - id: handbell
        uses: local/handbell@v0
        with:
          anthropic_api_key: ${{ secrets.ANTHROPIC_API_KEY }}
          github_token: ${{ github.token }}
          claude_args: --max-turns 10
      - run: echo "$OUTPUTS" > "$OUTPUTS_FILE"
        env:
          OUTPUTS: ${{ toJSON(steps.handbell.outputs) }}
"""
OPTIONS = (
    *("-P", "ubuntu-latest=-self-hosted", "--container-daemon-socket", "-", "--action-offline-mode"),
    *("--no-cache-server", "--cache-server-addr", "127.0.0.1", "--artifact-server-addr", "127.0.0.1"),
)
ANSWER = "It subtracted. Now it adds."


class Act:
    def __init__(self, folder: Path, github: FakeGitHub, model: FakeModel) -> None:
        self._folder, self._github, self._model = folder, github, model
        self._token = github.issue_token()
        for part in ("src", "requirements"):
            shutil.copytree(ROOT / part, folder / "action" / part, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(ROOT / "action.yml", folder / "action")
        (folder / "home").mkdir()
        Checkout(credentials="v4").make(github, "refs/heads/main", folder / "work", folder, self._token)

    def comment(self, text: str) -> dict[str, str]:
        """Runs the workflow for a comment on a new issue, and returns the action's outputs."""
        folder, github = self._folder, self._github
        event = events.mention(github, text)
        (folder / "event.json").write_text(json.dumps(event.payload))
        variables = self._model.variables | {
            "GITHUB_SERVER_URL": github.url,
            "GITHUB_API_URL": github.api_url,
            "GITHUB_GRAPHQL_URL": github.graphql_url,
            "GITHUB_REPOSITORY": github.name,
            "OUTPUTS_FILE": str(folder / "outputs.json"),
        }
        command = ["act", event.name, *OPTIONS, "--eventpath", str(folder / "event.json"), "--actor", event.actor]
        command += ["--local-repository", f"local/handbell@v0={folder / 'action'}"]
        command += [f"--secret=GITHUB_TOKEN={self._token}", f"--secret=ANTHROPIC_API_KEY={self._model.key}"]
        command += [f"--env={name}={value}" for name, value in variables.items()]
        # act hands its own environment to the steps, so it gets only what the install step needs.
        index = {name: value for name, value in os.environ.items() if name.startswith(("PIP_", "UV_"))}
        own = {"HOME": str(folder / "home"), "ACT_DISABLE_VERSION_CHECK": "1"}
        env = system_variables() | network_variables() | index | own
        done = subprocess.run(command, cwd=folder / "work", env=env, stdin=subprocess.DEVNULL)
        confirm("act ends well", done.returncode == 0)
        return json.loads((folder / "outputs.json").read_text())


def confirm(claim: str, holds: bool) -> None:
    if not holds:
        sys.exit(f"FAILED: {claim}")
    print(f"ok: {claim}", flush=True)


def rehearse(folder: Path, github: FakeGitHub, model: FakeModel) -> None:
    github.commit({".github/workflows/claude.yml": WORKFLOW, "app.py": "def add(a, b):\n    return a - b\n"})
    act = Act(folder, github, model)

    outputs = act.comment("Thanks, all.")
    confirm("the gate skips a comment without a mention", outputs["conclusion"] == "skipped" and not github.requests)

    model.script(
        call("Read", file_path="app.py"),
        call("Edit", file_path="app.py", old_string="a - b", new_string="a + b"),
        bash('git add app.py && git commit -m "Add" && git push origin HEAD'),
        say(ANSWER),
    )
    outputs = act.comment("@claude fix `add`")
    confirm("a mention succeeds", outputs["conclusion"] == "success")
    confirm(
        "the fix is on the branch that the outputs name", "a + b" in github.git.read(outputs["branch_name"], "app.py")
    )
    confirm("the answer is in the comment", ANSWER in github.posts[-1].body)


if __name__ == "__main__":
    if not shutil.which("act"):
        sys.exit("act is not on PATH. Get it from https://nektosact.com, Homebrew or conda-forge.")
    with (
        tempfile.TemporaryDirectory(prefix="handbell-act-") as name,
        FakeGitHub(Path(name, "github")) as local,
        FakeModel() as scripted,
    ):
        rehearse(Path(name), local, scripted)
