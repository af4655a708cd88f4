"""The runner's folder is a small file system here, in a mount namespace of this test's own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from agent_steps import COMMIT, EDIT, answers, branches_with_fix
from fakes import Fail, FakeRunner, Hang

from handbell.rehearsal import events
from handbell.rehearsal.script import bash, call, say

UNSHARE = ["unshare", "--map-root-user", "--mount"]


@pytest.mark.skipif(
    not shutil.which("unshare") or subprocess.run([*UNSHARE, "true"], check=False).returncode != 0,
    reason="needs user namespaces",
)
@pytest.mark.parametrize(
    "ending", ["finished", *(pytest.param(name, marks=pytest.mark.sweep) for name in ("killed", "cancelled", "failed"))]
)
def test_on_a_full_disk_the_work_is_still_saved(request, tmp_path, ending):
    if not (disk := os.environ.get("SMALL_DISK")):
        mount = 'mount -t tmpfs -o size=48m tmpfs "$SMALL_DISK" && exec "$@"'
        again = [
            sys.executable,
            "-m",
            "pytest",
            "-q",
            "--sweep",
            "-p",
            "no:cacheprovider",
            f"--basetemp={tmp_path}/inner",
            f"{__file__}::{request.node.name}",
        ]
        (tmp_path / "disk").mkdir()
        env = os.environ | {"SMALL_DISK": str(tmp_path / "disk")}
        subprocess.run([*UNSHARE, "sh", "-c", mount, "sh", *again], env=env, check=True)
        return

    github, model = request.getfixturevalue("github"), request.getfixturevalue("model")
    runner = FakeRunner(Path(disk), github, {"anthropic_api_key": model.key}, model.variables, watch=print)
    notes = call("Write", file_path="notes.md", content="Uncommitted")
    last = {
        "finished": say("The disk filled up."),
        "killed": lambda asked: running.kill() or Hang(),
        "cancelled": lambda asked: running.cancel() or Hang(),
        "failed": Fail(400, "Credit balance is too low", "invalid_request_error"),
    }[ending]
    model.script(*EDIT, COMMIT, notes, bash("dd if=/dev/urandom of=big bs=1M"), last)
    running = runner.job(events.mention(github, "@claude fix it")).start(claude_args="--allowedTools Bash")
    result = running.wait()

    [branch], [answer] = branches_with_fix(github), answers(github)
    assert github.git.read(branch, "notes.md") == "Uncommitted"
    assert branch in answer and "`big`" in answer and "bug" not in answer
    assert ending != "finished" or "The disk filled up." in Path(result.outputs["execution_file"]).read_text()
