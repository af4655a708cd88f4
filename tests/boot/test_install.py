"""The real install step, with the real pip and uv, on locks of small wheels in a folder."""

import hashlib
import os
import shlex
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import uv

from handbell.boot import bootstrap
from handbell.boot.bootstrap import RETRY_PAUSES
from handbell.boot.pending_sdk import VARIABLE, stop_sdk_install

SOURCE = Path(bootstrap.__file__).parents[2]
posix = pytest.mark.skipif(sys.platform == "win32", reason="the stand-in for the CLI is a shell script")
UV_PACKAGE = {f"uv/{file.name}": file.read_bytes() for file in Path(uv.__file__).parent.glob("*.py")}
REAL_UV = f'#!/bin/sh\nexec {shlex.quote(uv.find_uv_bin())} "$@"\n'  # its 50 MB would be copied and hashed in each test
BOOT_FILES = [
    path.relative_to(SOURCE)
    for pattern in ("launch.py", "handbell/__init__.py", "handbell/boot/*.py", "handbell/domain/*.py")
    for path in SOURCE.glob(pattern)
]
RUN = """
import os, sys
sys.path.append(sys.argv[1])
from handbell.boot.pending_sdk import *
try:
    wait_for_sdk(os.environ)
    import claude_agent_sdk
except Problem as problem:
    print(problem)
print(stop_sdk_install(os.environ), end="")
"""


