"""What a run did to the local GitHub and to its workspace."""

from copy import copy
from dataclasses import dataclass

from handbell.rehearsal.records import Issue, Post
from handbell.rehearsal.repository import Repository
from handbell.rehearsal.runner import LocalJob


@dataclass(frozen=True)
class BranchDiff:
    branch: str  # empty for what was left in the workspace
    commits: str
    patch: bytes


class Effects:
    """Records the state just before the run. Each property compares the present state with that."""

    def __init__(self, repo: Repository, job: LocalJob) -> None:
        self._repo, self._job = repo, job
        self._bodies = {post.id: post.body for post in repo.posts}
        self._issues = {number: _editable_fields(issue) for number, issue in repo.issues.items()}
        self._refs_before = repo.git.refs("refs/")
        self._checked_out = job.git.find("HEAD") if (job.git.path / ".git").exists() else None

    @property
    def posts(self) -> list[Post]:
        return [post for post in self._repo.posts if post.body != self._bodies.get(post.id)]

    @property
    def opened(self) -> list[Issue]:
        return [issue for number, issue in self._repo.issues.items() if number not in self._issues]

    @property
    def edits(self) -> list[tuple[int, str, object]]:
        """The number of an issue or pull request, what of it changed, and to what."""
        return [
            (number, name, value)
            for number, before in self._issues.items()
            for name, value in _editable_fields(self._repo.issue(number)).items()
            if value != before[name]
        ]

    def changes(self) -> list[BranchDiff]:
        """The branches that moved, the one with most commits last. If none did, what is left in the workspace."""
        heads, before = self._repo.git.refs(), self._refs_before
        pushed = [self._pushed(branch, head) for branch, head in heads.items() if head != before.get(f"heads/{branch}")]
        changes = sorted(pushed, key=lambda change: change.commits.count("\n")) or self._left_in_workspace()
        return [change for change in changes if change.patch]

    def _pushed(self, branch: str, head: str) -> BranchDiff:
        git = self._repo.git
        new = "\n".join([head, *(f"^{sha}" for sha in self._refs_before.values())]).encode()
        reached = git("rev-list", "--boundary", "--stdin", stdin=new).split()
        start = next((sha.removeprefix("-") for sha in reached if sha.startswith("-")), head)
        return BranchDiff(
            branch, git("log", "--oneline", "--reverse", f"{start}..{head}"), git.raw("diff", "--binary", start, head)
        )

    def _left_in_workspace(self) -> list[BranchDiff]:
        if not self._checked_out:
            return []
        git = self._job.git
        git("add", "--all")
        return [BranchDiff("", "", git.raw("diff", "--cached", "--binary", self._checked_out))]


def _editable_fields(issue: Issue) -> dict[str, object]:
    return {name: copy(getattr(issue, name)) for name in ("title", "body", "state", "labels", "assignees")}
