"""The action's last step, which runs only if the run did not end by itself: has the work delivered, and tidies up.

It needs nothing but the standard library of Python 3.10. The agent could have changed the journal, so the journal
can have the job's token put only into files for logins, and nothing else outside the checkout is touched on its word.
"""

import base64
import ctypes
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from handbell.boot.fingerprint import fingerprint
from handbell.boot.git_settings import HIDDEN_MARK, restore_settings
from handbell.boot.logins import is_named_like_login, swap_tokens
from handbell.boot.paths import is_plain, lies_in, replace_file
from handbell.boot.processes import kill_marked

WAIT_SECONDS = 20
DELIVERY_SECONDS = 240  # after a cancel, the server ends the job within five minutes
MAX_JOURNAL_BYTES = 256 << 20  # it lists the files that earlier steps left
KILLED = "handbell was killed before it finished, probably for lack of memory or by a step timeout."
WORKING = "**Working on it"
SALVAGE_SUFFIX = "-salvage"  # which the killed run's folder gets for `salvage`
RECENT_SECONDS = 300
_SET_DUMPABLE = 4
_FAMILIES = {"comment": "issues", "inline": "pulls"}
_MARKER = re.compile(r"<!--\s*handbell\b[^\n]*-->\s*\Z")


class Recovery:
    def __init__(self, environment: Mapping[str, str], journal: Mapping[str, Any]) -> None:
        self._environment = environment
        self._journal = journal
        self._workspace = Path(environment["GITHUB_WORKSPACE"]).resolve()
        self._server = environment["GITHUB_SERVER_URL"].rstrip("/")
        self._token = environment.get("HANDBELL_JOB_TOKEN", "")

    def restore_git_settings(self, folder: Path) -> None:
        _attempt("put back git's settings", lambda: restore_settings(folder))
        _attempt("take the placeholders out of git's settings", self._remove_placeholders)

    def _remove_placeholders(self) -> None:
        """They were good only for the killed run's relay."""
        for path, content in self._configs().items():
            replace_file(path, content)

    def deliver(self) -> None:
        """Starts `salvage` with the installed packages and no bytecode, if those packages are as the run found them."""
        if not (self._journal.get("checkout") or self._journal.get("review")):
            return
        python = Path(self._environment["HANDBELL_VENV_PYTHON"])
        venv = python.parents[1]
        if fingerprint(str(venv)) != self._environment["HANDBELL_VENV_FINGERPRINT"]:
            raise ValueError("its installed packages have been changed, so do not trust this runner")
        folders = [Path(__file__).parents[2], *venv.glob("lib/python*/site-packages"), *venv.glob("Lib/site-packages")]
        program = "import sys; sys.path += sys.argv[1:]; from handbell.salvage import main; main()"
        options = ("-I", "-S", "-B", "-X", "utf8", "-X", f"pycache_prefix={os.devnull}")
        environment = {**self._environment, "HANDBELL_FOLDER": self._environment["HANDBELL_FOLDER"] + SALVAGE_SUFFIX}
        sys.stdout.flush()
        command, journal = [str(python), *options, "-c", program, *map(str, folders)], json.dumps(self._journal)
        subprocess.run(command, env=environment, input=journal.encode(), timeout=DELIVERY_SECONDS, check=False)

    def restore_credentials(self) -> None:
        """The hidden credential died with the run, so the job's token takes its place, in a section of our making."""
        basic = base64.b64encode(f"x-access-token:{self._token}".encode()).decode()
        section = f'\n\n[http "{self._server}/"]\n\textraheader = AUTHORIZATION: basic {basic}\n'
        for path, content in self._configs().items():
            if self._token and HIDDEN_MARK.encode() in content:
                replace_file(path, content.replace(HIDDEN_MARK.encode(), b"").rstrip() + section.encode())

    def _restore_login(self, path: Path) -> None:
        """In a package manager's file, the job's token takes the place of every token for the forge."""
        login = self._journal["logins"][str(path)]
        if not is_plain(path):
            return  # the agent removed it
        if not (self._token and is_named_like_login(path) and path.resolve() == path):
            raise ValueError(f"{path} is not known as a file for logins")
        text = path.read_bytes().decode(errors="surrogateescape")
        restored = swap_tokens(text, dict.fromkeys(login["placeholders"], self._token))
        replace_file(path, restored.encode(errors="surrogateescape"))
        if not login["holds_only_job_token"]:
            raise ValueError(f"{path} held more than the job's token. Log in again if a later step needs it")

    def restore_logins(self) -> None:
        for name in self._journal.get("logins", {}):
            _attempt("put back a file's credentials", partial(self._restore_login, Path(name)))

    def close_comment(self) -> None:
        if not (comment := self._journal.get("comment")):
            return
        family = f"/repos/{self._environment['GITHUB_REPOSITORY']}/{_FAMILIES[comment['kind']]}"
        if "id" in comment:
            candidates = [self._request("GET", f"{family}/comments/{int(comment['id'])}")]
        else:  # killed while the forge was taking it
            since = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - RECENT_SECONDS))
            recent = self._request("GET", f"{family}/{int(comment['number'])}/comments?per_page=100&since={since}")
            # On some forges a run's page goes by its number.
            pages = [f"/actions/runs/{self._environment.get(f'GITHUB_RUN_{name}')})" for name in ("ID", "NUMBER")]
            candidates = [each for each in recent if any(page in each["body"] for page in pages)]
        # One that is closed already says more, and a person's is not ours to change.
        spinning = [each for each in candidates if each["body"].startswith(WORKING) and _MARKER.search(each["body"])]
        if spinning:
            body = f"**{KILLED}**" + spinning[-1]["body"].removeprefix(WORKING).partition("**")[2]
            self._request("PATCH", f"{family}/comments/{int(spinning[-1]['id'])}", {"body": body})

    def _configs(self) -> dict[Path, bytes]:
        """Of the journal's files, those in which actions/checkout keeps a credential."""
        temp = Path(self._environment["RUNNER_TEMP"]).resolve()

        def is_config(path: Path) -> bool:
            if path.parent == temp:
                return path.match("git-credentials-*.config")
            in_git_dir = lies_in(path, self._workspace) and ".git" in path.relative_to(self._workspace).parts
            return in_git_dir and path.name in ("config", "config.worktree") and path.with_name("HEAD").is_file()

        files = {Path(name): text for name, text in self._journal.get("files", {}).items()}
        return {path: text.encode(errors="surrogateescape") for path, text in files.items() if is_config(path)}

    def _request(self, method: str, route: str, body: object = None) -> Any:
        request = urllib.request.Request(
            self._environment["GITHUB_API_URL"].rstrip("/") + route,
            data=json.dumps(body).encode() if body else None,
            headers={"User-Agent": "handbell", "Content-Type": "application/json"},
            method=method,
        )
        request.add_unredirected_header("Authorization", f"Bearer {self._token}")
        with urllib.request.urlopen(request, timeout=WAIT_SECONDS) as response:
            return json.load(response)


