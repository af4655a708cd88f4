"""Gets the pinned uv, with nothing but the standard library and pip, and runs it with the machine's index settings."""

import ast
import os
import subprocess
import sys
import time
import zipfile
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from handbell.boot.gate import PYTHON_IN_VENV, REQUIREMENTS
from handbell.domain.errors import Problem

DEADLINE_SECONDS = 540
ATTEMPT_SECONDS = 300
RETRY_PAUSES = (1, 4)
INDEX_REMEDY = (
    "Check that the runner can reach its package index: pip's and uv's index, proxy and certificate settings apply."
)

_UV_VARIABLES = {
    "index-url": "UV_DEFAULT_INDEX",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "trusted-host": "UV_INSECURE_HOST",
    "client-cert": "SSL_CLIENT_CERT",
}
# These are about the job's own project, and would bend or break an install from a lock.
_PROJECT_VARIABLES = (
    "UV_BUILD_CONSTRAINT UV_COMPILE_BYTECODE UV_CONFIG_FILE UV_CONSTRAINT UV_EXCLUDE UV_EXCLUDE_NEWER UV_LINK_MODE "
    "UV_MANAGED_PYTHON UV_OVERRIDE UV_PROJECT UV_PYTHON UV_SYSTEM_PYTHON UV_VENV_SEED UV_WORKING_DIR VIRTUAL_ENV"
)


class Uv:
    """Downloads uv into `scratch`. That and all later commands share one deadline."""

    def __init__(self, scratch: Path, environment: Mapping[str, str]) -> None:
        self._scratch = scratch
        self._deadline = time.monotonic() + DEADLINE_SECONDS
        self._environment = {**environment, **_for_pip(environment)}
        pip = self._find_pip()
        self.wheel = self._download(pip)
        self._binary = _unpack(self.wheel, scratch)
        self._options, self._environment = for_uv(self.run([*pip, "config", "list"]), environment)

    def venv(self, folder: Path, python: str) -> None:
        self.run([self._binary, "venv", "--no-project", "--relocatable", "--python", python, folder])

    def install(self, venv: Path, *arguments: str | Path) -> None:
        python = venv / PYTHON_IN_VENV
        self._retry([self._binary, "pip", "install", "--python", python, "--no-deps", *self._options, *arguments])

    def run(self, command: Sequence[str | Path]) -> str:
        """Returns the command's output, or raises a Problem that holds the end of its complaint."""
        name = Path(command[0]).stem
        seconds = min(ATTEMPT_SECONDS, self._deadline - time.monotonic())
        try:
            done = subprocess.run(
                command,
                cwd=self._scratch,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=seconds,
            )
        except subprocess.TimeoutExpired:
            raise Problem(f"`{name}` did not finish in time.", INDEX_REMEDY) from None
        except OSError as error:
            raise Problem(f"`{name}` could not be started: {error}.") from None
        if done.returncode:
            complaint = " ".join(done.stderr.split())[-1000:].removesuffix(".")
            raise Problem(f"`{name}` failed with exit code {done.returncode}: {complaint}.", INDEX_REMEDY)
        return done.stdout

    def _retry(self, command: Sequence[str | Path]) -> str:
        for pause in RETRY_PAUSES:
            try:
                return self.run(command)
            except Problem as problem:
                if time.monotonic() + pause >= self._deadline:
                    raise
                print(f"Trying again in {pause} s. {problem.cause}", flush=True)
                time.sleep(pause)
        return self.run(command)

    def _find_pip(self) -> list[str | Path]:
        if find_spec("pip"):
            return [sys.executable, "-I", "-m", "pip"]
        if not find_spec("ensurepip"):
            raise Problem(
                f"{sys.executable} has neither pip nor venv.",
                "Install `python3-venv`, or in a workflow add `actions/setup-python` before this step.",
            )
        self.run([sys.executable, "-I", "-m", "venv", "with-pip"])
        return [self._scratch / "with-pip" / PYTHON_IN_VENV, "-I", "-m", "pip"]

    def _download(self, pip: Sequence[str | Path]) -> Path:
        options = ["--quiet", "--no-input", "--no-cache-dir", "--disable-pip-version-check", "--only-binary", ":all:"]
        self._retry([*pip, "download", *options, *locked("uv.txt")])
        return next(self._scratch.glob("uv-*.whl"))


