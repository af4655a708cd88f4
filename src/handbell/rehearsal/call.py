"""One request to the local GitHub, and how the function that answers it is found."""

import base64
import json
import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar
from urllib.parse import urlencode

from starlette.responses import JSONResponse, Response

from handbell.rehearsal import shapes
from handbell.rehearsal.records import ApiError, Issue, Post, Token
from handbell.rehearsal.repository import Repository

Handler = TypeVar("Handler", bound=Callable[..., Any])
Route = tuple[str, str | None, Callable[..., Any]]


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

    def issue(self, number: str | int) -> Issue:
        """An issue or a pull request, if the caller has the permission for its kind."""
        issue = self.repo.issue(number)
        self.caller.require(issue.scope, write=self.is_write)
        return issue

    def permitted(self, post: Post) -> Post:
        self.issue(post.issue.number)
        return post

    def accepts(self, *formats: str) -> bool:
        return any(name in self.headers.get("accept", "") for name in formats)

    def page(self, items: list[Any], key: str = "") -> Response:
        """The page of `items` that was asked for, as a list or under `key`, with links to the others."""
        size, number = min(int(self.query.get("per_page", 30)), 100), int(self.query.get("page", 1))
        last = math.ceil(len(items) / size)
        address = f"{self.repo.url}/api/v3{self.path}"
        pages = {"next": number + 1, "last": last} if number < last else {}
        links = [f'<{address}?{urlencode({**self.query, "page": n})}>; rel="{name}"' for name, n in pages.items()]
        shown = [shapes.of(self.repo, item) for item in items[(number - 1) * size : number * size]]
        body = {"total_count": len(items), key: shown} if key else shown
        return JSONResponse(body, headers={"Link": ", ".join(links)} if links else None)


class Routes(list[Route]):
    """A module's routes. In a pattern, `~` stands for the repository and each group is an argument.

    `scope` is the permission that the route needs. If it is empty any token will do, and if it is None none is needed.
    """

    def __call__(self, pattern: str, scope: str | None = "") -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            self.append((pattern, scope, handler))
            return handler

        return register

    def table(self, scope: str | None, handlers: Mapping[str, Callable[..., Any]]) -> None:
        """For routes whose answer is one expression."""
        self.extend((pattern, scope, handler) for pattern, handler in handlers.items())


def dispatch(routes: Iterable[Route], call: ApiCall) -> Response:
    """A handler returns a response, JSON, a record, a list of those to page through, or nothing."""
    line = re.sub(rf"(?i) /repos/{re.escape(call.repo.name)}(?=/|$)", " ~", str(call))
    for pattern, scope, handler in routes:
        if match := re.fullmatch(pattern, line):
            if scope is not None:
                call.caller.require(scope, write=call.is_write)
            answer = handler(call, *match.groups())
            if answer is None or isinstance(answer, Response):
                return answer or Response(status_code=204)
            if isinstance(answer, list):
                return call.page(answer)
            return JSONResponse(shapes.of(call.repo, answer), 201 if call.method == "POST" else 200)
    raise ApiError(404, f"The local GitHub does not serve {call}.")
