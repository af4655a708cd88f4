"""Leaves a workspace as actions/checkout does."""

import base64
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from handbell.rehearsal.bare import LocalGit
from handbell.rehearsal.repository import Repository


def authorization(token: str) -> str:
    return "AUTHORIZATION: basic " + base64.b64encode(f"x-access-token:{token}".encode()).decode()


@dataclass(frozen=True, kw_only=True)
class Checkout:
    credentials: Literal["v4", "v6", "none"] = "v6"  # in .git/config, in a file that it includes, or not kept
    depth: int = 1  # 0 fetches every branch and all history
    ref: str = ""  # a branch, a full ref or a commit; by default the event's
    sparse: tuple[str, ...] = ()
    path: str = ""

    def make(self, repo: Repository, event_ref: str, workspace: Path, temp: Path, token: str) -> LocalGit:
        git = LocalGit(workspace / self.path)
        git.path.mkdir(parents=True, exist_ok=True)
        git("init", "--template=")
        git("remote", "add", "origin", repo.html_url)
        ref = (repo.git("rev-parse", "--symbolic-full-name", self.ref) or self.ref) if self.ref else event_ref
        tracking = ref.replace("refs/heads/", "refs/remotes/origin/").replace("refs/pull/", "refs/remotes/pull/")
        wanted = [f"+{ref}:{tracking}" if tracking != ref else ref]
        extent = [f"--depth={self.depth}"] if self.depth else ["--tags"]
        if not self.depth:
            wanted.append("+refs/heads/*:refs/remotes/origin/*")
        # Straight from disk, so that the server sees only the action's own requests.
        git("fetch", "--no-tags", *extent, repo.git.path.as_uri(), *wanted)
        if self.sparse:
            git("sparse-checkout", "set", "--cone", *self.sparse)
        if ref.startswith("refs/heads/"):
            git("checkout", "--force", "-B", ref.removeprefix("refs/heads/"), tracking)
        else:
            git("checkout", "--force", "--detach", "FETCH_HEAD")
        key, header = f"http.{repo.url}/.extraheader", authorization(token)
        if self.credentials == "v4":
            git("config", key, header)
        elif self.credentials == "v6":
            file = str(temp / f"git-credentials-{uuid.uuid4()}.config")
            git("config", "--file", file, key, header)
            for folder in (".git", ".git/worktrees/*"):
                git("config", f"includeIf.gitdir:{git.path.as_posix()}/{folder}.path", file)
        return git
