"""git over HTTP, answered by `git http-backend`."""

import asyncio
from subprocess import CalledProcessError

from starlette.requests import Request
from starlette.responses import Response

from handbell.rehearsal.records import ApiError
from handbell.rehearsal.repository import Repository

SERVICES = ("/info/refs", "/git-upload-pack", "/git-receive-pack")


async def serve_git(repo: Repository, request: Request, token: str) -> Response:
    service = next(service for service in SERVICES if request.url.path.endswith(service))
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
