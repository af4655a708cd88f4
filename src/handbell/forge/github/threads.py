"""Fetches an issue or pull request with what was said on it, newest first and within a budget of requests."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from handbell.domain.thread import Account, Description, LinkedIssue, Post, PostKind, PullRequest, ReviewThread, Thread
from handbell.forge.github.client import GitHub, from_graphql
from handbell.forge.shapes import is_same

REQUEST_LIMIT = 70

Node = Mapping[str, Any]
_LISTS = ("comments", "reviews", "reviewThreads")


async def fetch_thread(github: GitHub, number: int, *, is_pull: bool) -> Thread:
    pager = _Pager(github, number, is_pull, REQUEST_LIMIT)
    data, subject = await pager.ask("facts", *_LISTS)
    me = from_graphql(data["viewer"])
    comments, reviews, threads = await pager.complete(subject)
    total = sum(subject[name]["totalCount"] for name in _LISTS if subject.get(name))
    return Thread(
        number=number,
        state=subject["state"].lower(),
        viewer=me,
        description=_description(subject),
        pull=_pull_request(subject) if is_pull else None,
        closes=tuple(map(_linked_issue, _nodes(subject.get("closingIssuesReferences")))),
        comments=tuple(_post("comment", node, me) for node in comments),
        reviews=tuple(_post("review", node, me) for node in reviews if not _is_pending(node)),
        review_threads=tuple(_review_thread(node, me) for node in threads if _inline_comments(node)),
        unfetched=total - len(comments + reviews + threads),
    )


@dataclass
class _Pager:
    github: GitHub
    number: int
    is_pull: bool
    requests_left: int

    async def ask(self, *parts: str, before: str | None = None) -> tuple[Node, Node]:
        """The whole answer, and the issue or pull request in it."""
        self.requests_left -= 1
        data = await self.github.graphql(
            "thread",
            owner=self.github.owner,
            name=self.github.name,
            number=self.number,
            isPull=self.is_pull,
            before=before,
            **{part: part in parts for part in ("facts", *_LISTS)},
        )
        return data, data["repository"]["pullRequest" if self.is_pull else "issue"]

    async def complete(self, subject: Node) -> list[list[Node]]:
        """Pages back through all lists side by side."""
        tasks = [asyncio.create_task(self._page_back(name, subject.get(name))) for name in _LISTS]
        try:
            return await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()

    async def _page_back(self, name: str, newest: Node | None) -> list[Node]:
        page, nodes = newest, _nodes(newest)
        while page and page["pageInfo"]["hasPreviousPage"] and self.requests_left > 0:
            _, subject = await self.ask(name, before=page["pageInfo"]["startCursor"])
            page = subject[name]
            nodes = _nodes(page) + nodes
        return nodes


def _nodes(connection: Node | None) -> list[Node]:
    """What the token may not see is null."""
    return [node for node in (connection or {}).get("nodes") or () if node]


def _is_pending(node: Node) -> bool:
    """A pending review is a draft, which only its author's token can see."""
    return bool(node["state"] == "PENDING")


def _time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None


def _description(node: Node) -> Description:
    edits = [node["lastEditedAt"], *(rename["createdAt"] for rename in _nodes(node["renames"]))]
    return Description(
        number=node["number"],
        title=node["title"],
        body=node["body"],
        author=from_graphql(node["author"]),
        created_at=datetime.fromisoformat(node["createdAt"]),
        edited_at=max(filter(None, map(_time, edits)), default=None),
        labels=tuple(label["name"] for label in _nodes(node["labels"])),
    )


def _linked_issue(node: Node) -> LinkedIssue:
    return LinkedIssue(node["repository"]["nameWithOwner"], node["repository"]["isPrivate"], _description(node))


def _pull_request(node: Node) -> PullRequest:
    source = node["headRepository"] or {}  # null for a fork that is deleted, or hidden from the token
    return PullRequest(
        head_ref=node["headRefName"],
        head_sha=node["headRefOid"],
        base_ref=node["baseRefName"],
        is_open=node["state"] == "OPEN",
        is_merged=node["state"] == "MERGED",
        is_fork=node["isCrossRepository"],
        head_repository=source.get("nameWithOwner", ""),
        fork_pushed_at=_time(source.get("pushedAt")) if node["isCrossRepository"] else None,
        additions=node["additions"],
        deletions=node["deletions"],
        file_count=node["changedFiles"],
        commit_count=node["commits"]["totalCount"],
    )


def _post(kind: PostKind, node: Node, me: Account) -> Post:
    author, review = from_graphql(node["author"]), node.get("pullRequestReview")
    return Post(
        kind=kind,
        id=int(node["fullDatabaseId"]),
        author=author,
        body=node["body"],
        # A review and its comments are created as drafts. What counts is when others could read them.
        created_at=datetime.fromisoformat(node.get("submittedAt") or node.get("publishedAt") or node["createdAt"]),
        edited_at=_time(node["lastEditedAt"]),
        url=node["url"],
        node=node.get("id", ""),
        is_own=node["viewerDidAuthor"] or is_same(author, me),
        is_hidden=node["isMinimized"],
        verdict=node["state"] if kind == "review" else "",
        commit=(node.get("commit") or {}).get("oid", ""),
        review_id=int(review["fullDatabaseId"]) if review else None,
    )


def _inline_comments(thread: Node) -> list[Node]:
    """The comment that opened a review thread, and its newest."""
    opening = _nodes(thread["opening"])
    opening_ids = [node["fullDatabaseId"] for node in opening]
    replies = [node for node in _nodes(thread["comments"]) if node["fullDatabaseId"] not in opening_ids]
    return [node for node in opening + replies if not _is_pending(node)]


def _review_thread(node: Node, me: Account) -> ReviewThread:
    comments = _inline_comments(node)
    reactions = _nodes(comments[0].get("reactions"))
    return ReviewThread(
        id=node["id"],
        path=node["path"],
        line=node["line"],
        start_line=node["startLine"],
        original_line=node["originalLine"],
        side=node["diffSide"],
        hunk=comments[0].get("diffHunk", ""),
        is_resolved=node["isResolved"],
        is_outdated=node["isOutdated"],
        thumbs_down=tuple(reaction["user"]["login"] for reaction in reactions if reaction["user"]),
        posts=tuple(_post("inline", comment, me) for comment in comments),
    )
