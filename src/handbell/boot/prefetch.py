"""Starts the fetch that a run will most likely need, while Python is still importing the run's code.

It is a guess from the payload, made only for a member's request, and it adds only objects and the base's tracking
ref. Whatever it gets wrong or fails to get, the run fetches as if it had not been made.
"""

import base64
import json
import os
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

DEPTH = 50  # commits of history that a shallow clone gains
FETCH = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head", "--no-auto-maintenance")
MEMBERS = ("OWNER", "MEMBER", "COLLABORATOR")
WAIT_SECONDS = 120
STOP_SECONDS = 2


class Prefetch:
    def __init__(self, root: Path, branch: str, process: "subprocess.Popen[bytes]") -> None:
        self.root, self.branch, self._process = root, branch, process

    def wait(self) -> bool:
        """Whether it succeeded."""
        with suppress(subprocess.TimeoutExpired):
            return self._process.wait(WAIT_SECONDS) == 0
        self.stop()
        return False

    def stop(self) -> None:
        """Gently, so that git removes its locks."""
        self._process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(STOP_SECONDS)


def start_prefetch(environment: Mapping[str, str]) -> Prefetch | None:
    if sys.platform == "win32":  # git cannot be stopped gently there, and would leave its locks to later steps
        return None
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError, subprocess.SubprocessError):
        if wanted := _wanted(environment, json.loads(Path(environment["GITHUB_EVENT_PATH"]).read_bytes())):
            return _start(environment, *wanted)
    return None


def _wanted(environment: Mapping[str, str], payload: Any) -> tuple[str, list[str]] | None:
    """The base branch, and the pull request's head if there is one."""
    subject = payload.get("pull_request") or payload["issue"]
    written = payload.get("comment") or payload.get("review") or subject
    if written["author_association"] not in MEMBERS or environment.get("HANDBELL_ACTION") == "base":
        return None
    base = subject["base"]["ref"] if "base" in subject else payload["repository"]["default_branch"]
    if "base" in subject or subject.get("pull_request"):
        return base, [f"refs/pull/{int(subject['number'])}/head"]
    return None if environment.get("HANDBELL_INPUT_PROMPT") else (base, [])


def _start(environment: Mapping[str, str], base: str, heads: list[str]) -> Prefetch | None:
    root, server = Path(environment["GITHUB_WORKSPACE"]).resolve(), environment["GITHUB_SERVER_URL"].rstrip("/")
    env = {name: value for name, value in environment.items() if not name.startswith("HANDBELL_")}
    # The job's token takes the place of the checkout's credential, which the run is about to hide.
    login = base64.b64encode(f"x-access-token:{environment['HANDBELL_JOB_TOKEN']}".encode()).decode()
    env |= {"GIT_TERMINAL_PROMPT": "0", "HANDBELL_LOGIN": f"Authorization: Basic {login}"}
    settings = (
        f"core.hooksPath={os.devnull}",
        f"safe.directory={root}",
        "credential.helper=",
        f"http.{server}/.extraHeader=",
    )
    git = ["git", f"--git-dir={root / '.git'}", *(word for setting in settings for word in ("-c", setting))]

    def ask(*arguments: str) -> str:
        return subprocess.run([*git, *arguments], env=env, capture_output=True, text=True, check=True).stdout.strip()

    if ask("config", "remote.origin.url").removesuffix(".git") != f"{server}/{environment['GITHUB_REPOSITORY']}":
        return None
    is_shallow = (root / ".git/shallow").exists()
    depth = [f"--depth={int(ask('rev-list', '--count', '--all')) + DEPTH}"] if is_shallow else []
    refs = [f"+refs/heads/{base}:refs/remotes/origin/{base}", f"refs/heads/{base}", *heads]
    command = [*git, f"--config-env=http.{server}/.extraHeader=HANDBELL_LOGIN", *FETCH, *depth, "origin", *refs]
    quiet = subprocess.DEVNULL
    return Prefetch(root, base, subprocess.Popen(command, env=env, stdin=quiet, stdout=quiet, stderr=quiet))
