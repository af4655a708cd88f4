"""The real install step, with the real pip and uv, on locks of small wheels in a folder."""

import hashlib
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from uv import find_uv_bin

from handbell.boot import bootstrap
from handbell.domain.errors import Problem

SOURCE = Path(bootstrap.__file__).parents[2]
posix = pytest.mark.skipif(sys.platform == "win32", reason="the stand-in for the CLI is a shell script")


class Runner:
    def __init__(self, root):
        self.root = root
        shutil.copytree(SOURCE, root / "src", ignore=shutil.ignore_patterns("__pycache__"))
        for folder in ("requirements", "wheels"):
            (root / folder).mkdir()
        (root / "requirements/build.txt").touch()
        (root / "pip.conf").write_text(f"[global]\nno-index = true\nfind-links =\n {root}/gone\n {root}/wheels\n")
        self.lock("uv.txt", "uv", {"uv-1.data/scripts/uv": Path(find_uv_bin()).read_bytes()})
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
        return path

    def lock_sdk(self, file="_bundled/claude"):
        return self.lock("action.txt", "claude_agent_sdk", {f"claude_agent_sdk/{file}": "#!/bin/sh\necho 1.2.3\n"})

    def start(self, step, **env):
        env |= {"PATH": os.environ["PATH"], "HOME": str(self.root), "HANDBELL_ALWAYS": "true"}
        paths = {
            "RUNNER_TEMP": "temp",
            "RUNNER_TOOL_CACHE": "cache",
            "GITHUB_OUTPUT": "out",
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
        return dict(line.split("=", 1) for line in (self.root / "out").read_text().splitlines())["python"]


@pytest.fixture
def runner(tmp_path):
    return Runner(tmp_path)


@posix
def test_two_installs_at_once_leave_one_environment_that_the_gate_hands_over(runner):
    runner.lock_sdk()
    abandoned = runner.cache / "unfinished-old"
    abandoned.mkdir(parents=True)
    os.utime(abandoned, (0, 0))
    assert runner.python_from_gate() == ""
    for process in [runner.start("install", UV_CONSTRAINT="the-projects-own.txt") for _ in range(2)]:
        assert "1.2.3" in process.communicate()[0]
        assert process.returncode == 0
    python = Path(runner.python_from_gate())
    assert list(runner.cache.iterdir()) == [python.parents[1]]
    assert python.with_name("uv").exists()
    subprocess.run([python, "-I", "-c", "import claude_agent_sdk"], check=True)


@posix
def test_a_platform_without_the_cli_needs_one_of_its_own(runner):
    runner.lock_sdk("__init__.py")
    code, log = runner.run("install")
    assert code == 1 and log.count("::error::") == 1 and "`path_to_claude_code_executable`" in log
    assert not list(runner.cache.iterdir())
    own = {"HANDBELL_INPUT_PATH_TO_CLAUDE_CODE_EXECUTABLE": "/opt/claude"}
    assert runner.run("install", **own)[0] == 0
    assert runner.python_from_gate(**own) and not runner.python_from_gate()


@posix
def test_an_environment_that_lost_its_interpreter_is_replaced(runner):
    runner.lock_sdk()
    assert runner.run("install")[0] == 0
    Path(runner.python_from_gate()).unlink()
    assert runner.python_from_gate() == ""
    assert runner.run("install")[0] == 0
    assert Path(runner.python_from_gate()).exists()


@posix
def test_a_wheel_with_another_hash_is_retried_and_then_refused(runner):
    with zipfile.ZipFile(runner.lock_sdk(), "a") as wheel:
        wheel.writestr("claude_agent_sdk/extra.py", "")
    code, log = runner.run("install")
    *retries, error = log.splitlines()
    assert code == 1 and len(retries) == len(bootstrap.RETRY_PAUSES)
    assert error.startswith("::error::") and "hash mismatch" in error.lower()
    assert not list(runner.cache.iterdir())


def test_a_python_without_pip_and_venv_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(bootstrap, "find_spec", lambda name: None)
    with pytest.raises(Problem, match=r"neither pip nor venv.*python3-venv"):
        bootstrap.Uv(tmp_path, {})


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
