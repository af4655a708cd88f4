"""Fixtures for all tests. Nothing here reaches beyond loopback.

`github` is a `FakeGitHub`: acme/widgets, whose `main` holds FILES. Arrange it and inspect it directly:

    issue = github.open_issue("Crash", "It crashes.", by="alice")    # github.add_user("alice", "write")
    pull = github.open_pull({"app.py": "new\\n"}, fork="bob/widgets")   # .push(pull, files), .commit(files, branch=…)
    github.comment(issue, "Hello")                                     # .review, .inline, .reply, .edit, .add_run…
    github.issue_token(read_only=True)                                 # .expire(token)
    github.fail("POST .*/comments", 502, after=True)                   # see Fault; .latency
    github.posts_on(issue), github.git.refs(), github.git.read("main", "app.py"), github.seen("PATCH"), github.writes

`job` is the `Job` of a `workflow_dispatch` on it, with an empty workspace, and `job.token` may write. `log` is a `Log`,
and `logged()` what it has written. `http` is the HTTP client. `forge` is the `Forge` with the job's token,
and `client` the `GitHub` client behind it.
`waits` skips the test's sleeps, such as those between retries, and lists their seconds.
`snapshot(name, text)` returns the stored text to compare with; with UPDATE_SNAPSHOTS set, it stores `text` first.
`clone()` checks out into the job's workspace and returns a git for it.

A whole run is the action's own steps, the real Claude Code and a scripted `model`:

    model.script(call("Read", file_path="app.py"), say("It adds."))    # from handbell.rehearsal.script
    result = runner.run(events.mention(github, "@claude what does it do?"), claude_args="--max-turns 5")
    result.conclusion, result.outputs, result.errors, result.summary, str(result.log), model.requests, model.results

    job = runner.job(event, Checkout(depth=0), env={"NAME": "value"})  # to do what earlier steps would
    running = job.start(prompt="Go")                                   # then .cancel() or .kill(), and .wait()

The model is at its usual address, behind the job's proxy `internet`, which serves only the fixture `sites`.
The log of a whole run is shown when its test fails. The tests of a class can look at one run: see `shared`.

Markers: those in PROGRAMS skip without their programs, and with HANDBELL_NO_SKIPS set every skip fails.
`needs_sandbox` skips where the kernel gives no namespaces.
`property` is put on each hypothesis test; `--hypothesis-profile fuzz` tries many random examples.
`sweep` tests are exhaustive and slow, and run only with `--sweep`.
"""

import asyncio
import functools
import io
import os
import shutil
import subprocess
import sys
import threading
from functools import partial
from types import SimpleNamespace

import pytest
from fakes import FakeGitHub, FakeModel, FakeRunner, LocalInternet
from hypothesis import HealthCheck, settings

from handbell.auth.tokens import GivenToken
from handbell.domain.ledger import Ledger
from handbell.forge.connect import connect
from handbell.forge.github.client import GitHub
from handbell.rehearsal import events
from handbell.rehearsal.checkout import Checkout
from handbell.runner.deadlines import Deadlines
from handbell.runner.http import open_http
from handbell.runner.job import read_job
from handbell.runner.journal import Journal
from handbell.runner.log import Log, mask
from handbell.runner.services import Services
from handbell.secrets.store import Secrets

FILES = {"README.md": "# Widgets\n", "app.py": "def add(a, b):\n    return a - b\n"}
PROGRAMS = {
    "needs_gh": ("gh",),
    "needs_ssh": ("ssh-agent", "ssh-add", "ssh-keygen"),
    "needs_compilers": ("cc", "make", "node", "curl"),
}

_untimed = settings(deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow])
settings.register_profile("default", _untimed, derandomize=True, max_examples=50)
settings.register_profile("fuzz", _untimed, derandomize=False, max_examples=5000, print_blob=True)
settings.load_profile("default")


def pytest_addoption(parser):
    parser.addoption("--sweep", action="store_true", help="also run the exhaustive tests marked `sweep`")


def pytest_configure(config):
    config.addinivalue_line("markers", "property: a hypothesis test")
    config.addinivalue_line("markers", "sweep: exhaustive and slow; runs only with --sweep")
    config.addinivalue_line("markers", "needs_sandbox: needs a machine on which the sandbox can be built")
    for marker, programs in PROGRAMS.items():
        config.addinivalue_line("markers", f"{marker}: needs {', '.join(programs)}")


