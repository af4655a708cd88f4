"""A run that starts while the SDK is still being installed."""

import os
import re
import subprocess
import sys
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

from handbell.boot.background import BackgroundProcess
from handbell.boot.gate import REQUIREMENTS
from handbell.boot.pending_sdk import VARIABLE
from handbell.rehearsal import events

SOURCE = Path(REQUIREMENTS).with_name("src")
AFTER_THE_WAIT = ("handbell.agent",)  # but for the part that other modules import
NOT_IN_THE_ACTION = ("handbell.cli", "handbell.rehearsal")
posix = pytest.mark.skipif(sys.platform == "win32", reason="there the install step waits for the SDK")


def test_all_before_the_agent_imports_only_what_the_install_step_leaves():
    locks = "".join(Path(REQUIREMENTS, name).read_text() for name in ("action.txt", "uv.txt"))
    locked = {"handbell", *re.findall(r"^([\w-]+)==", locks, re.MULTILINE)}
    absent = [
        module
        for module, distributions in packages_distributions().items()
        if not locked & {re.sub(r"[_.]", "-", name).lower() for name in distributions}
    ]
    modules = [".".join(path.relative_to(SOURCE).with_suffix("").parts) for path in SOURCE.glob("handbell/**/[!_]*.py")]
    early = [module for module in modules if not module.startswith(AFTER_THE_WAIT + NOT_IN_THE_ACTION)]
    assert "claude_agent_sdk" in absent and "handbell.main" in early
    program = f"import sys; sys.modules.update(dict.fromkeys({absent})); import {', '.join(early)}"
    subprocess.run([sys.executable, "-c", program], cwd=SOURCE, check=True)


@pytest.fixture
def install(tmp_path_factory):
    install = BackgroundProcess(tmp_path_factory.mktemp("install"))
    yield install
    install.close()


@posix
def test_a_failed_install_reaches_the_askers_comment(github, runner, model, install):
    install.start(["sh", "-c", "echo private.test is down.; echo Remedy: Check the index.; exit 1"], os.environ)
    issue = github.open_issue("Crash", "It crashes.")
    result = runner.job(events.mention(github, "@claude why?", issue), env={VARIABLE: str(install.folder)}).run()
    [comment] = [post.body for post in github.posts_on(issue) if "@claude" not in post.body]
    assert "could not install Claude Code" in comment and "Check the index." in comment
    assert "private.test" in str(result.log) and "private.test" not in comment
    assert result.conclusion == "failure" and not model.requests and not install.folder.exists()


@posix
def test_a_cancel_does_not_wait_for_the_install_and_ends_it(github, runner, install, tmp_path):
    os.mkfifo(tmp_path / "alive")
    install.start(["sh", "-c", f"sleep 600 > {tmp_path}/alive"], os.environ)
    job = runner.job(events.mention(github, "@claude why?"), env={VARIABLE: str(install.folder)})
    github.fail("POST .*/comments", None, then=lambda: runner.started[-1].cancel())
    with (tmp_path / "alive").open() as pipe:
        assert "cancelled" in job.run().summary.lower()
        assert pipe.read() == ""  # its writer has ended
    assert not install.folder.exists()
