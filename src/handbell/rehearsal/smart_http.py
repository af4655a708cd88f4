"""git over HTTP, answered by `git http-backend`."""

import asyncio
from collections.abc import AsyncIterator

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from handbell.rehearsal.bare import git_variables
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

    backend = await _start_backend(repo, request, service)
    assert backend.stdin and backend.stdout
    try:
        async for chunk in request.stream():
            if chunk:  # a GET's is empty, and by then the backend may have ended
                backend.stdin.write(chunk)
                await backend.stdin.drain()
    finally:
        backend.stdin.close()
    head = (await backend.stdout.readuntil(b"\r\n\r\n")).decode().strip()
    headers = dict(line.split(": ", 1) for line in head.splitlines())
    status = int(headers.pop("Status", "200")[:3])
    if not is_push:
        return StreamingResponse(_output(backend), status, headers)
    # Whoever has seen a push succeed must find the pull requests moved.
    report, _ = await backend.communicate()
    repo.follow_branches()
    return Response(report, status, headers)


async def _start_backend(repo: Repository, request: Request, service: str) -> asyncio.subprocess.Process:
    variables = git_variables() | {
        "GIT_PROJECT_ROOT": str(repo.git.path),
        "GIT_HTTP_EXPORT_ALL": "1",
        "PATH_INFO": service,
        "REQUEST_METHOD": request.method,
        "QUERY_STRING": request.url.query,
        "CONTENT_TYPE": request.headers.get("content-type", ""),
        "HTTP_CONTENT_ENCODING": request.headers.get("content-encoding", ""),
        "GIT_PROTOCOL": request.headers.get("git-protocol", ""),
    }
    pipe = asyncio.subprocess.PIPE
    return await asyncio.create_subprocess_exec(
        "git", "http-backend", env=variables, stdin=pipe, stdout=pipe, stderr=asyncio.subprocess.DEVNULL
    )


async def _output(backend: asyncio.subprocess.Process) -> AsyncIterator[bytes]:
    assert backend.stdout
    while chunk := await backend.stdout.read(65_536):
        yield chunk
    await backend.wait()
