"""Runs real projects' tests as an ordinary step, and again through `verify` in the sandbox: `make builds`.

Both start from a bare checkout and an empty home folder. GitHub is the local one, and the model is scripted.
Name projects of builds.toml to run only those.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).parents[1] / "tests"))  # for the fakes

from fakes import FakeGitHub, FakeModel, FakeRunner, LocalInternet
from starlette.staticfiles import StaticFiles

from handbell.cli.recipes import find_recipe
from handbell.rehearsal import events
from handbell.rehearsal.bare import LocalGit
from handbell.rehearsal.script import call

PROJECTS = tomllib.loads(Path(__file__).with_name("builds.toml").read_text())
SECONDS = 600
# How this machine reaches its registries and finds its toolchains. Other variables could hide a difference.
MACHINE_VARIABLE = re.compile(r"(?i)PATH|(PIP|UV|NPM_CONFIG)_\w+|\w+_PROXY|SSL_CERT_\w+|NODE_EXTRA_CA_CERTS")
# The totals that the test runners print.
TOTALS = re.compile(
    r"\b\d+ (?:passed|failed|skipped|errors?|failures)\b|(?:Ran|# pass|# fail|PASSED:|FAILED:) +\d+"
    r"|Tests=\d+|\d+ tests(?=,)|(?<=\.\. )\d+/\d+$|^(?:ok|FAIL)(?= *\t)",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Result:
    passed: bool
    totals: list[str]
    seconds: float = field(compare=False)
    output: str = field(compare=False)

    def __str__(self) -> str:
        return f"{'passes' if self.passed else 'FAILS'}: {', '.join(self.totals)} ({self.seconds:.0f} s)"


def result(passed: bool, output: str, started: float) -> Result:
    totals = [" ".join(found.split()) for found in TOTALS.findall(re.sub(r"\x1b\[[\d;]*m", "", output))]
    return Result(passed, list(dict.fromkeys(totals)), time.monotonic() - started, output)


def run(*command: str | Path, cwd: Path) -> None:
    done = subprocess.run(command, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        sys.exit(f"`{' '.join(map(str, command))}` failed:\n{done.stdout}")


def download_from_debian(package: str, folder: Path) -> None:
    """From this machine's repositories, with package lists of its own, so that the machine stays as it is."""
    (folder / "lists" / "partial").mkdir(parents=True)
    binary = Path("/etc/apt/sources.list.d/debian.sources").read_text()
    (folder / "debian.sources").write_text(re.sub(r"(?m)^Types:.*", "Types: deb-src", binary))
    places = {
        "Etc::SourceList": os.devnull,
        "Etc::SourceParts": folder,
        "State::Lists": folder / "lists",
        "Cache": folder,
    }
    apt = ["apt-get", *(f"-oDir::{name}={place}" for name, place in places.items())]
    run(*apt, "update", cwd=folder)
    run(*apt, "source", "--download-only", package, cwd=folder)


def fetch(name: str, project: dict[str, Any], folder: Path) -> Path:
    """The project's files, in a git repository."""
    download, source = folder / "download", folder / "source"
    download.mkdir()
    source.mkdir()
    if "pypi" in project:
        pinned = f"{name}=={project['pypi']}"
        run("python3", "-m", "pip", "download", "--no-deps", "--no-binary", name, pinned, cwd=download)
    elif "npm" in project:
        run("npm", "pack", f"{name}@{project['npm']}", cwd=download)
    else:
        download_from_debian(f"{name}={project['debian']}", download)
    [archive] = (file for file in download.iterdir() if re.search(r"(?<!debian)\.(tar\.\w+|tgz)$", file.name))
    run("tar", "--extract", "--no-same-owner", "--strip-components=1", "--file", archive, cwd=source)
    run("bash", "-ec", project.get("prepare", ""), cwd=source)
    LocalGit(source)("init")
    return source


@contextmanager
def stand_in_registry(folder: Path) -> Iterator[dict[str, str]]:
    """The variables of a job whose proxy serves the project's mirror, if it has one, and no other host."""
    if not (folder / "mirror").exists():
        yield {}
        return
    with LocalInternet(folder, {"mirror.test": StaticFiles(directory=folder / "mirror")}) as internet:
        trust = dict.fromkeys(("SSL_CERT_FILE", "CARGO_HTTP_CAINFO"), str(internet.certificate))
        yield (
            internet.variables | trust | {"http_proxy": internet.url, "no_proxy": "127.0.0.1"}
        )  # Bundler reads this one


def compare(name: str, project: dict[str, Any], folder: Path) -> tuple[Result, Result]:
    source = fetch(name, project, folder)
    script = project.get("script") or "\n".join(find_recipe(source).script)
    paths = LocalGit(source)("ls-files", "--others", "--exclude-standard").splitlines()
    modes = {path: "100755" if os.access(source / path, os.X_OK) else "100644" for path in paths}
    machine = {key: value for key, value in os.environ.items() if MACHINE_VARIABLE.fullmatch(key)}
    machine |= {key: os.environ[key] for key in project.get("inherits", ()) if key in os.environ}
    machine["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
    change = call("Write", file_path="NOTE.txt", content="A change, so that `verify` runs.\n")
    with FakeGitHub(folder) as github, FakeModel(change) as model, stand_in_registry(folder) as mirror:
        github.commit({path: (mode, (source / path).read_bytes()) for path, mode in modes.items()})
        runner = FakeRunner(
            folder, github, {"anthropic_api_key": model.key}, machine | mirror | project.get("variables", {})
        )
        event = events.mention(github, "@claude add a note")
        return as_a_step(runner.job(event), script), through_verify(runner.job(event, env=model.variables), script)


def as_a_step(job: Any, script: str) -> Result:
    started = time.monotonic()
    step = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", script],
        cwd=job.workspace,
        env=job.variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=SECONDS,
    )
    return result(step.returncode == 0, step.stdout, started)


def through_verify(job: Any, script: str) -> Result:
    """`sandbox: true` stops a run that cannot have the sandbox."""
    started = time.monotonic()
    action = job.start(verify=script, sandbox="true").wait(SECONDS)
    return result(action.outputs.get("verified") == "true", str(action.log), started)


def main(names: list[str]) -> int:
    if unknown := set(names) - set(PROJECTS):
        sys.exit(f"builds.toml has no project {', '.join(unknown)}. It has {', '.join(PROJECTS)}.")
    print("| Project | Tries | Script | As a step | Through `verify` |\n|---|---|---|---|---|")
    faults = []
    for name in names or PROJECTS:
        project = PROJECTS[name]
        with tempfile.TemporaryDirectory() as folder:
            step, verify = compare(name, project, Path(folder))
        version = project.get("pypi") or project.get("npm") or project["debian"]
        author = "own" if "script" in project else "`init`"
        print(f"| {name} {version} | {project['about']} | {author} | {step} | {verify} |", flush=True)
        if step != verify or not (step.passed and step.totals):
            faults.append(name)
            print(
                f"{name} as a step:\n{step.output[-2500:]}\nThrough verify:\n{verify.output[-5000:]}", file=sys.stderr
            )
    print(f"\nThese differ, fail or ran no test: {', '.join(faults)}" if faults else "\nThe results are the same.")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
