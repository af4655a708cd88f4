"""A GitHub on loopback, laid out like Enterprise Server."""

import asyncio
import re
from pathlib import Path
from typing import Any, Self

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from handbell.rehearsal.graph.endpoint import answer_graphql
from handbell.rehearsal.records import ApiError
from handbell.rehearsal.repository import Repository
from handbell.rehearsal.rest import actions, credentials, git_data, issues, pulls, storage
from handbell.rehearsal.rest.routing import RestCall, dispatch
from handbell.rehearsal.server import LocalServer
from handbell.rehearsal.smart_http import SERVICES, serve_git
from handbell.rehearsal.traffic import Fault, Seen

_ROUTES = [route for module in (issues, pulls, git_data, actions, credentials, storage) for route in module.route.all]


class LocalGitHub(Repository):
    """Serves from the moment it is made until its `with` block ends. The repository starts without commits."""

    def __init__(self, folder: Path, name: str = "acme/widgets", default_branch: str = "main") -> None:
        super().__init__(folder, name, default_branch)
        self.requests: list[Seen] = []
        self.faults: list[Fault] = []
        self.latency = 0.0
        self._folder = folder
        self._others: list[Repository] = []
        self._server = LocalServer(self.app)
        self.url = self._server.url
        self.api_url = f"{self.url}/api/v3"
        self.graphql_url = f"{self.url}/api/graphql"
        self.oidc_url = f"{self.url}/_services/token?api-version=2.0"
        self.exchange_url = f"{self.url}/api/github/github-app-token-exchange"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._server.stop()

    def add_repository(self, name: str) -> Repository:
        """Another repository on this server, served by git and REST. The same tokens open it."""
        other = Repository(self._folder, name, self.default_branch)
        other.url, other.tokens = self.url, self.tokens
        self._others.append(other)
        return other

    def fail(self, pattern: str = "", status: int | None = 502, **how: Any) -> Fault:
        """Makes a request fail: `fail("POST .*/comments", 502, after=True)`. `how` is any other field of a `Fault`."""
        self.faults.append(Fault(pattern=pattern, status=status, **how))
        return self.faults[-1]

    def seen(self, pattern: str = "") -> list[Seen]:
        """The requests so far whose `METHOD /path` contains `pattern`."""
        return [request for request in self.requests if re.search(pattern, str(request))]

    @property
    def writes(self) -> list[Seen]:
        return [request for request in self.requests if request.is_write]

    async def app(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        path = scope["path"].removeprefix("/api/v3")
        seen = Seen(method=request.method, path=path, query=dict(request.query_params), headers=request.headers)
        if not path.endswith(SERVICES):
            seen.body = await request.body()
        self.requests.append(seen)
        self.catch_up()
        await asyncio.sleep(self.latency)
        faults = [fault for fault in self.faults if fault.applies_to(seen)]
        response = await (self._inject(faults[0], request, seen) if faults else self._answer(request, seen))
        seen.status = response.status_code
        await response(scope, receive, send)

    async def _inject(self, fault: Fault, request: Request, seen: Seen) -> Response:
        answer = await self._answer(request, seen) if fault.after else None
        if fault.then:
            await asyncio.to_thread(fault.then)
        await asyncio.sleep(fault.delay)
        if fault.status is None:
            return answer or await self._answer(request, seen)
        if fault.status == 0:
            return Response(headers={"Content-Length": "1"})  # with no body to send, the server hangs up
        return JSONResponse(fault.json or {"message": "Injected fault"}, fault.status, fault.headers)

    async def _answer(self, request: Request, seen: Seen) -> Response:
        repo = next((other for other in self._others if f"/{other.name}" in seen.path), self)
        try:
            if seen.path.endswith(SERVICES):
                return await serve_git(repo, request, seen.token)
            if str(seen) == "POST /api/graphql":
                return JSONResponse(answer_graphql(self, self.authenticate(seen.token), seen.json))
            return dispatch(_ROUTES, RestCall(repo, seen))
        except ApiError as refusal:
            details = {"errors": refusal.errors} if refusal.errors else {}
            return JSONResponse({"message": refusal.message, **details}, refusal.status)
        except Exception as error:
            return JSONResponse({"message": f"The local GitHub could not make sense of {seen}: {error!r}"}, 422)
