"""GitHub's REST and GraphQL APIs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import httpx2

from handbell.domain.thread import Account
from handbell.domain.write import Write
from handbell.forge.answers import redirect_target, rest_value
from handbell.forge.client import ITEM_LIMIT, Client
from handbell.forge.github.answers import from_graphql, graphql_value, remedy_for_refusal

PAGE_SIZE = 100

_DOCUMENTS = {
    path.stem: path.read_text(encoding="utf-8") for path in Path(__file__).with_name("queries").glob("*.graphql")
}


class GitHub(Client):
    STRICT: ClassVar[bool] = False
    HEADERS: ClassVar[Mapping[str, str]] = {
        "Accept": "application/vnd.github+json",
        "X-GitHub-Api-Version": "2022-11-28",
    }

    async def viewer(self) -> Account:
        # REST's `/user` refuses installation tokens; GraphQL answers for all.
        return from_graphql((await self.graphql("viewer"))["viewer"])

    async def pages(self, path: str, *, key: str | None = None, limit: int = ITEM_LIMIT, **params: Any) -> list[Any]:
        url = self._url(path, {"per_page": min(limit, PAGE_SIZE), **params})
        items: list[Any] = []
        while True:
            body, links = await self._read(url, lambda response: (rest_value(response), response.links))
            page = body[key] if key else body
            items += page
            if not page or "next" not in links or len(items) >= limit:
                return items[:limit]
            # Only the query is taken from the link, so it cannot lead the token to another host.
            url = url.copy_with(query=httpx2.URL(links["next"]["url"]).query)

    async def download_link(self, path: str) -> str:
        """Where GitHub sends those who ask for a file. The link is signed, and must not be given the token."""
        return await self._read(self._url(path), redirect_target)

    async def graphql(self, document_name: str, /, **variables: Any) -> Any:
        """Runs `queries/NAME.graphql` and returns its data."""
        document = _DOCUMENTS[document_name]

        async def attempt() -> Any:
            body = {"query": document, "variables": variables}
            response = await self._request("POST", httpx2.URL(self.job.graphql_url), body)
            return graphql_value(response, strict=self.STRICT)

        if not any(line.startswith("mutation") for line in document.splitlines()):
            return await self._with_retries(attempt)
        write = Write(f"GraphQL {document_name}", variables.get("body", ""))
        return await self._through_gate(write, lambda: self._with_retries(attempt, repeatable=False))

    def _remedy_for_403(self, request: httpx2.Request, detail: str) -> str:
        return remedy_for_refusal(request, detail)


class StrictGitHub(GitHub):
    STRICT = True