def cancel_if_running(folder: Path, pid: int) -> bool:
    """In a container job a cancel never reaches the run, which goes on. Returns whether it has now delivered."""

    def is_running() -> bool:
        with suppress(OSError):
            return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
        return False

    if not is_running():
        return False
    os.kill(pid, signal.SIGINT)
    deadline = time.monotonic() + WAIT_SECONDS
    while is_running() and time.monotonic() < deadline:
        time.sleep(0.05)
    if is_running():
        os.kill(pid, signal.SIGKILL)
    return not folder.exists()


def _hide_environment() -> None:
    """From the programs that the agent may have put into git's settings."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_SET_DUMPABLE, 0, 0, 0, 0)


def end_processes(folder: Path) -> None:
    """Those of the killed run, which on Linux are known by a variable that names the run's own folder."""
    deadline = time.monotonic() + WAIT_SECONDS
    while kill_marked(f"GITHUB_STEP_SUMMARY={folder / 'summary.md'}") and time.monotonic() < deadline:
        pass


def _read_journal(path: Path) -> dict[str, Any]:
    if not is_plain(path):
        return {}  # killed before it changed anything
    with path.open("rb") as file:
        return dict(json.loads(file.read(MAX_JOURNAL_BYTES)))


def _attempt(action: str, step: Callable[[], object]) -> object:
    """A damaged journal can make a step fail in any way, and the other steps must still run."""
    try:
        return step()
    except Exception as error:
        reason = " ".join(str(error).split()).replace("%", "%25").replace("##[", "## [")
        print(f"::warning::handbell could not {action}: {reason[:500]!a}")
        return None


def _append(path: str, line: str) -> None:
    with Path(path).open("a", encoding="utf-8") as file:
        print(line, file=file)


def main(environment: Mapping[str, str] = os.environ) -> None:
    _hide_environment()
    folder = Path(environment["HANDBELL_FOLDER"])
    journal: dict[str, Any] = {}
    _attempt("set `conclusion`", lambda: _append(environment["GITHUB_OUTPUT"], "conclusion=failure"))
    _attempt("read its journal", lambda: journal.update(_read_journal(folder / "journal.json")))
    if "pid" in journal and _attempt("cancel the run", lambda: cancel_if_running(folder, int(journal["pid"]))):
        print("The run has been cancelled, and has delivered its work.")
        return
    print(f"::error::{KILLED}")
    _attempt("write the summary", lambda: _append(environment["GITHUB_STEP_SUMMARY"], f"**{KILLED}**"))
    _attempt("end the agent's processes", lambda: end_processes(folder))
    recovery = Recovery(environment, journal)
    recovery.restore_git_settings(folder)
    _attempt("deliver the work, which is still in the checkout", recovery.deliver)
    recovery.restore_git_settings(folder)  # again, since files that were set aside have come back
    _attempt("restore git's credential", recovery.restore_credentials)  # only now that git has run
    _attempt("restore the package managers' logins", recovery.restore_logins)
    _attempt("close its comment", recovery.close_comment)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main()
