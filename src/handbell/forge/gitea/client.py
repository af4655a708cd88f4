"""Gitea's REST API."""

from collections.abc import AsyncIterator
from itertools import count
from typing import Any

import httpx2

from handbell.domain.thread import Account
from handbell.forge.answers import rest_value
from handbell.forge.client import ITEM_LIMIT, Client
from handbell.forge.shapes import from_rest

PAGE_SIZE = 50


class Gitea(Client):
    async def viewer(self) -> Account:
        return from_rest(await self.get("/user"))

    async def pages(self, path: str, *, key: str | None = None, limit: int = ITEM_LIMIT, **params: Any) -> list[Any]:
        # Some lists have no `Link`, some come whole, and a server may be set to smaller pages. The count is reliable.
        items: list[Any] = []
        for number in count(1):
            url = self._url(path, {"limit": min(limit, PAGE_SIZE), "page": number, **params})
            body, headers = await self._read(url, lambda response: (rest_value(response), response.headers))
            page = (body[key] if key else body) or []
            items += page
            total = (body.get("total_count") if key else None) or headers.get("x-total-count", limit)
            if not page or len(items) >= min(limit, int(total)):
                break
        return items[:limit]

    async def count(self, path: str) -> int:
        url = self._url(path, {"limit": 1, "files": False, "verification": False})
        return await self._read(url, lambda response: int(response.headers.get("x-total-count", 0)))

    async def download(self, url: str) -> AsyncIterator[bytes]:
        """A file on this server. A redirect to its object storage is followed without the token."""
        headers = {"Authorization": f"Bearer {await self._credential.token()}"}
        async with self.http.stream("GET", url, headers=headers, follow_redirects=True) as response:
            if not response.is_success:
                await response.aread()
                raise self._refusal(response)
            async for chunk in response.aiter_bytes():
                yield chunk

    def _remedy_for_403(self, request: httpx2.Request, detail: str) -> str:
        return "Unlock the conversation." if "locked" in detail else self.job.platform.grant
