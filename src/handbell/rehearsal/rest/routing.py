"""Finds the function that answers a REST request, and turns what it returns into a response."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import urlencode

from starlette.responses import JSONResponse, Response

from handbell.rehearsal.records import ApiError, Token
from handbell.rehearsal.repository import Repository
from handbell.rehearsal.traffic import Seen

Handler = TypeVar("Handler", bound=Callable[..., Any])


@dataclass(frozen=True)
class RestCall:
    repo: Repository
    request: Seen

    @property
    def token(self) -> Token:
        return self.repo.authenticate(self.request.token)

    @property
    def login(self) -> str:
        return self.token.user.login

    @property
    def json(self) -> Any:
        return self.request.json

    @property
    def query(self) -> Mapping[str, str]:
        return self.request.query

    def accepts(self, *formats: str) -> bool:
        return any(name in self.request.headers.get("accept", "") for name in formats)

    def page(self, items: list[Any], key: str = "") -> Response:
        """The page of `items` that was asked for, as a list or under `key`, with links to the others."""
        size, number = min(int(self.query.get("per_page", 30)), 100), int(self.query.get("page", 1))
        last = math.ceil(len(items) / size)
        address = f"{self.repo.url}/api/v3{self.request.path}"
        pages = {"next": number + 1, "last": last} if number < last else {}
        links = [f'<{address}?{urlencode({**self.query, "page": n})}>; rel="{name}"' for name, n in pages.items()]
        shown = items[(number - 1) * size : number * size]
        body = {"total_count": len(items), key: shown} if key else shown
        return JSONResponse(body, headers={"Link": ", ".join(links)} if links else None)


@dataclass(frozen=True)
class Endpoint:
    pattern: str
    scope: str | None  # the permission that it takes; None if it needs no token
    handler: Callable[..., Any]


class Routes:
    """Collects a module's routes. In a pattern, `~` stands for the repository and each group is an argument."""

    def __init__(self) -> None:
        self.all: list[Endpoint] = []

    def __call__(self, pattern: str, scope: str | None = "") -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            self.all.append(Endpoint(pattern, scope, handler))
            return handler

        return register


def dispatch(routes: Iterable[Endpoint], call: RestCall) -> Response:
    line = re.sub(rf"(?i) /repos/{re.escape(call.repo.name)}(?=/|$)", " ~", str(call.request))
    for route in routes:
        if match := re.fullmatch(route.pattern, line):
            if route.scope is not None:
                token = call.token
                if route.scope:
                    token.require(route.scope, write=call.request.is_write)
            answer = route.handler(call, *match.groups())
            if answer is None:
                return Response(status_code=204)
            status = 201 if call.request.method == "POST" else 200
            return answer if isinstance(answer, Response) else JSONResponse(answer, status)
    raise ApiError(404, f"The local GitHub does not serve {call.request}.")
