"""Fetches an issue or pull request with what was said on it, within a budget of requests."""

import asyncio
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from handbell.domain.thread import Account, Description, LinkedIssue, Post, PostKind, PullRequest, ReviewThread, Thread
from handbell.forge.errors import Forbidden, NotFound
from handbell.forge.gitea.client import Gitea
from handbell.forge.reviews import is_finding
from handbell.forge.shapes import from_rest, is_same, read_pull

REVIEW_LIMIT = 70  # the comments on lines take a request for each review, and those of the newest are fetched
CLOSED_LIMIT = 5

Node = Mapping[str, Any]
_CLOSES = re.compile(r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):? +#(\d{1,9})\b", re.IGNORECASE)
_VERDICTS = {"APPROVED": "APPROVED", "REQUEST_CHANGES": "CHANGES_REQUESTED", "COMMENT": "COMMENTED"}


async def fetch_thread(gitea: Gitea, number: int, *, is_pull: bool) -> Thread:
    if not is_pull:
        return await _conversation(gitea, number)
    thread, pull, listed = await asyncio.gather(
        _conversation(gitea, number), _pull_request(gitea, number), gitea.pages(f"pulls/{number}/reviews")
    )
    reviews = list(filter(is_submitted, listed))
    commented = [review for review in reviews if review["comments_count"]]
    threads, closes = await asyncio.gather(
        _review_threads(gitea, number, commented[-REVIEW_LIMIT:], thread.viewer, pull.head_sha),
        _closed_by(gitea, thread.description),
    )
    whole: Thread = replace(
        thread,
        state="merged" if pull.is_merged else thread.state,
        pull=pull,
        closes=closes,
        reviews=tuple(_review(review, thread.viewer) for review in reviews),
        review_threads=threads,
        unfetched=sum(review["comments_count"] for review in commented[:-REVIEW_LIMIT]),
    )
    return whole


def is_submitted(review: Node) -> bool:
    """The list also holds requests for a review, and the token's own draft."""
    return review["state"] in _VERDICTS and bool(review["user"])


async def _conversation(gitea: Gitea, number: int) -> Thread:
    me, issue, comments = await asyncio.gather(
        gitea.viewer(), gitea.get(f"issues/{number}"), gitea.get(f"issues/{number}/comments")
    )
    posts = tuple(_post("comment", node, me, node["created_at"]) for node in comments)
    return Thread(number=number, state=issue["state"], viewer=me, description=_description(issue), comments=posts)


def _description(issue: Node) -> Description:
    """Gitea does not record when the text was edited, so any update, even a new comment, counts as an edit."""
    created_at, updated_at = _time(issue["created_at"]), _time(issue["updated_at"])
    return Description(
        number=issue["number"],
        title=issue["title"],
        body=issue["body"],
        author=from_rest(issue["user"]),
        created_at=created_at,
        edited_at=updated_at if updated_at > created_at else None,
        labels=tuple(label["name"] for label in issue["labels"] or ()),
    )


async def _closed_by(gitea: Gitea, pull: Description) -> tuple[LinkedIssue, ...]:
    """The API does not list them, so they are read from the text: this repository's, after the usual keywords."""

    async def linked(number: str) -> LinkedIssue | None:
        try:
            issue = await gitea.get(f"issues/{number}")
        except (Forbidden, NotFound):
            return None
        # Whoever can read the pull request can read an issue beside it.
        return None if issue["pull_request"] else LinkedIssue(gitea.job.repository, False, _description(issue))

    numbers = list(dict.fromkeys(_CLOSES.findall(f"{pull.title}\n{pull.body}")))[:CLOSED_LIMIT]
    return tuple(filter(None, await asyncio.gather(*map(linked, numbers))))


async def _pull_request(gitea: Gitea, number: int) -> PullRequest:
    node, commits = await asyncio.gather(gitea.get(f"pulls/{number}"), gitea.count(f"pulls/{number}/commits"))
    pull = replace(read_pull(translated(node)), commit_count=commits)
    return replace(pull, fork_pushed_at=await _pushed_at(gitea, number, pull.head_sha)) if pull.is_fork else pull


