"""The action's last step, which runs only if the run was killed: puts the checkout back and says what happened.

It needs nothing but the standard library of Python 3.10. The agent could have changed the journal, so the journal
never decides where the token goes, and nothing outside the checkout is touched on its word.
"""

import base64
import json
import os
import re
import shutil
import signal
import subprocess
import time
import urllib.request
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from handbell.boot.git_settings import restore_settings

WAIT_SECONDS = 20
MAX_JOURNAL_BYTES = 16 << 20
HIDDEN_MARK = "# handbell: credential hidden"
THEIR_COPIES = ".claude-pr"
ASIDE, MANIFEST = "handbell-aside", "manifest.json"  # in the git folder: what the overlay has moved there, and its list
KILLED = "handbell was killed before it finished, probably for lack of memory or by a step timeout."
WORKING = "**Working on it"
RECENT_SECONDS = 300
_FAMILIES = {"comment": "issues", "inline": "pulls"}
_SWAP_FILES = ("info/exclude", "info/sparse-checkout", "config", "config.worktree")
_OUR_BLOCK = re.compile(rb"(^\n)?^# handbell\r?\n.*?^# /handbell(\r?\n|\Z)", re.MULTILINE | re.DOTALL)
_MARKER = re.compile(r"<!--\s*handbell\b[^\n]*-->\s*\Z")


class Recovery:
    def __init__(self, environment: Mapping[str, str], journal: Mapping[str, Any]) -> None:
        self._environment = environment
        self._journal = journal
        self._workspace = Path(environment["GITHUB_WORKSPACE"]).resolve()
        self._server = environment["GITHUB_SERVER_URL"].rstrip("/")
        self._token = environment.get("HANDBELL_JOB_TOKEN", "")

    def restore_git_config(self) -> None:
        """Drops what the agent added, before git runs, and the lock of a git that was killed."""
        for path, content in self._configs().items():
            _replace(path, content)
            path.with_name("index.lock").unlink(missing_ok=True)

    def undo_swap(self) -> None:
        if swap := self._journal.get("swap"):
            root = self._checkout(swap["root"])
            undo_overlay(root, partial(self._git, root))

    def return_to_head(self) -> None:
        """Only if that loses nothing: no edit is pending, and a ref holds the commit that is left."""
        if not (head := self._journal.get("head")):
            return
        root, name = self._checkout(head["root"]), head["ref"].removeprefix("refs/heads/")
        if name.startswith("-"):
            raise ValueError("the journal names no revision")
        if not self._git(root, "status", "--porcelain") and self._git(root, "for-each-ref", "--contains", "HEAD"):
            self._git(root, "checkout", "--quiet", name, "--")

    def restore_credentials(self) -> None:
        """The hidden credential died with the run, so the job's token takes its place, in a section of our making."""
        basic = base64.b64encode(f"x-access-token:{self._token}".encode()).decode()
        section = f'\n\n[http "{self._server}/"]\n\textraheader = AUTHORIZATION: basic {basic}\n'
        for path, content in self._configs().items():
            if self._token and HIDDEN_MARK.encode() in content:
                _replace(path, content.replace(HIDDEN_MARK.encode(), b"").rstrip() + section.encode())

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

    def _checkout(self, name: str) -> Path:
        root = Path(name).resolve()
        if not root.is_relative_to(self._workspace):
            raise ValueError("the journal names a checkout outside the workspace")
        git_dir = Path(os.fsdecode(self._git(root, "rev-parse", "--absolute-git-dir")).strip())
        if lies_in(git_dir / "index.lock", self._workspace):
            (git_dir / "index.lock").unlink(missing_ok=True)
        return root

    def _git(self, root: Path, *arguments: str, stdin: bytes = b"") -> bytes:
        env = {name: value for name, value in self._environment.items() if name in ("PATH", "SYSTEMROOT")}
        env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_TERMINAL_PROMPT": "0"}
        settings = (f"core.hooksPath={os.devnull}", "core.fsmonitor=", "submodule.recurse=false", "safe.directory=*")
        options = [word for setting in settings for word in ("-c", setting)]
        command = ["git", *options, "-C", str(root), f"--work-tree={root}", *arguments]
        done = subprocess.run(command, env=env, input=stdin, capture_output=True, timeout=WAIT_SECONDS)
        if done.returncode:
            raise ValueError(f"git {arguments[0]} said: {done.stderr.decode(errors='replace')}")
        return done.stdout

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


class IndexEntry(NamedTuple):
    content: str  # mode and object name
    is_skipped: bool
    has_conflict: bool


def read_index(git: Callable[..., bytes]) -> dict[str, IndexEntry]:
    rows = (row.partition("\t") for row in os.fsdecode(git("ls-files", "-z", "-t", "--stage")).split("\0") if row)
    return {path: IndexEntry(entry[2:-2], entry[0] == "S", entry[-1] != "0") for entry, _, path in rows}


