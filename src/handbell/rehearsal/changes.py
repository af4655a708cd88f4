"""What lies between two commits, as both APIs tell it."""

from unidiff.patch import PatchedFile, PatchSet

from handbell.rehearsal.bare import LocalGit
from handbell.rehearsal.records import ApiError, Json, Pull
from handbell.rehearsal.repository import Repository


def changed_files(git: LocalGit, base: str, head: str) -> list[Json]:
    return [
        {
            "filename": file.path,
            "status": _status(file),
            "additions": file.added,
            "deletions": file.removed,
            "patch": "".join(map(str, file)).removesuffix("\n"),
        }
        for file in PatchSet(git.diff(base, head))
    ]


def _status(file: PatchedFile) -> str:
    kinds = {"renamed": file.is_rename, "added": file.is_added_file, "removed": file.is_removed_file}
    return next((kind for kind, holds in kinds.items() if holds), "modified")


def describe_commit(git: LocalGit, revision: str) -> Json:
    fields = git("log", "-1", "--format=%H%x00%T%x00%P%x00%an%x00%ae%x00%aI%x00%B", revision, "--")
    sha, tree, parents, name, email, date, message = fields.split("\0")
    return {
        "sha": sha,
        "tree": {"sha": tree},
        "parents": [{"sha": parent} for parent in parents.split()],
        "author": {"name": name, "email": email, "date": date},
        "message": message.rstrip("\n"),
    }


def commits_between(git: LocalGit, base: str, head: str) -> list[Json]:
    shas = git("rev-list", "--reverse", f"{base}..{head}").split()
    return [{"sha": sha, "commit": describe_commit(git, sha)} for sha in shas]


def totals(git: LocalGit, pull: Pull) -> Json:
    files = changed_files(git, pull.base_sha, pull.head_sha)
    return {
        "additions": sum(file["additions"] for file in files),
        "deletions": sum(file["deletions"] for file in files),
        "changed_files": len(files),
        "commits": int(git("rev-list", "--count", f"{pull.base_sha}..{pull.head_sha}")),
    }


def propose(repo: Repository, head: str, base: str, title: str, body: str | None, by: str, draft: bool | None) -> Pull:
    """Opens a pull request if there is something to merge, and no open one for it."""
    head = head.removeprefix(f"{repo.owner}:")
    if not {head, base} <= repo.git.refs().keys():
        reason = "The head or the base is not a branch"
    elif any((pull.head, pull.base, pull.state, pull.fork) == (head, base, "open", "") for pull in repo.pulls):
        reason = f"A pull request already exists for {repo.owner}:{head}."
    elif not repo.git("rev-list", "-1", f"{base}..{head}", "--"):
        reason = f"No commits between {base} and {head}"
    else:
        return repo.open_pull(title=title, body=body or "", head=head, base=base, by=by, is_draft=bool(draft))
    raise ApiError(422, "Validation Failed", {"resource": "PullRequest", "code": "custom", "message": reason})
