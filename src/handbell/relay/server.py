"""The relay: it holds the credentials, and lends them to the requests that carry this run's placeholders."""

import secrets
import socket
import sys
import tempfile
from collections.abc import Awaitable, Callable, Collection
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import httpx2
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.types import Receive, Scope, Send

from handbell.auth.model import ModelAccess
from handbell.domain.errors import Problem
from handbell.domain.job import Job
from handbell.forge.github.client import Credential
from handbell.forge.write_gate import WriteGate
from handbell.policy.writes import Refusal
from handbell.relay import route
from handbell.relay.api import Api
from handbell.relay.call import Call
from handbell.relay.git import GIT, Git
from handbell.relay.lfs import TRANSFERS, Lfs
from handbell.relay.listener import listen
from handbell.relay.model import MODEL, ask_model
from handbell.relay.quarantine import Quarantine
from handbell.relay.route import Route
from handbell.runner.log import Log
from handbell.sandbox.processes import Processes

_USE_TOKEN = "Send $GITHUB_TOKEN, or set `bypass_relay: github` to use a token of your own."


@dataclass(frozen=True)
class GitHubSide:
    credential: Credential
    gate: WriteGate
    api: Api
    git: Git
    lfs: Lfs


class Relay:
    """An async context manager."""

    def __init__(
        self,
        job: Job,
        http: httpx2.AsyncClient,
        *,
        github: Credential | None,
        gate: WriteGate | None,
        log: Log,
        processes: Processes,
        checkout: Path | None,
        bypass: Collection[str],
    ) -> None:
        self.job, self.processes = job, processes
        self.url = ""
        self._http, self._log = http, log
        self._model: ModelAccess | None = None
        self._checkout, self._bypass = checkout, bypass
        self._model_placeholder, self._placeholder = (f"handbell-{secrets.token_hex(20)}" for _ in range(2))
        self._resources = AsyncExitStack()
        self._gh_socket: Path | None = None
        self.github: GitHubSide | None = None
        if github and gate:
            lfs = Lfs(job, github, gate, self._placeholder)
            quarantine = Quarantine(job, processes, gate)
            gate.files_of, gate.placeholders = quarantine.files_of, {self._placeholder, self._model_placeholder}
            self.github = GitHubSide(github, gate, Api(job, github, gate), Git(job, github, gate, lfs, quarantine), lfs)

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as resources:
            # asyncio sets TCP_NODELAY only on a socket that names its protocol.
            port = resources.enter_context(socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP))
            port.bind(("127.0.0.1", 0))
            self.url = f"http://127.0.0.1:{port.getsockname()[1]}"
            await resources.enter_async_context(listen(self._serving(self._on_port), port))
            if self.github and sys.platform != "win32":
                # Not in the run's folder, whose path may be longer than a socket's can be.
                folder = resources.enter_context(
                    tempfile.TemporaryDirectory(prefix="handbell-", ignore_cleanup_errors=True)
                )
                self._gh_socket = Path(folder, "gh")
                unix = resources.enter_context(socket.socket(socket.AF_UNIX))
                unix.bind(str(self._gh_socket))
                await resources.enter_async_context(listen(self._serving(self._on_socket), unix))
            self._resources = resources.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._resources.aclose()

    async def route(self) -> Route:
        """What every child needs to reach GitHub."""
        return route.past_proxy(self.job) | await self._github_route()

    def serve_model(self, model: ModelAccess) -> Route:
        """Opens the way to the model, and returns what Claude Code needs to take it."""
        if model.direct:
            return route.to_provider(model, self._resources)
        self._model = model
        return route.to_model(model, self.url, self._model_placeholder)

    async def _github_route(self) -> Route:
        if not self.github:
            return Route()
        if "github" in self._bypass:
            return route.straight_to_github(self.job, await self.github.credential.token())
        if not self._gh_socket:
            self._log.notice("On Windows gh cannot use the relay. If the agent needs it, set `bypass_relay: github`.")
        api = route.to_api(self.job, self.url, self._gh_socket, self._placeholder, has_checkout=bool(self._checkout))
        return api | await route.to_git(self.job, self.url, self._placeholder, self.processes)

    async def _on_port(self, call: Call) -> Response:
        if call.path.startswith(f"{MODEL}/") and self._model:
            call.require(self._model_placeholder, "Leave the model's credentials as handbell set them.")
            return await ask_model(call, self._model, self._log.redact)
        github = self._authorised(call)
        if call.path.startswith(f"{GIT}/"):
            return await github.git.answer(call, self.url)
        if call.path.startswith(f"{TRANSFERS}/"):
            return await github.lfs.transfer(call)
        return await github.api.for_script(call, self.url)

    async def _on_socket(self, call: Call) -> Response:
        return await self._authorised(call).api.for_gh(call)

    def _authorised(self, call: Call) -> GitHubSide:
        call.require(self._placeholder, _USE_TOKEN)
        assert self.github  # or the placeholder would never have been handed out
        return self.github

    def _serving(
        self, handle: Callable[[Call], Awaitable[Response]]
    ) -> Callable[[Scope, Receive, Send], Awaitable[None]]:
        async def app(scope: Scope, receive: Receive, send: Send) -> None:
            async with AsyncExitStack() as resources:
                call = Call(Request(scope, receive), self._http, resources)
                with suppress(ClientDisconnect):
                    answer = await self._answer(handle, call)
                    await call.body.discard()  # a client that is still sending does not listen
                    await answer(scope, receive, send)

        return app

    async def _answer(self, handle: Callable[[Call], Awaitable[Response]], call: Call) -> Response:
        try:
            return await handle(call)
        except Refusal as refusal:
            reason, status = str(refusal), refusal.status
        except (RecursionError, httpx2.InvalidURL):
            reason, status = "The request is nested too deeply, or its address is malformed.", 400
        except httpx2.RequestError as error:
            reason, status = f"No answer from {error.request.url.host}: {str(error) or type(error).__name__}", 502
        except Problem as problem:  # a credential could not be had, or GitHub could not be asked
            reason, status = str(problem), 401 if call.path.startswith(f"{MODEL}/") else 502
        except Exception as error:
            reason, status = f"The relay failed with {error!r}.", 500
        return _failure(call, f"handbell: {self._log.redact(reason)}", status)


def _failure(call: Call, message: str, status: int) -> Response:
    """The message in the form that the client shows."""
    if call.path.startswith(f"{MODEL}/"):
        kind = {401: "authentication_error", 502: "api_error"}.get(status, "invalid_request_error")
        headers = {"x-should-retry": "true" if status == 502 else "false"}
        return JSONResponse({"type": "error", "error": {"type": kind, "message": message}}, status, headers)
    if call.path.startswith(f"{GIT}/") and "/info/lfs/" not in call.path:
        return PlainTextResponse(message, status)
    return JSONResponse({"message": message}, status)
