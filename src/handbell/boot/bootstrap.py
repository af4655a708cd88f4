"""Gets the pinned uv, with nothing but the standard library and pip, and runs it with the machine's index settings."""

import ast
import os
import subprocess
import sys
import time
import zipfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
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


@dataclass(frozen=True)
class Commands:
    """Runs the install's commands in a scratch folder, under one deadline."""

    scratch: Path
    environment: Mapping[str, str]
    deadline: float = field(default_factory=lambda: time.monotonic() + DEADLINE_SECONDS)

    def run(self, *command: str | Path) -> str:
        """Returns the command's output, or raises a Problem that holds the end of its error output."""
        name = Path(command[0]).stem
        try:
            done = subprocess.run(
                command,
                cwd=self.scratch,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                close_fds=False,  # so that a background install's lock is held until its last command has ended
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=min(ATTEMPT_SECONDS, self.deadline - time.monotonic()),
            )
        except subprocess.TimeoutExpired:
            raise Problem(f"`{name}` did not finish in time.", INDEX_REMEDY) from None
        except OSError as error:
            raise Problem(f"`{name}` could not be started: {error}.") from None
        if done.returncode:
            complaint = " ".join(done.stderr.split())[-1000:].removesuffix(".")
            raise Problem(f"`{name}` failed with exit code {done.returncode}: {complaint}.", INDEX_REMEDY)
        return done.stdout

    def retry(self, *command: str | Path) -> str:
        for pause in RETRY_PAUSES:
            try:
                return self.run(*command)
            except Problem as problem:
                if time.monotonic() + pause >= self.deadline:
                    raise
                print(f"Trying again in {pause} s. {problem.cause}", flush=True)
                time.sleep(pause)
        return self.run(*command)


def find_pip(commands: Commands) -> list[str | Path]:
    """pip is what knows the machine's index settings. Nothing is installed on the machine."""
    if find_spec("pip"):
        return [sys.executable, "-I", "-m", "pip"]
    if find_spec("ensurepip"):
        commands.run(sys.executable, "-I", "-m", "venv", "with-pip")
        return [commands.scratch / "with-pip" / PYTHON_IN_VENV, "-I", "-m", "pip"]
    try:
        return [sys.executable, "-I", _wheel_from_apt(commands) / "pip"]
    except Problem as problem:
        raise Problem(
            f"{sys.executable} has neither pip nor ensurepip, and apt could not fetch pip. {problem.cause}",
            "Install your system's package of pip, such as `python3-pip`, in the image or in an earlier step.",
        ) from None


def _wheel_from_apt(commands: Commands) -> Path:
    """For images such as node, ruby and golang. With its own package lists apt needs no root, and checks signatures."""
    state = commands.scratch / "apt"
    (state / "partial").mkdir(parents=True)
    apt = ["apt-get", "-qq", "-o", f"Dir::State::Lists={state}", "-o", f"Dir::Cache={state}"]
    try:
        commands.run(*apt, "update")
    except Problem as problem:  # one broken repository fails the command, though pip may come from another
        print(problem.cause)
    commands.run(*apt, "download", "python3-pip-whl")
    commands.run("dpkg-deb", "--extract", *commands.scratch.glob("python3-pip-whl_*.deb"), state)
    return next(state.rglob("pip-*.whl"))


@dataclass(frozen=True)
class Uv:
    commands: Commands
    binary: Path
    index_options: Sequence[str]

    def venv(self, folder: Path, python: str) -> None:
        self.commands.run(self.binary, "venv", "--no-project", "--relocatable", "--python", python, folder)

    def install(self, python: Path, *arguments: str | Path) -> None:
        self.commands.retry(
            self.binary, "pip", "install", "--python", python, "--no-deps", *self.index_options, *arguments
        )


def download_uv(scratch: Path, environment: Mapping[str, str]) -> Uv:
    """Leaves the content of uv's wheel in `scratch`."""
    commands = Commands(scratch, {**environment, **_for_pip(environment)})
    pip = find_pip(commands)
    quietly = ["--quiet", "--no-input", "--no-cache-dir", "--disable-pip-version-check"]
    with ThreadPoolExecutor() as threads:
        settings = threads.submit(commands.run, *pip, "config", "list")
        commands.retry(*pip, "download", *quietly, "--only-binary", ":all:", *locked("uv.txt"))
    with zipfile.ZipFile(next(scratch.glob("uv-*.whl"))) as wheel:
        wheel.extractall(scratch)
    binary = next(path for path in scratch.glob("uv-*.data/scripts/*") if path.stem == "uv")
    binary.chmod(0o755)
    options, variables = for_uv(settings.result(), environment)
    return Uv(replace(commands, environment=variables), binary, options)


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