def locked(name: str) -> list[str | Path]:
    return ["--require-hashes", "-r", Path(REQUIREMENTS, name)]


def for_uv(pip_config: str, environment: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
    """Options and variables that make uv, which ignores pip's settings, follow the output of `pip config list`."""
    pip = _pip_settings(pip_config)
    defaults = {variable: " ".join(pip.get(name, "").split()) for name, variable in _UV_VARIABLES.items()}
    if environment.get("UV_INDEX_URL"):
        del defaults["UV_DEFAULT_INDEX"]
    defaults["UV_FIND_LINKS"] = ",".join(filter(_is_there, pip.get("find-links", "").split()))
    defaults["UV_SYSTEM_CERTS"] = "true"
    defaults["UV_HTTP_TIMEOUT"] = (pip.get("timeout") or pip.get("default-timeout", "")).partition(".")[0]
    own = {name: value for name, value in environment.items() if name not in _PROJECT_VARIABLES.split()}
    # For pip too, these two settings win over the general variables.
    forced = {"SSL_CERT_FILE": pip.get("cert"), "HTTPS_PROXY": pip.get("proxy"), "HTTP_PROXY": pip.get("proxy")}
    layers: list[Mapping[str, str | None]] = [defaults, own, forced, {"UV_NO_CONFIG": "true", "NO_COLOR": "1"}]
    options = ["--no-index"] if pip.get("no-index", "").lower() in ("1", "true", "yes", "on") else []
    return options, {name: value for layer in layers for name, value in layer.items() if value}


def _for_pip(environment: Mapping[str, str]) -> dict[str, str]:
    """The other way round: a machine that is set up for uv alone must be able to download uv."""
    indexes = f"{environment.get('UV_INDEX', '')} {environment.get('UV_EXTRA_INDEX_URL', '')}".split()
    variables = {
        "PIP_INDEX_URL": _address(environment.get("UV_DEFAULT_INDEX") or environment.get("UV_INDEX_URL", "")),
        "PIP_EXTRA_INDEX_URL": " ".join(map(_address, indexes)),
        "PIP_FIND_LINKS": environment.get("UV_FIND_LINKS", "").replace(",", " "),
        "PIP_TRUSTED_HOST": environment.get("UV_INSECURE_HOST"),
        "PIP_REQUIRE_VIRTUALENV": "false",
        "PIP_CONSTRAINT": os.devnull,
    }
    return {name: value for name, value in variables.items() if value}


def _pip_settings(listing: str) -> dict[str, str]:
    entries = [line.partition("=") for line in listing.splitlines()]
    return {
        key.removeprefix(section): ast.literal_eval(value)
        for section in ("global.", "install.", ":env:.")  # weakest first
        for key, _, value in entries
        if key.startswith(section)
    }


def _address(index: str) -> str:
    """uv's indexes may have names: `name=https://…`."""
    name, _, address = index.partition("=")
    return index if "/" in name or not address else address


def _is_there(location: str) -> bool:
    """pip passes over a folder that does not exist, where uv stops."""
    if location.startswith("file:"):
        return Path(url2pathname(urlsplit(location).path)).exists()
    return "://" in location or Path(location).exists()


def _unpack(wheel: Path, folder: Path) -> Path:
    with zipfile.ZipFile(wheel) as archive:
        member = next(name for name in archive.namelist() if name.endswith(("/scripts/uv", "/scripts/uv.exe")))
        binary = Path(archive.extract(member, folder))
    binary.chmod(0o755)
    return binary
