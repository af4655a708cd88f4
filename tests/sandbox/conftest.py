"""A runner's folders, git and a child Python: what changes a whole process must not happen in pytest's."""

import base64
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import handbell
from handbell.runner.job import read_job

PRELUDE = """
import asyncio, os, sys
from pathlib import Path
from handbell.runner.job import read_job
from handbell.sandbox.confinement import confine, private_home, shield_self
from handbell.runner.processes import Processes

job = read_job(os.environ)
processes = Processes({"PATH": os.environ["PATH"]})

async def sh(script):
    done = await processes.run(["sh", "-c", script], cwd=job.workspace, timeout=20)
    return done.stdout.decode().strip() if done.code == 0 else None

async def main():
    global processes
"""


@pytest.fixture
def variables(tmp_path):
    root = tmp_path.resolve()
    for folder in ("home", "workspace", "temp/handbell-1", "temp/_runner_file_commands"):
        (root / folder).mkdir(parents=True)
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(root / "home"),
        "GITHUB_REPOSITORY": "acme/widgets",
        "GITHUB_SERVER_URL": "https://github.test",
        "GITHUB_API_URL": "https://api.github.test",
        "GITHUB_GRAPHQL_URL": "https://api.github.test/graphql",
        "GITHUB_EVENT_NAME": "issues",
        "GITHUB_EVENT_PATH": str(root / "event.json"),
        "GITHUB_ACTOR": "ada",
        "GITHUB_RUN_ID": "42",
        "GITHUB_WORKSPACE": str(root / "workspace"),
        "GITHUB_OUTPUT": str(root / "temp/_runner_file_commands/set_output_1"),
        "GITHUB_STEP_SUMMARY": str(root / "temp/_runner_file_commands/step_summary_1"),
        "RUNNER_TEMP": str(root / "temp"),
        "HANDBELL_FOLDER": str(root / "temp/handbell-1"),
        "HANDBELL_JOB_TOKEN": "the-jobs-own-token",
    }


@pytest.fixture
def job(variables):
    return read_job(variables)


@pytest.fixture
def header():
    """The value under which actions/checkout stores a token."""
    return lambda token: f"AUTHORIZATION: basic {base64.b64encode(f'x-access-token:{token}'.encode()).decode()}"


@pytest.fixture
def git(job):
    """Runs git in the workspace, which has one commit on `main`."""

    def run(*arguments, env=None):
        base = {"PATH": job.variable("PATH"), "HOME": job.variable("HOME"), "GIT_CONFIG_NOSYSTEM": "1"}
        command = ["git", "-c", "user.name=Ada", "-c", "user.email=ada@example.com", *arguments]
        done = subprocess.run(command, cwd=job.workspace, env=base | (env or {}), capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    run("init", "-b", "main")
    run("remote", "add", "origin", job.repository_url)
    run("commit", "--allow-empty", "-m", "Start")
    return run


@pytest.fixture
def in_child(variables):
    """Runs the body of a coroutine, with its own assertions, in a new Python. Returns what it printed."""

    def run(body):
        script = PRELUDE + textwrap.indent(textwrap.dedent(body), "    ") + "\nasyncio.run(main())"
        env = variables | {"PYTHONPATH": str(Path(handbell.__file__).parents[1])}
        done = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True, timeout=60)
        assert (done.returncode, done.stderr) == (0, ""), done.stderr
        return done.stdout.strip()

    return run
