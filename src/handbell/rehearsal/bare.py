"""The git repository behind the local GitHub."""

import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from unidiff.patch import PatchedFile, PatchSet

from handbell.rehearsal.records import Json

_SETTINGS = """\
[http]
receivepack = true
[receive]
hideRefs = refs/pull
denyDeleteCurrent = refuse
autogc = false
[uploadpack]
allowAnySHA1InWant = true
allowFilter = true
"""


def system_variables() -> dict[str, str]:
    """The little that a child process needs of this machine's environment."""
    return {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}


def git_variables(name: str = "GitHub", email: str = "noreply@example.com") -> dict[str, str]:
    """An environment in which git neither reads nor writes the user's configuration, since it names no home."""
    isolated = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_TERMINAL_PROMPT": "0"}
    identity = {"GIT_AUTHOR_NAME": name, "GIT_AUTHOR_EMAIL": email}
    return system_variables() | isolated | identity | {"GIT_COMMITTER_NAME": name, "GIT_COMMITTER_EMAIL": email}


class LocalGit:
    """Runs git in one folder: `git("log", "-1")`."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def raw(self, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
        variables = git_variables() | dict(env or {})
        done = subprocess.run(["git", *args], cwd=self.path, env=variables, input=stdin, capture_output=True)
        if done.returncode:
            error = subprocess.CalledProcessError(done.returncode, done.args, done.stdout, done.stderr)
            error.add_note(done.stderr.decode(errors="replace"))
            raise error
        return done.stdout

    def __call__(self, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> str:
        return self.raw(*args, stdin=stdin, env=env).decode(errors="replace").removesuffix("\n")

    def find(self, revision: str) -> str | None:
        try:
            return self("rev-parse", "--verify", "--end-of-options", revision)
        except subprocess.CalledProcessError:
            return None

    def refs(self, prefix: str = "refs/heads/") -> dict[str, str]:
        """The refs that start with `prefix`, without it, and where they point."""
        pairs = (line.split() for line in self("for-each-ref", "--format=%(refname) %(objectname)").splitlines())
        return {name.removeprefix(prefix): sha for name, sha in pairs if name.startswith(prefix)}

    def read(self, revision: str, path: str) -> str:
        return self.raw("cat-file", "blob", f"{revision}:{path}").decode()

    def diff(self, base: str, head: str, *options: str) -> str:
        """What `head` adds to `base`, as a pull request shows it."""
        return self.raw("diff", *options, f"{base}...{head}", "--").decode(errors="replace")

    @contextmanager
    def index(self, tree: str | None) -> Iterator[dict[str, str]]:
        """The variables that select a private index, which starts as `tree`."""
        with tempfile.TemporaryDirectory() as folder:
            env = {"GIT_INDEX_FILE": f"{folder}/index"}
            self("read-tree", tree or "--empty", env=env)
            yield env


class BareRepository(LocalGit):
    def __init__(self, path: Path, default_branch: str) -> None:
        super().__init__(path)
        path.mkdir(parents=True)
        self("init", "--bare", "--template=", f"--initial-branch={default_branch}")
        with (path / "config").open("a") as config:
            config.write(_SETTINGS)

    def merge(self, base: str, head: str) -> str:
        """The merge commit, or nothing if the two conflict."""
        with self.index(base) as env:
            try:
                if patch := self.raw("diff", "--binary", "--full-index", f"{base}...{head}"):
                    self("apply", "--cached", "--3way", stdin=patch, env=env)
            except subprocess.CalledProcessError:
                return ""
            tree = self("write-tree", env=env)
        return self("commit-tree", tree, "-p", base, "-p", head, "-m", f"Merge {head} into {base}")

    def changed_files(self, base: str, head: str) -> list[Json]:
        return [_changed_file(file) for file in PatchSet(self.diff(base, head))]

    def commits(self, base: str, head: str) -> list[Json]:
        shas = self("rev-list", "--reverse", f"{base}..{head}").split()
        return [{"sha": sha, "commit": self.describe(sha)} for sha in shas]

    def describe(self, commit: str) -> Json:
        fields = self("log", "-1", "--format=%H%x00%T%x00%P%x00%an%x00%ae%x00%aI%x00%B", commit, "--")
        sha, tree, parents, name, email, date, message = fields.split("\0")
        return {
            "sha": sha,
            "tree": {"sha": tree},
            "parents": [{"sha": parent} for parent in parents.split()],
            "author": {"name": name, "email": email, "date": date},
            "message": message.rstrip("\n"),
        }

    def totals(self, base: str, head: str) -> Json:
        files, commits = self.changed_files(base, head), int(self("rev-list", "--count", f"{base}..{head}"))
        lines = {kind: sum(file[kind] for file in files) for kind in ("additions", "deletions")}
        return lines | {"changed_files": len(files), "commits": commits}


def _changed_file(file: PatchedFile) -> Json:
    kinds = {"renamed": file.is_rename, "added": file.is_added_file, "removed": file.is_removed_file}
    return {
        "filename": file.path,
        "status": next((kind for kind, holds in kinds.items() if holds), "modified"),
        "additions": file.added,
        "deletions": file.removed,
        "patch": "".join(map(str, file)).removesuffix("\n"),
    }
