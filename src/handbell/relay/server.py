"""The relay: a proxy that holds the credentials, and adds them to the requests that carry this run's placeholders."""

import json
import socket
import sys
import tempfile
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import httpx2
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.types import Receive, Scope, Send

from handbell.auth.model import ANTHROPIC
from handbell.auth.tokens import Token
from handbell.domain.errors import Problem
from handbell.domain.origin import Origin
from handbell.forge.write_gate import WriteGate
from handbell.policy.writes import Refusal
from handbell.relay.call import Call
from handbell.relay.forge import ForgeRouter
from handbell.relay.model import MODEL, ModelRouter
from handbell.relay.proxy import Listener, Proxy, Upstream, not_allowed
from handbell.relay.trust import Trust
from handbell.runner.processes import Processes
from handbell.runner.services import Services

_ANTHROPIC = Origin.of(ANTHROPIC)
# Go's proxy sends large downloads here. The relay follows, since anyone can have a bucket on that host.
_GO_STORAGE = "https://storage.googleapis.com/proxy-golang-org-prod/"


class Relay:
    """It serves the forge's hosts unless it is `bypassed`, and the model's once it has been given a `model`."""

    def __init__(
        self, services: Services, token: Token | None, gate: WriteGate | None, processes: Processes, *, bypassed: bool
    ) -> None:
        self.job, self.secrets, self.processes, self._services = services.job, services.secrets, processes, services
        self._socket = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self._own = Origin.of(self.url)
        self.forge = ForgeRouter(gate, token, processes, self.url) if gate and token else None
        self.model: ModelRouter | None = None
        self.forge_origins = self.forge.origins if self.forge and not bypassed else set()
        self.origins = {*self.forge_origins, _ANTHROPIC}
        self.trust = Trust(self.job, {origin.host for origin in self.origins})
        self.upstream = Upstream(dict(self.job.environment))
        self.proxy = Proxy(self._app, self._serves, self.trust.context, self.upstream, self._warn_of_distrust)

    async def start(self, cleanup: AsyncExitStack) -> None:
        cleanup.push_async_callback(self.proxy.stop)
        await self.proxy.listen(self._socket, Listener())

    async def listen_for_gh(self, cleanup: AsyncExitStack, *, in_sandbox: bool) -> dict[str, str]:
        """The variable that leads gh to a socket, through which it reaches no other host, if it cannot use the proxy.

        gh trusts only the system's store on macOS and Windows, speaks only HTTPS on 443, and never proxies loopback.
        """
        server = Origin.of(self.job.server_url)
        is_unusual = sys.platform == "darwin" or server.is_loopback or server != Origin("https", server.host, 443)
        if sys.platform == "win32" or not (self.forge_origins and is_unusual):
            return {}
        # Not in the run's folder or in TMPDIR, whose paths may be longer than a socket's can be.
        temporary = tempfile.TemporaryDirectory(prefix="handbell-", dir="/tmp", ignore_cleanup_errors=True)
        folder = cleanup.enter_context(temporary)
        settings = {"version": "1", "http_unix_socket": f"{folder}/gh"}
        Path(folder, "config.yml").write_text(json.dumps(settings), encoding="utf-8")
        unix = socket.create_server(settings["http_unix_socket"], family=socket.AF_UNIX)
        await self.proxy.listen(unix, Listener(lambda host, port: "refuse", in_sandbox=in_sandbox, for_gh=True))
        return {"GH_CONFIG_DIR": folder}

    def _serves(self, origin: Origin) -> bool:
        return origin == self._own or origin in self.forge_origins or (origin == _ANTHROPIC and bool(self.model))

    def _warn_of_distrust(self, host: str) -> None:
        self._services.log.warning(
            f"A program of the agent's did not accept the relay's certificate for {host}. "
            "Make it trust the file in $SSL_CERT_FILE, or set `bypass_relay`."
        )

    async def _app(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with AsyncExitStack() as resources:
            try:
                call = Call(Request(scope, receive), self._services.http, resources)
            except ValueError:
                await PlainTextResponse("handbell: The request names no HTTP address.", 400)(scope, receive, send)
                return
            if call.listener.for_gh:  # through its socket gh names only the host
                server = Origin.of(self.job.server_url)
                call.move_to(server if call.origin.host == server.host else Origin("https", call.origin.host, 443))
            if not call.listener.in_sandbox and any(each.in_sandbox and not each.for_gh for each in self.proxy.servers):
                call.author = "tool"  # the agent's commands are all inside
            with suppress(ClientDisconnect):
                answer = await self._answer(call)
                await call.body.discard()  # a client that is still sending does not listen
                await answer(scope, receive, send)

    async def _answer(self, call: Call) -> Response:
        for_model = call.origin == _ANTHROPIC or (call.origin == self._own and call.path.startswith(f"{MODEL}/"))
        try:
            if self.model and for_model:
                return await self.model.answer(call, at_relay=call.origin == self._own)
            if self.forge and self.forge_origins and self._serves(call.origin):
                return await self.forge.answer(call)
            return await self._for_another_host(call)
        except Refusal as refusal:
            reason, status = str(refusal), refusal.status
        except (RecursionError, httpx2.InvalidURL):
            reason, status = "The request is nested too deeply, or its address is malformed.", 400
        except httpx2.RequestError as error:
            reason, status = f"No answer from {error.request.url.host}: {str(error) or type(error).__name__}", 502
        except Problem as problem:  # a credential could not be had, or the forge could not be asked
            reason, status = str(problem), 401 if for_model else 502
        except Exception as error:
            reason, status = f"The relay failed with {error!r}.", 500
        return _failure(call, f"handbell: {self.secrets.redact(reason)}", status, for_model=for_model)

    async def _for_another_host(self, call: Call) -> Response:
        access = "refuse" if call.origin == self._own else call.listener.access(call.origin)
        if access == "refuse":
            raise Refusal(not_allowed(call.origin))
        if access == "read" and not call.is_read:
            raise Refusal(f"{call.origin.host} may only be read, unless the workflow names it in `allowed_hosts`.")
        return await call.follow_redirects(await call.forward(), lambda url: url.startswith(_GO_STORAGE))


def _failure(call: Call, message: str, status: int, *, for_model: bool) -> Response:
    """The message in the form that the client shows."""
    if for_model:
        kind = {401: "authentication_error", 502: "api_error"}.get(status, "invalid_request_error")
        headers = {"x-should-retry": "true" if status == 502 else "false"}
        return JSONResponse({"type": "error", "error": {"type": kind, "message": message}}, status, headers)
    if call.headers.get("user-agent", "").startswith("git/"):
        return PlainTextResponse(message, status)
    return JSONResponse({"message": message}, status)