async def _pushed_at(gitea: Gitea, number: int, head: str) -> datetime:
    """The timeline lags behind, so a push that it does not list yet is taken to have happened just now."""
    pushes = [entry for entry in await gitea.get(f"issues/{number}/timeline") or () if entry["type"] == "pull_push"]
    if pushes and head in (json.loads(pushes[-1]["body"]).get("commit_ids") or ()):
        return datetime.fromisoformat(pushes[-1]["created_at"])
    return datetime.now(UTC)


def _post(kind: PostKind, node: Node, me: Account, created: str) -> Post:
    author, created_at, updated_at = from_rest(node["user"]), _time(created), _time(node["updated_at"])
    return Post(
        kind=kind,
        id=node["id"],
        author=author,
        body=node["body"],
        created_at=created_at,
        edited_at=updated_at if updated_at > created_at else None,
        url=node["html_url"],
        is_own=is_same(author, me),
    )


def _review(node: Node, me: Account) -> Post:
    # `submitted_at` is when the draft was begun. What counts is when others could read it.
    post = _post("review", node, me, node["updated_at"])
    verdict = "DISMISSED" if node["dismissed"] else _VERDICTS[node["state"]]
    return replace(post, verdict=verdict, commit=node["commit_id"])


async def _review_threads(
    gitea: Gitea, number: int, reviews: Sequence[Node], me: Account, head: str
) -> tuple[ReviewThread, ...]:
    """Comments have no parent, so those on one line form a thread. A finding always starts a new thread."""
    lists = await asyncio.gather(*(gitea.get(f"pulls/{number}/reviews/{review['id']}/comments") for review in reviews))
    comments = [(node, review) for review, nodes in zip(reviews, lists, strict=True) for node in nodes]
    threads: dict[str, ReviewThread] = {}
    newest: dict[tuple[str, int, int], ReviewThread] = {}
    for node, review in sorted(comments, key=lambda pair: pair[0]["id"]):
        post = _post("inline", node, me, max(node["created_at"], review["updated_at"], key=_time))
        post = replace(post, commit=review["commit_id"], review_id=review["id"])
        place = (node["path"], node["position"], node["original_position"])
        joins = place in newest and not (post.is_own and is_finding(post))
        thread = newest[place] if joins else _new_thread(node, review["commit_id"] == head)
        newest[place] = threads[thread.id] = replace(thread, posts=(*thread.posts, post))
    return tuple(await asyncio.gather(*(_with_thumbs_down(gitea, thread) for thread in threads.values())))


async def _with_thumbs_down(gitea: Gitea, thread: ReviewThread) -> ReviewThread:
    """Reactions take a request for each comment, so only those of open findings are fetched."""
    if thread.is_resolved or not (thread.posts[0].is_own and is_finding(thread.posts[0])):
        return thread
    reactions = await gitea.find(f"issues/comments/{thread.id}/reactions") or ()
    return replace(thread, thumbs_down=tuple(each["user"]["login"] for each in reactions if each["content"] == "-1"))


def _new_thread(node: Node, is_on_head: bool) -> ReviewThread:
    """Gitea does not follow a line through later commits."""
    line = node["position"] or node["original_position"] or None
    return ReviewThread(
        id=str(node["id"]),
        path=node["path"],
        line=line if is_on_head else None,
        original_line=line,
        side="LEFT" if node["original_position"] else "RIGHT",
        hunk=node["diff_hunk"],
        is_resolved=bool(node["resolver"]),
    )


def _time(text: str) -> datetime:
    return datetime.fromisoformat(text).astimezone(UTC)


def translated(pull: Mapping[str, Any]) -> dict[str, Any]:
    """With the head that GitHub would report.

    Anyone who can read a repository can open a pull request by pushing to `refs/for/BRANCH`. Its head is said to be in
    the repository, but is no more to be trusted than a fork's. A deleted branch looks alike, and keeps its label.
    """
    head = pull["head"]
    if not head["ref"].startswith("refs/pull/"):
        return dict(pull)
    was_deleted = head.get("label") and pull["state"] != "open"
    return {**pull, "head": head | ({"ref": head["label"]} if was_deleted else {"repo": None})}


def has_branch_here(pull: Mapping[str, Any]) -> bool:
    source = translated(pull)["head"]["repo"]
    return bool(source) and source["full_name"] == pull["base"]["repo"]["full_name"]