@pytest.hookimpl(tryfirst=True)  # before -m selects by marker
def pytest_collection_modifyitems(config, items):
    for item in items:
        if getattr(getattr(item, "obj", None), "is_hypothesis_test", False):
            item.add_marker("property")
        for marker in item.iter_markers():
            if missing := [program for program in PROGRAMS.get(marker.name, ()) if not shutil.which(program)]:
                item.add_marker(pytest.mark.skip(f"{missing[0]} is not installed"))
        if item.get_closest_marker("needs_sandbox") and not _has_namespaces():
            item.add_marker(pytest.mark.skip("this machine gives no namespaces, with or without sudo"))
    if not config.getoption("--sweep"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("sweep")])
        items[:] = [item for item in items if not item.get_closest_marker("sweep")]


@functools.cache
def _has_namespaces():
    """Asked of another program, so that a fault of handbell's own fails the tests and does not skip them."""
    probe = "unshare --mount --net --pid --fork --mount-proc"
    script = f"{probe} --map-root-user true || sudo -n {probe} true"
    return sys.platform == "linux" and subprocess.run(script, shell=True, capture_output=True).returncode == 0


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _forbid_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _forbid_skip((yield))


def _forbid_skip(report):
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("HANDBELL_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"HANDBELL_NO_SKIPS is set. {report.longrepr[2]}"
    return report


@pytest.fixture
def snapshot(request):
    def stored(name, text):
        path = request.path.with_name("snapshots") / f"{name}.md"
        if os.environ.get("UPDATE_SNAPSHOTS"):
            path.parent.mkdir(exist_ok=True)
            path.write_text(f"{text}\n", encoding="utf-8")
        return path.read_text(encoding="utf-8").removesuffix("\n")

    return stored


@pytest.fixture
def github(tmp_path_factory):
    with FakeGitHub(tmp_path_factory.mktemp("github")) as github:
        github.commit(FILES, "Start")
        yield github


@pytest.fixture
def job(github, tmp_path_factory):
    local = FakeRunner(tmp_path_factory.mktemp("runner"), github).job(events.event(github), None)
    folder = local.temp / "handbell-test"
    (folder / "scratch").mkdir(parents=True)
    folder.chmod(0o700)
    return read_job(local.variables | {"HANDBELL_FOLDER": str(folder)})


@pytest.fixture
def clone(github, job):
    def clone(**how):
        return Checkout(**how).make(github, job.variable("GITHUB_REF"), job.workspace, job.temp, job.token)

    return clone


@pytest.fixture
def log_stream():
    return io.StringIO()


@pytest.fixture
def secrets(log_stream):
    return Secrets(partial(mask, log_stream))


@pytest.fixture
def log(log_stream, secrets):
    return Log(log_stream, secrets.redact)


@pytest.fixture
async def services(job, secrets, log, http):
    return Services(job, secrets, log, http, Deadlines(), Ledger(), Journal(job.folder))


@pytest.fixture
def logged(log_stream):
    return log_stream.getvalue


@pytest.fixture
async def http():
    async with open_http() as http:
        yield http


@pytest.fixture
def client(http, job):
    return GitHub(http, job, GivenToken(job.token))


@pytest.fixture
def forge(http, job):
    return connect(http, job, GivenToken(job.token))


@pytest.fixture
def waits(monkeypatch):
    waits, sleep = [], asyncio.sleep

    async def skip(seconds):
        if seconds and threading.current_thread() is threading.main_thread():  # the servers' sleeps are real
            waits.append(seconds)
            seconds = 0
        await sleep(seconds)

    monkeypatch.setattr(asyncio, "sleep", skip)
    return waits


@pytest.fixture
def model():
    with FakeModel() as model:
        yield model


@pytest.fixture
def sites(model):
    return {"api.anthropic.com": model.app}


@pytest.fixture
def internet(sites, tmp_path_factory):
    with LocalInternet(tmp_path_factory.mktemp("internet"), sites) as internet:
        yield internet


@pytest.fixture
def runner(github, model, internet, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runner")
    runner = FakeRunner(folder, github, {"anthropic_api_key": model.key}, internet.variables, watch=print)
    yield runner
    for running in runner.started:
        running.cancel()  # one that a failed test left behind ends its own children


@pytest.fixture(scope="class")
def shared(tmp_path_factory):
    """A `runner`, `github` and `model` for one whole run, of which each test of a class checks one part."""
    folder = tmp_path_factory.mktemp
    with (
        FakeGitHub(folder("github")) as github,
        FakeModel() as model,
        LocalInternet(folder("internet"), {"api.anthropic.com": model.app}) as internet,
    ):
        github.commit(FILES, "Start")
        runner = FakeRunner(folder("runner"), github, {"anthropic_api_key": model.key}, internet.variables, watch=print)
        yield SimpleNamespace(runner=runner, github=github, model=model)
