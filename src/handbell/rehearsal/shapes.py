"""The records as the REST API and event payloads spell them."""

from datetime import datetime
from typing import Any

from handbell.rehearsal.records import Issue, Json, Post, Pull, User
from handbell.rehearsal.repository import Repository

_FRAGMENTS = {"comment": "issuecomment-", "review": "pullrequestreview-", "inline": "discussion_r"}


def of(repo: Repository, value: object) -> Any:
    """A record in its usual shape. Anything else stays as it is."""
    if isinstance(value, Issue):
        return pull(repo, value) if isinstance(value, Pull) else issue(repo, value)
    return post(repo, value) if isinstance(value, Post) else value


def stamp(moment: datetime | None) -> str | None:
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ") if moment else None


def _address(repo: Repository, record: Issue | Post) -> str:
    if isinstance(record, Post):
        return f"{_address(repo, record.issue)}#{_FRAGMENTS[record.kind]}{record.id}"
    return f"{repo.html_url}/{'pull' if isinstance(record, Pull) else 'issues'}/{record.number}"


def user(account: User) -> Json:
    return {"login": account.login, "id": account.id, "type": "Bot" if account.is_bot else "User"}


def repository(repo: Repository, name: str = "") -> Json:
    full_name = name or repo.name
    owner, _, short_name = full_name.partition("/")
    return {
        "node_id": "repository",
        "name": short_name,
        "full_name": full_name,
        "owner": {"login": owner},
        "private": repo.is_private,
        "fork": full_name != repo.name,
        "default_branch": repo.default_branch,
        "html_url": f"{repo.url}/{full_name}",
        "clone_url": f"{repo.url}/{full_name}.git",
    }


def labels(names: list[str]) -> list[Json]:
    return [{"name": name, "color": "ededed", "description": ""} for name in names]


def _common_fields(repo: Repository, record: Issue | Post) -> Json:
    pushed_at = record.pushed_at if isinstance(record, Pull) else record.created_at
    return {
        "id": record.id,
        "node_id": f"post_{record.id}" if isinstance(record, Post) else f"issue_{record.number}",
        "html_url": _address(repo, record),
        "user": user(record.author),
        "author_association": record.author.association,
        "body": record.body or None,
        "body_html": repo.body_html(record.body),
        "created_at": stamp(record.created_at),
        "updated_at": stamp(max(record.edited_at or record.created_at, pushed_at)),
    }


def issue(repo: Repository, record: Issue) -> Json:
    shape = _common_fields(repo, record) | {
        "number": record.number,
        "title": record.title,
        "state": "open" if record.state == "open" else "closed",
        "labels": labels(record.labels),
        "assignees": [user(repo.user(login)) for login in record.assignees],
        "comments": len(repo.posts_on(record)),
    }
    return shape | ({"pull_request": {"html_url": shape["html_url"]}} if isinstance(record, Pull) else {})


def pull(repo: Repository, record: Pull) -> Json:
    source = repository(repo, record.fork) | {"pushed_at": stamp(record.pushed_at)}
    shape = issue(repo, record) | {
        "head": {"ref": record.head, "sha": record.head_sha, "repo": source},
        "base": {"ref": record.base, "sha": record.base_sha, "repo": repository(repo)},
        "draft": record.is_draft,
        "merged": record.state == "merged",
        "merged_at": stamp(record.pushed_at) if record.state == "merged" else None,
        "mergeable": bool(record.merge_sha),
    }
    del shape["pull_request"]
    return shape


def post(repo: Repository, record: Post) -> Json:
    shape = _common_fields(repo, record)
    if record.kind == "review":
        submitted_at = None if record.verdict == "PENDING" else shape["created_at"]
        shape |= {"state": record.verdict, "commit_id": record.commit, "submitted_at": submitted_at}
    if anchor := record.anchor:
        shape |= {
            "path": anchor.path,
            "line": None if anchor.is_outdated else anchor.line,
            "original_line": anchor.line,
            "start_line": anchor.start_line,
            "side": anchor.side,
            "diff_hunk": anchor.hunk,
            "commit_id": record.commit,
            "original_commit_id": record.commit,
            "pull_request_review_id": record.review_id,
        }
    return shape | ({"in_reply_to_id": record.reply_to} if record.reply_to else {})
