"""All that a rehearsal takes from the user: the checkout, only ever read, and the variables that reach the model."""

import os
import re
import subprocess
from pathlib import Path

from handbell.auth.clouds import Cloud
from handbell.auth.model import CREDENTIAL_VARIABLES
from handbell.cli.diagnostics import refusal
from handbell.rehearsal.repository import Repository

_NETWORK = ("HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO")
_ENDPOINT = ("ANTHROPIC_BASE_URL", "ANTHROPIC_CUSTOM_HEADERS", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC")


class UserCheckout:
    def __init__(self, root: Path) -> None:
        self.root = root
        if not (self.root / ".git").exists() or not self._git("rev-parse", "--verify", "HEAD"):
            raise refusal("no_repository", root=root)
        found = re.search(r"[:/](\w[\w.-]*/\w[\w.-]*?)(\.git)?/?$", self._git("remote", "get-url", "origin"))
        self.name = found[1] if found else "local/repository"
        self.branch = self._git("branch", "--show-current") or "detached"
        self.subject = self._git("log", "-1", "--no-show-signature", "--format=%s")
        named = self._git("symbolic-ref", "refs/remotes/origin/HEAD").removeprefix("refs/remotes/origin/")
        self.default_branch = named or next(filter(self._branch_ref, ("main", "master")), self.branch)

    def copy_branch(self, repo: Repository, branch: str) -> None:
        if not (ref := self._branch_ref(branch)):
            raise refusal("no_such_branch", branch=branch)
        self._copy_revision(repo, ref, branch)

    def copy_work(self, repo: Repository, branch: str) -> None:
        """Makes `branch` of the checkout as it is now: its commits, and one more for what is not committed."""
        ref = self._copy_revision(repo, "HEAD", branch)
        status = self._git("status", "--porcelain", "-z", "--untracked-files=all", "--no-renames")
        # Only a repository within the checkout is listed as a folder.
        if paths := [entry[3:] for entry in status.split("\0") if entry and not entry.endswith("/")]:
            with repo.git.index(ref) as env:
                update = ("-C", str(self.root), "update-index", "--add", "--remove", "--replace", "-z", "--stdin")
                places = {"GIT_DIR": str(repo.git.path), "GIT_WORK_TREE": str(self.root)}
                repo.git(*update, stdin=os.fsencode("\0".join(paths)), env=env | places)
                tree = repo.git("write-tree", env=env)
            repo.git("update-ref", ref, repo.git("commit-tree", tree, "-p", ref, "-m", "Uncommitted changes"))

    def _copy_revision(self, repo: Repository, revision: str, branch: str) -> str:
        ref = f"refs/heads/{branch}"
        repo.git("fetch", "--no-tags", "--update-shallow", str(self.root), f"+{revision}:{ref}")
        return ref

    def _branch_ref(self, branch: str) -> str:
        refs = (f"refs/heads/{branch}", f"refs/remotes/origin/{branch}")
        return next((ref for ref in refs if self._git("show-ref", "--verify", ref)), "")

    def _git(self, *args: str) -> str:
        """With the user's own settings, which say what is ignored; without locks, which would rewrite the index."""
        done = subprocess.run(["git", "--no-optional-locks", *args], cwd=self.root, capture_output=True)
        return "" if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")


def network_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.upper() in _NETWORK}


def model_variables(cloud: Cloud | None) -> dict[str, str]:
    """A step that uses a cloud is rehearsed there, because its model's name means nothing elsewhere."""
    if cloud:
        return {name: value for name, value in os.environ.items() if name.startswith(cloud.prefixes)}
    variables = {
        name: os.environ[name] for name in (*CREDENTIAL_VARIABLES, *_ENDPOINT) if os.environ.get(name, "").strip()
    }
    if not variables.keys() & CREDENTIAL_VARIABLES:
        raise refusal("no_key")
    return variables
