import hashlib
import os
import re
import runpy
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

from handbell.boot.fingerprint import fingerprint
from handbell.domain.inputs import input_table

ROOT = Path(__file__).parents[2]
ACTIONS = [ROOT / "action.yml", ROOT / "base-action" / "action.yml"]


def steps(path):
    return {step["id"]: step for step in yaml.safe_load(path.read_bytes())["runs"]["steps"]}


def pins(name):
    return set(re.findall(r"^([\w-]+)==(\S+)", (ROOT / "requirements" / name).read_text(), re.MULTILINE))


def run_step(path, name, tmp_path, **env):
    """Runs a step's script as the runner does, and returns its exit code and its log."""
    script = tmp_path / "step.sh"
    script.write_text(steps(path)[name]["run"], newline="\n")
    command = [shutil.which("bash"), "--noprofile", "--norc", "-e", "-o", "pipefail", script]
    done = subprocess.run(command, env=os.environ | env, cwd=tmp_path, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def test_generated_files_are_up_to_date():
    for path, text in runpy.run_path(str(ROOT / "scripts" / "generate.py"))["generated"]().items():
        assert path.read_text(encoding="utf-8") == text, f"{path.name} is out of date: run `make generate`"


def test_the_locks_hold_the_projects_dependencies_at_one_version_each():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = {re.match(r"[\w-]+", line)[0] for line in project["dependencies"]}
    exact = {tuple(line.split("==")) for line in project["dependencies"] if re.match(r"[\w-]+==", line)}
    installed = pins("action.txt") | pins("sdk.txt") | pins("uv.txt")
    assert wanted - {name for name, _ in installed} == {"rich", "typer"}, "run `make lock`"
    assert exact <= installed and installed | pins("build.txt") <= pins("dev.txt"), "run `make lock`"
    assert not [path.name for path in (ROOT / "requirements").iterdir() if "://" in path.read_text()]


@pytest.mark.parametrize("path", ACTIONS)
def test_inputs_travel_in_variables_and_secrets_only_to_the_run(path):
    secrets = [f"inputs.{name}" for name, spec, _ in input_table() if spec.secret] + ["github.token"]
    found = steps(path)
    assert not [name for name, step in found.items() if "${{" in step["run"] or "uses" in step]
    assert not [secret for secret in secrets if secret in str([found["gate"], found["install"]])]
    for name in yaml.safe_load(path.read_bytes())["inputs"]:
        assert found["run"]["env"][f"HANDBELL_INPUT_{name.upper()}"] == f"${{{{ inputs.{name} }}}}"


@pytest.mark.parametrize("path", ACTIONS)
def test_the_gate_step_is_isolated_from_the_checkout(path, tmp_path):
    (tmp_path / "json.py").write_text("raise SystemExit('imported from the checkout')")
    env = {"GITHUB_ACTION_PATH": str(path.parent), "GITHUB_OUTPUT": str(tmp_path / "out"), "RUNNER_TEMP": str(tmp_path)}
    search = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    assert run_step(path, "gate", tmp_path, HANDBELL_ALWAYS="true", PYTHONPATH=str(tmp_path), PATH=search, **env) == (
        0,
        "",
    )
    assert "proceed=true" in (tmp_path / "out").read_text()


@pytest.mark.parametrize("first", ["exit 1", "echo Python 3.9.18", "kill -SEGV $$"], ids=["old", "stub", "crashes"])
@pytest.mark.parametrize("usable", ["later/python3", "first/python3.12", "tool cache/Python/3.12.4/x64/bin/python3"])
def test_the_gate_passes_over_a_python_that_it_cannot_use(tmp_path, first, usable):
    for name, script in {"first/python3": first, usable: f'exec "{sys.executable}" "$@"'}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n", newline="\n")
        (tmp_path / name).chmod(0o755)
    env = {
        "PATH": os.pathsep.join([str(tmp_path / "first"), str(tmp_path / "later")]),
        "GITHUB_ACTION_PATH": str(ROOT),
        "GITHUB_OUTPUT": str(tmp_path / "out"),
        "RUNNER_TEMP": str(tmp_path),
        "RUNNER_TOOL_CACHE": str(tmp_path / "tool cache"),
    }
    code, log = run_step(ACTIONS[0], "gate", tmp_path, HANDBELL_ALWAYS="true", **env)
    assert code == 0 and "::error" not in log
    assert (tmp_path / "out").read_text().count(f"runner_python={sys.executable}\n") == 1


def test_a_runner_without_python_is_told_what_to_add(tmp_path):
    empty = {"PATH": str(tmp_path), "RUNNER_TOOL_CACHE": str(tmp_path)}
    code, log = run_step(ACTIONS[0], "gate", tmp_path, GITHUB_ACTION_PATH=str(ROOT), **empty)
    assert code == 1 and log.startswith("::error::") and "`actions/setup-python`" in log


@pytest.mark.parametrize("changed", ["recover.py", "fingerprint.py", "planted.py"])
def test_recovery_runs_only_the_code_that_the_gate_saw(tmp_path, changed):
    boot = tmp_path / "src" / "handbell" / "boot"
    boot.mkdir(parents=True)
    checker = (ROOT / "src/handbell/boot/fingerprint.py").read_bytes()
    (boot / "fingerprint.py").write_bytes(checker)
    (boot / "recover.py").write_bytes(b"def main(): print('recovered')")
    env = {
        "GITHUB_ACTION_PATH": str(tmp_path),
        "HANDBELL_PYTHON": sys.executable,
        "HANDBELL_CHECKER_SHA256": hashlib.sha256(checker).hexdigest(),
        "HANDBELL_SOURCE_FINGERPRINT": fingerprint(str(tmp_path / "src")),
    }
    assert run_step(ACTIONS[0], "recover", tmp_path, **env) == (0, "recovered\n")
    (boot / changed).write_bytes(b"print('edited')")
    code, log = run_step(ACTIONS[0], "recover", tmp_path, **env)
    assert code == 1 and log.startswith("::error::") and "edited" not in log