def undo_overlay(root: Path, git: Callable[..., bytes], keep: Collection[str] = ()) -> None:
    """Takes the trusted configuration out again, at the end of a run or after a kill at any point of it.

    The agent may be on another branch by now, so where the index has changed, it says what belongs at a path.
    """
    aside = Path(os.fsdecode(git("rev-parse", "--absolute-git-dir")).strip(), ASIDE)
    if aside.is_symlink() or not _is_plain(aside / MANIFEST):
        return
    manifest, index = json.loads((aside / MANIFEST).read_bytes()), read_index(git)
    places, entries = set(manifest["places"]), manifest["entries"]
    keep = {*keep, *(path for path, entry in index.items() if entry.has_conflict)}
    saved = {place: aside / str(number) for number, place in enumerate(manifest["present"])}
    for place in places - keep:
        if place not in saved:
            _remove(root, place)
        elif os.path.lexists(saved[place]) and _remove(root, place):
            (root / place).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(saved[place], root / place)
    for path in entries.keys() - index.keys() - keep:
        if not (root / path / ".git").exists():  # git leaves a submodule too
            _remove(root, path)
    for file in git_files(root, git):
        set_block(file, "")
    tracked = {path for path in index if is_within(path, places)} - keep - set(manifest["sparse"])
    stale = [path for path in tracked if index[path].content != entries.get(path)]
    git("update-index", "--no-skip-worktree", "-z", "--stdin", stdin=_listed(tracked))
    git("checkout-index", "--force", "--index", "-z", "--stdin", stdin=_listed(stale))
    shutil.rmtree(aside)


def git_files(root: Path, git: Callable[..., bytes]) -> list[Path]:
    """Those in which the overlay has lines of its own."""
    found = git("rev-parse", *(word for name in _SWAP_FILES for word in ("--git-path", name)))
    return [root / line for line in os.fsdecode(found).splitlines()]


def set_block(file: Path, lines: str) -> None:
    """Replaces handbell's own lines in one of git's files."""
    before = file.read_bytes() if file.is_file() else b""
    after = _OUR_BLOCK.sub(b"", before) + (os.fsencode(f"\n# handbell\n{lines}# /handbell\n") if lines else b"")
    if after and after != before:
        file.parent.mkdir(exist_ok=True)
        _replace(file, after)
    elif before and not after:
        file.unlink()


def is_within(path: str, places: Collection[str]) -> bool:
    while path and path not in places:
        path = path.rpartition("/")[0]
    return bool(path)


def _remove(root: Path, name: str) -> bool:
    """Returns whether the path is one of the work tree's, and so is gone now."""
    path = root / name
    if not lies_in(path, root) or ".git" in name.lower().split("/"):
        return False
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
    return True


def _listed(paths: Collection[str]) -> bytes:
    return os.fsencode("".join(f"{path}\0" for path in paths))


def end_processes(folder: Path) -> None:
    """Those of the killed run, which on Linux are known by a variable that names the run's own folder."""
    mark = os.fsencode(f"GITHUB_STEP_SUMMARY={folder / 'summary.md'}")
    deadline, found = time.monotonic() + WAIT_SECONDS, True
    while found and time.monotonic() < deadline:
        found = False
        for environment in Path("/proc").glob("[0-9]*/environ"):
            with suppress(OSError):  # it has ended, or is another user's
                if mark in environment.read_bytes().split(b"\0"):
                    os.kill(int(environment.parent.name), signal.SIGKILL)
                    found = True


def lies_in(path: Path, folder: Path) -> bool:
    """Whether the way to a path stays inside a folder, with no link, file or `..` on it."""
    parent = path.parent
    is_direct = path.name != ".." and parent.resolve() == parent and not any(map(Path.is_file, path.parents))
    return is_direct and parent.is_relative_to(folder)


def _is_plain(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def _replace(path: Path, content: bytes) -> None:
    """Makes a new file, so that no link leads the content away."""
    mode = path.stat().st_mode & 0o666 if _is_plain(path) else 0o600
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
    with path.open("xb") as file:
        path.chmod(mode)
        file.write(content)


def _read_journal(path: Path) -> dict[str, Any]:
    if not _is_plain(path):
        return {}  # killed before it changed anything
    with path.open("rb") as file:
        return dict(json.loads(file.read(MAX_JOURNAL_BYTES)))


def _attempt(action: str, step: Callable[[], object]) -> None:
    """A damaged journal can make a step fail in any way, and the other steps must still run."""
    try:
        step()
    except Exception as error:
        reason = " ".join(str(error).split()).replace("%", "%25").replace("##[", "## [")
        print(f"::warning::handbell could not {action}: {reason[:500]!a}")


def _append(path: str, line: str) -> None:
    with Path(path).open("a", encoding="utf-8") as file:
        print(line, file=file)


def main(environment: Mapping[str, str] = os.environ) -> None:
    print(f"::error::{KILLED} The agent's commits and edits are still in the checkout, and may not have been pushed.")
    _attempt("set `conclusion`", lambda: _append(environment["GITHUB_OUTPUT"], "conclusion=failure"))
    _attempt("write the summary", lambda: _append(environment["GITHUB_STEP_SUMMARY"], f"**{KILLED}**"))
    folder = Path(environment["HANDBELL_FOLDER"])
    _attempt("end the agent's processes", lambda: end_processes(folder))
    _attempt("put back git's settings", lambda: restore_settings(folder))
    journal: dict[str, Any] = {}
    _attempt("read its journal", lambda: journal.update(_read_journal(folder / "journal.json")))
    recovery = Recovery(environment, journal)
    _attempt("restore git's configuration", recovery.restore_git_config)
    _attempt("put back the pull request's configuration files", recovery.undo_swap)
    _attempt("return to the commit that was checked out", recovery.return_to_head)
    _attempt("restore git's credential", recovery.restore_credentials)  # only now that git has run
    _attempt("close its comment", recovery.close_comment)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main()
