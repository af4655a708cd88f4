"""A GitHub on loopback, laid out like Enterprise Server."""

from collections.abc import Sequence
from pathlib import Path

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from handbell.rehearsal.call import ApiCall
from handbell.rehearsal.graph.endpoint import answer_graphql
from handbell.rehearsal.records import ApiError
from handbell.rehearsal.repository import Repository
from handbell.rehearsal.rest import credentials, git_data, issues, pulls, storage
from handbell.rehearsal.rest.routing import Route, dispatch
from handbell.rehearsal.server import LocalServer
from handbell.rehearsal.smart_http import SERVICES, serve_git


class LocalGitHub(Repository, LocalServer):
    """Serves from the moment it is made until its `with` block ends. The repository starts without commits."""

    routes: Sequence[Route] = (*issues.route, *pulls.route, *git_data.route, *credentials.route, *storage.route)

    def __init__(self, folder: Path, name: str = "acme/widgets", default_branch: str = "main") -> None:
        Repository.__init__(self, folder, name, default_branch)
        LocalServer.__init__(self, self.app)
        self.api_url = f"{self.url}/api/v3"
        self.graphql_url = f"{self.url}/api/graphql"
        self.oidc_url = f"{self.url}/_services/token?api-version=2.0"

    async def app(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, path = Request(scope, receive), scope["path"].removeprefix("/api/v3")
        body = b"" if path.endswith(SERVICES) else await request.body()
        call = ApiCall(self, request.method, path, dict(request.query_params), request.headers, body)
        self.catch_up()
        response = await self.answer(request, call)
        await response(scope, receive, send)

    async def answer(self, request: Request, call: ApiCall) -> Response:
        try:
            if call.path.endswith(SERVICES):
                return await serve_git(call.repo, request, call.token)
            if str(call) == "POST /api/graphql":
                return JSONResponse(answer_graphql(self, call.caller, call.json))
            return dispatch(self.routes, call)
        except ApiError as refusal:
            details = {"errors": refusal.errors} if refusal.errors else {}
            return JSONResponse({"message": refusal.message, **details}, refusal.status)
        except Exception as error:
            return JSONResponse({"message": f"The local GitHub could not make sense of {call}: {error!r}"}, 422)
