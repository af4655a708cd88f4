"""One request to the local GitHub."""

import base64
import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlencode

from starlette.responses import JSONResponse, Response

from handbell.rehearsal.records import Token
from handbell.rehearsal.repository import Repository


@dataclass
class ApiCall:
    repo: Repository = field(repr=False)
    method: str
    path: str  # without /api/v3
    query: Mapping[str, str]
    headers: Mapping[str, str] = field(repr=False)
    body: bytes = field(repr=False)  # empty for git, whose bodies are streamed

    def __str__(self) -> str:
        return f"{self.method} {self.path}"

    @property
    def json(self) -> Any:
        return json.loads(self.body or "{}")

    @property
    def token(self) -> str:
        scheme, _, value = self.headers.get("authorization", "").partition(" ")
        return base64.b64decode(value).decode().partition(":")[2] if scheme.lower() == "basic" else value

    @property
    def caller(self) -> Token:
        """Raises GitHub's refusal if the token is not a valid one."""
        return self.repo.authenticate(self.token)

    @property
    def login(self) -> str:
        return self.caller.user.login

    @property
    def is_write(self) -> bool:
        if self.path.endswith("/graphql"):
            return bool(re.search(r"^\s*mutation\b", self.json.get("query", ""), re.MULTILINE))
        return self.method not in ("GET", "HEAD") and not self.path.endswith(("/git-upload-pack", "/objects/batch"))

    def accepts(self, *formats: str) -> bool:
        return any(name in self.headers.get("accept", "") for name in formats)

    def page(self, items: list[Any], key: str = "") -> Response:
        """The page of `items` that was asked for, as a list or under `key`, with links to the others."""
        size, number = min(int(self.query.get("per_page", 30)), 100), int(self.query.get("page", 1))
        last = math.ceil(len(items) / size)
        address = f"{self.repo.url}/api/v3{self.path}"
        pages = {"next": number + 1, "last": last} if number < last else {}
        links = [f'<{address}?{urlencode({**self.query, "page": n})}>; rel="{name}"' for name, n in pages.items()]
        shown = items[(number - 1) * size : number * size]
        body = {"total_count": len(items), key: shown} if key else shown
        return JSONResponse(body, headers={"Link": ", ".join(links)} if links else None)
