"""Reads pull requests, and opens one for a branch unless it has one already."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from handbell.domain.thread import PullRequest
from handbell.forge.accounts import from_rest, is_same
from handbell.forge.client import Client
from handbell.forge.errors import Invalid
from handbell.text.split import BODY_LIMIT


def read_pull(pull: Mapping[str, Any]) -> PullRequest:
    head, base = pull["head"], pull["base"]
    source = head["repo"]["full_name"] if head["repo"] else ""
    return PullRequest(
        head_ref=head["ref"],
        head_sha=head["sha"],
        base_ref=base["ref"],
        is_open=pull["state"] == "open",
        is_merged=bool(pull["merged_at"]),
        is_fork=source != base["repo"]["full_name"],
        head_repository=source,
        base_sha=base["sha"],
        is_draft=bool(pull.get("draft")),
        additions=pull.get("additions") or 0,
        deletions=pull.get("deletions") or 0,
        file_count=pull.get("changed_files") or 0,
    )


async def open_or_update(
    client: Client,
    already_open: Callable[[], Awaitable[list[Any]]],
    *,
    head: str,
    base: str,
    title: str,
    body: str,
    draft: bool,
) -> Mapping[str, Any]:
    """Returns the pull request, or nothing when a dry run would have opened it.

    `already_open` lists the branch's open pull requests. Such a one keeps its title, base, state and text, which people
    may have changed. If the token's account opened it, `body` is added to its text.
    """

    async def find() -> Any:
        pulls = await already_open()
        return min(pulls, key=lambda pull: pull["base"]["ref"] != base, default=None)

    if pull := await find():
        text = _with_addition(pull["body"] or "", body)
        if text and is_same(from_rest(pull["user"]), await client.viewer()):
            await client.write("PATCH", f"pulls/{pull['number']}", {"body": text})
    else:
        fields = {"head": head, "base": base, "title": title, "body": body, "draft": draft}
        try:
            pull = await client.write("POST", "pulls", fields, find_existing=find, shown=f"**{title}**\n\n{body}")
        except Invalid:
            if not (pull := await find()):  # else it was opened meanwhile
                raise
    return dict(pull)


def _with_addition(old: str, new: str) -> str:
    """Empty if there is nothing to add, or no room. The first paragraph, which links the issue, is needed once."""
    link, _, rest = new.partition("\n\n")
    addition = rest if link in old else new
    text = f"{old}\n\n---\n\n{addition}" if old.strip() else new
    return text if addition not in old and len(text.encode()) <= BODY_LIMIT else ""
