"""A GitHub on loopback, laid out like Enterprise Server."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from subprocess import CalledProcessError

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from handbell.rehearsal.call import ApiCall, Route, dispatch
from handbell.rehearsal.graph.endpoint import answer_graphql
from handbell.rehearsal.records import ApiError
from handbell.rehearsal.repository import Repository
from handbell.rehearsal.rest import credentials, git_data, issues
from handbell.rehearsal.server import LocalServer

_GIT_SERVICES = ("/info/refs", "/git-upload-pack", "/git-receive-pack")


class LocalGitHub(Repository, LocalServer):
    """Serves from the moment it is made until its `with` block ends. The repository starts without commits."""

    routes: Sequence[Route] = (*issues.route, *git_data.route, *credentials.route)

    def __init__(self, folder: Path, name: str = "acme/widgets", default_branch: str = "main") -> None:
        Repository.__init__(self, folder, name, default_branch)
        LocalServer.__init__(self, self.app)
        self.api_url = f"{self.url}/api/v3"
        self.graphql_url = f"{self.url}/api/graphql"
        self.oidc_url = f"{self.url}/_services/token?api-version=2.0"

    async def app(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, path = Request(scope, receive), scope["path"].removeprefix("/api/v3")
        body = b"" if path.endswith(_GIT_SERVICES) else await request.body()
        call = ApiCall(self, request.method, path, dict(request.query_params), request.headers, body)
        self.catch_up()
        response = await self.answer(request, call)
        await response(scope, receive, send)

    async def answer(self, request: Request, call: ApiCall) -> Response:
        try:
            if call.path.endswith(_GIT_SERVICES):
                return await _serve_git(call.repo, request, call.token)
            if str(call) == "POST /api/graphql":
                return JSONResponse(answer_graphql(self, call.caller, call.json))
            return dispatch(self.routes, call)
        except ApiError as refusal:
            details = {"errors": refusal.errors} if refusal.errors else {}
            return JSONResponse({"message": refusal.message, **details}, refusal.status)
        except Exception as error:
            return JSONResponse({"message": f"The local GitHub could not make sense of {call}: {error!r}"}, 422)


async def _serve_git(repo: Repository, request: Request, token: str) -> Response:
    """git over HTTP, answered by `git http-backend`."""
    service = next(service for service in _GIT_SERVICES if request.url.path.endswith(service))
    if request.url.path.removesuffix(service).removesuffix(".git").casefold() != f"/{repo.name}".casefold():
        return Response("Repository not found.", 404, media_type="text/plain")
    is_push = "git-receive-pack" in str(request.url)
    try:
        if token or is_push or repo.is_private:
            repo.authenticate(token).require("contents", write=is_push)
    except ApiError as refusal:
        text = "Write access to repository not granted." if refusal.status == 403 else "Invalid username or token."
        return Response(text, refusal.status, {"WWW-Authenticate": 'Basic realm="GitHub"'}, "text/plain")

    variables = {
        "GIT_PROJECT_ROOT": str(repo.git.path),
        "GIT_HTTP_EXPORT_ALL": "1",
        "PATH_INFO": service,
        "REQUEST_METHOD": request.method,
        "QUERY_STRING": request.url.query,
        "CONTENT_TYPE": request.headers.get("content-type", ""),
        "HTTP_CONTENT_ENCODING": request.headers.get("content-encoding", ""),
        "GIT_PROTOCOL": request.headers.get("git-protocol", ""),
    }
    try:
        output = await asyncio.to_thread(repo.git.raw, "http-backend", stdin=await request.body(), env=variables)
    except CalledProcessError as error:
        output = error.stdout  # it tells the client what went wrong
    if is_push:
        repo.follow_branches()
    head, _, body = output.partition(b"\r\n\r\n")
    headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
    return Response(body, int(headers.pop("Status", "200")[:3]), headers)
