"""The calls that are the same on every forge whose REST API is modelled on GitHub's."""

import time
from abc import abstractmethod
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Generic, TypeVar
from urllib.parse import quote

from handbell.domain.thread import Account, Comment, CommentKind
from handbell.forge.client import Client
from handbell.forge.errors import Forbidden, Invalid, NotFound
from handbell.forge.protocol import Forge
from handbell.forge.shapes import from_rest, is_same
from handbell.text.split import BODY_LIMIT

SEARCH_LIMIT = 10_000  # comments to look through for one whose answer was lost

_COLLECTIONS = {"comment": "issues", "inline": "pulls"}

C = TypeVar("C", bound=Client)


class RestForge(Forge, Generic[C]):
    def __init__(self, client: C) -> None:
        self.client = client
        self.job = client.job

    def of_repository(self, repository: str) -> Forge:
        return type(self)(self.client.of_repository(repository))

    def for_tools(self) -> Forge:
        return type(self)(self.client.for_tools())

    async def viewer(self) -> Account:
        return await self.client.viewer()

    async def find_account(self, login: str) -> Account | None:
        user = await self.client.find(f"/users/{quote(login, safe='')}")
        return from_rest(user) if user else None

    async def can_write(self, login: str) -> bool | None:
        """GitHub reports `maintain` and custom roles as the role that they are based on."""
        try:
            answer = await self.client.find(f"collaborators/{quote(login, safe='')}/permission")
        except Forbidden:
            return None
        return answer is not None and answer["permission"] in ("owner", "admin", "write")

    async def is_pull(self, number: int) -> bool:
        return bool((await self.client.get(f"issues/{number}")).get("pull_request"))

    async def post_comment(self, number: int, body: str, *, reply_to: int | None = None) -> Comment:
        kind: CommentKind = "inline" if reply_to else "comment"
        listing = f"{_COLLECTIONS[kind]}/{number}/comments"
        sent = time.monotonic()

        async def find_existing() -> Any:
            me = await self.viewer()
            # The same text may have been posted before. Ours is newer than the request, and not yet known to this run.
            since = datetime.fromtimestamp(self.client.time_at(sent), UTC)
            recent = await self.client.pages(listing, limit=SEARCH_LIMIT, since=f"{since:%Y-%m-%dT%H:%M:%SZ}")
            matches = [
                comment
                for comment in recent
                if comment["id"] not in self.client.posted
                and datetime.fromisoformat(comment["created_at"]) >= since
                and is_same(from_rest(comment["user"]), me)
                and comment.get("in_reply_to_id") == reply_to
                and comment["body"].split() == body.split()
            ]
            return matches[-1] if matches else None

        path = f"{listing}/{reply_to}/replies" if reply_to else listing
        posted = await self.client.write("POST", path, {"body": body}, find_existing=find_existing)
        comment = Comment(posted.get("id", 0), kind, posted.get("html_url", ""))
        self.client.posted.add(comment.id)
        return comment

    async def edit_comment(self, comment: Comment, body: str, *, retry: bool = True) -> Comment:
        edited = await self.client.write("PATCH", _path(comment), {"body": body}, retry=retry)
        return Comment(comment.id, comment.kind, edited.get("html_url", comment.url))

    async def delete_comment(self, comment: Comment) -> None:
        with suppress(NotFound):
            await self.client.write("DELETE", _path(comment))

    async def _react_to_comment(self, comment: Comment) -> None:
        await self.client.write("POST", f"{_path(comment)}/reactions", {"content": "eyes"}, retry=False)

    @abstractmethod
    async def _pulls_from(self, branch: str, state: str) -> list[Any]:
        """The pull requests whose head is that branch of this repository."""

    async def _open_or_update(self, head: str, base: str, title: str, body: str, draft: bool) -> dict[str, Any]:
        """Returns the pull request, which is empty if the gate withheld its opening.

        One that is open already keeps its title, base, state and text, which people may have changed. If the token's
        account opened it, `body` is added to its text.
        """

        async def find() -> Any:
            pulls = await self._pulls_from(head, "open")
            return min(pulls, key=lambda pull: pull["base"]["ref"] != base, default=None)

        if pull := await find():
            text = _with_addition(pull["body"] or "", body)
            if text and is_same(from_rest(pull["user"]), await self.viewer()):
                await self.client.write("PATCH", f"pulls/{pull['number']}", {"body": text})
            return dict(pull)
        fields = {"head": head, "base": base, "title": title, "body": body, "draft": draft}
        try:
            pull = await self.client.write("POST", "pulls", fields, find_existing=find, shown=f"**{title}**\n\n{body}")
        except Invalid:
            if not (pull := await find()):  # else it was opened meanwhile
                raise
        return dict(pull)

    async def default_branch(self) -> str:
        return str((await self.client.get(""))["default_branch"])

    async def branch_tip(self, branch: str) -> str | None:
        return await self.ref_tip(f"refs/heads/{branch}")


def _path(comment: Comment) -> str:
    return f"{_COLLECTIONS[comment.kind]}/comments/{comment.id}"


def _with_addition(old: str, new: str) -> str:
    """Empty if there is nothing to add, or no room. The first paragraph, which links the issue, is needed once."""
    link, _, rest = new.partition("\n\n")
    addition = rest if link in old else new
    text = f"{old}\n\n---\n\n{addition}" if old.strip() else new
    return text if addition not in old and len(text.encode()) <= BODY_LIMIT else ""