class Runner:
    def __init__(self, root):
        self.root = root
        for name in BOOT_FILES:  # an install compiles all the source that it finds
            (root / "src" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(SOURCE / name, root / "src" / name)
        with (root / "src/handbell/boot/bootstrap.py").open("a") as commands:
            commands.write("RETRY_PAUSES = [0 for _ in RETRY_PAUSES]\n")
        for folder in ("requirements", "wheels"):
            (root / folder).mkdir()
        (root / "requirements/build.txt").touch()
        (root / "pip.conf").write_text(f"[global]\nno-index = true\nfind-links =\n {root}/gone\n {root}/wheels\n")
        self.lock("uv.txt", "uv", {"uv-1.data/scripts/uv": REAL_UV, **UV_PACKAGE})
        self.lock("action.txt", "library", {"library.py": ""})
        self.lock_sdk()
        self.cache = root / "cache" / "handbell"

    def lock(self, lock, name, files):
        path = self.root / "wheels" / f"{name}-1-py3-none-any.whl"
        metadata = {
            f"{name}-1.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n",
            f"{name}-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{name}-1.dist-info/RECORD": "".join(f"{member},,\n" for member in files),
        }
        with zipfile.ZipFile(path, "w") as wheel:
            for member, content in (files | metadata).items():
                info = zipfile.ZipInfo(member)
                info.external_attr = 0o100755 << 16
                wheel.writestr(info, content)
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
        (self.root / "requirements" / lock).write_text(f"{name}==1 --hash=sha256:{digest}\n")

    def tamper(self, name):
        with zipfile.ZipFile(self.root / "wheels" / f"{name}-1-py3-none-any.whl", "a") as wheel:
            wheel.writestr("extra.py", "")

    def lock_sdk(self, file="_bundled/claude", script="echo 1.2.3"):
        self.lock("sdk.txt", "claude_agent_sdk", {f"claude_agent_sdk/{file}": f"#!/bin/sh\n{script}\n"})

    def start(self, step, out="out", **env):
        env |= {"PATH": os.environ["PATH"], "HOME": str(self.root), "HANDBELL_ALWAYS": "true"}
        paths = {
            "RUNNER_TEMP": "temp",
            "RUNNER_TOOL_CACHE": "cache",
            "GITHUB_OUTPUT": out,
            "PIP_CONFIG_FILE": "pip.conf",
        }
        env |= {name: str(self.root / path) for name, path in paths.items()}
        command = [sys._base_executable, "-I", self.root / "src/launch.py", step]
        return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    def run(self, step, **env):
        process = self.start(step, **env)
        log = process.communicate()[0]
        return process.returncode, log

    def python_from_gate(self, **env):
        assert self.run("gate", **env) == (0, "")
        return self.outputs()["python"]

    def outputs(self, out="out"):
        return dict(line.split("=", 1) for line in (self.root / out).read_text().splitlines())

    def finish(self, out="out"):
        """Does the run's part in the new environment, and returns its complaint."""
        outputs = self.outputs(out)
        command = [outputs["python"], "-I", "-c", RUN, self.root / "src"]
        return subprocess.check_output(command, env={VARIABLE: outputs["pending_sdk"]}, text=True)


@pytest.fixture
def runner(tmp_path):
    return Runner(tmp_path)


@pytest.fixture(scope="class")
def installed_twice_at_once(tmp_path_factory):
    runner = Runner(tmp_path_factory.mktemp("runner"))
    (runner.cache / "unfinished-old").mkdir(parents=True)
    os.utime(runner.cache / "unfinished-old", (0, 0))
    assert runner.python_from_gate() == ""
    installs = {out: runner.start("install", out, UV_CONSTRAINT="the-projects-own.txt") for out in ("one", "two")}
    runner.endings = [(process.wait(), runner.finish(out)) for out, process in installs.items()]
    return runner


@posix
class TestTwoInstallsAtOnce:
    def test_both_succeed(self, installed_twice_at_once):
        assert installed_twice_at_once.endings == [(0, ""), (0, "")]

    def test_the_cache_holds_nothing_but_the_environment_that_the_gate_hands_over(self, installed_twice_at_once):
        python = Path(installed_twice_at_once.python_from_gate())
        assert list(installed_twice_at_once.cache.iterdir()) == [python.parents[2]]

    def test_the_environment_has_the_libraries_the_sdk_and_uv(self, installed_twice_at_once):
        python = Path(installed_twice_at_once.python_from_gate())
        assert python.with_name("uv").exists()
        subprocess.run([python, "-I", "-c", "import claude_agent_sdk, library, uv"], check=True)


@posix
def test_an_environment_whose_interpreter_is_gone_is_built_again(runner):
    assert runner.run("install")[0] == 0 and runner.finish() == ""
    python = Path(runner.python_from_gate())
    python.unlink()
    assert runner.python_from_gate() == ""
    assert runner.run("install")[0] == 0 and runner.finish() == ""
    assert runner.python_from_gate() == str(python)


@posix
def test_the_step_ends_before_the_sdk_is_there_and_a_stop_leaves_nothing_of_it(runner):
    alive = runner.root / "alive"
    os.mkfifo(alive)
    runner.lock_sdk(script=f"exec sleep 600 > {alive}")
    assert runner.run("install")[0] == 0
    outputs = runner.outputs()
    subprocess.run([outputs["python"], "-I", "-c", "import library"], check=True)
    with alive.open() as pipe:
        stop_sdk_install({VARIABLE: outputs["pending_sdk"]})
        assert pipe.read() == ""  # its writer has ended
    assert not list(runner.cache.glob("*/sdk/*")) and not list(runner.cache.glob("unfinished-*"))
    assert runner.python_from_gate() == ""


@posix
def test_a_killed_install_is_not_waited_for(runner):
    runner.lock_sdk(script="kill -KILL $PPID")
    assert runner.run("install")[0] == 0
    assert "was killed" in runner.finish()
    assert not list(runner.cache.glob("unfinished-*")) and not runner.python_from_gate()


@posix
@pytest.mark.parametrize("cancel", [signal.SIGINT, signal.SIGTERM])
def test_a_cancelled_step_leaves_nothing(runner, cancel):
    alive = runner.root / "alive"
    os.mkfifo(alive)
    # More output than a pipe holds, so that the cancel comes once the step has finished starting the command.
    script = f'#!/bin/sh\ncase "$*" in *action.txt*) seq 100000; exec sleep 600 > {alive};; esac\n'
    runner.lock("uv.txt", "uv", {"uv-1.data/scripts/uv": script})
    process = runner.start("install")
    with alive.open() as pipe:
        process.send_signal(cancel)
        assert pipe.read() == ""
    assert process.communicate()[0].strip().endswith("The step was cancelled.")
    assert [path.name for path in runner.cache.glob("*/*")] == ["sdk"]


@posix
def test_a_platform_without_the_cli_needs_one_of_its_own(runner):
    runner.lock_sdk("__init__.py", script="")
    assert runner.run("install")[0] == 0
    assert "`path_to_claude_code_executable`" in runner.finish()
    own = {"HANDBELL_INPUT_PATH_TO_CLAUDE_CODE_EXECUTABLE": "/opt/claude"}
    assert runner.run("install", **own)[0] == 0 and runner.finish() == ""
    assert runner.python_from_gate(**own) and not runner.python_from_gate()


@posix
def test_an_extra_index_with_wheels_for_other_platforms_only_is_passed_over(runner):
    library = runner.root / "wheels/library-1-py3-none-any.whl"
    for index, wheel in (("extra", "library-1-cp27-none-win32.whl"), ("main", library.name)):
        (folder := runner.root / index / "library").mkdir(parents=True)
        shutil.copy(library, folder / wheel)
        (folder / "index.html").write_text(f'<a href="{wheel}">{wheel}</a>')
    library.unlink()
    indexes = f"index-url = {runner.root.as_uri()}/main\nextra-index-url = {runner.root.as_uri()}/extra"
    (runner.root / "pip.conf").write_text(f"[global]\n{indexes}\nfind-links = {runner.root}/wheels\n")
    assert runner.run("install")[0] == 0 and runner.finish() == ""


@posix
def test_a_library_with_another_hash_is_retried_and_then_refused(runner):
    runner.tamper("library")
    code, log = runner.run("install")
    *retries, error = log.splitlines()
    assert code == 1 and len(retries) == len(RETRY_PAUSES)
    assert error.startswith("::error::") and "hash mismatch" in error.lower()
    assert not list(runner.cache.glob("unfinished-*")) and not runner.python_from_gate()


@posix
def test_an_sdk_with_another_hash_is_refused(runner):
    runner.tamper("claude_agent_sdk")
    assert runner.run("install")[0] == 0
    assert "hash mismatch" in runner.finish().lower()
    assert not runner.python_from_gate()


def test_uv_follows_pips_settings_and_its_own_variables_win():
    listing = (
        ":env:.index-url='https://env.test/simple'\n"
        "global.index-url='https://file.test/simple'\n"
        "global.extra-index-url='\\nhttps://a.test\\nhttps://b.test'\n"
        "global.cert='/pip.pem'\n"
        "install.proxy='http://proxy.test'\n"
        "list.trusted-host='other.test'\n"
    )
    options, env = bootstrap.for_uv(listing, {"SSL_CERT_FILE": "/general.pem"})
    assert options == [] and "UV_INSECURE_HOST" not in env
    assert env["UV_DEFAULT_INDEX"] == "https://env.test/simple"
    assert env["UV_EXTRA_INDEX_URL"] == "https://a.test https://b.test"
    assert (env["SSL_CERT_FILE"], env["HTTPS_PROXY"]) == ("/pip.pem", "http://proxy.test")
    assert (
        bootstrap.for_uv(listing, {"UV_DEFAULT_INDEX": "https://uv.test"})[1]["UV_DEFAULT_INDEX"] == "https://uv.test"
    )
    assert "UV_DEFAULT_INDEX" not in bootstrap.for_uv(listing, {"UV_INDEX_URL": "https://uv.test"})[1]
