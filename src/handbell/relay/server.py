"""The relay: a proxy that holds the credentials, and adds them to the requests that carry this run's placeholders."""

import json
import socket
import sys
import tempfile
from collections.abc import Collection, Mapping
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import httpx2
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.types import Receive, Scope, Send

from handbell.auth.model import ANTHROPIC, ModelAccess
from handbell.auth.tokens import Token
from handbell.domain.errors import Problem
from handbell.domain.job import Job
from handbell.domain.origin import Origin
from handbell.forge.write_gate import WriteGate
from handbell.policy.writes import Refusal
from handbell.relay import java, route
from handbell.relay.call import Call
from handbell.relay.forge import ForgeRouter
from handbell.relay.model import MODEL, ModelRouter
from handbell.relay.proxy import Access, HostPolicy, Proxy, access_to, not_allowed
from handbell.relay.quarantine import Quarantine
from handbell.relay.route import Route
from handbell.relay.tokens import ForgeTokens
from handbell.relay.trust import EXTRA, Trust
from handbell.relay.tunnel import Upstream
from handbell.runner.log import Log
from handbell.runner.processes import Processes
from handbell.secrets.store import Secrets

_ANTHROPIC = Origin.of(ANTHROPIC)
# Go's proxy sends large downloads here. The relay follows, since anyone can have a bucket on that host.
_GO_STORAGE = "https://storage.googleapis.com/proxy-golang-org-prod/"


class Relay:
    """An async context manager."""

    def __init__(
        self,
        job: Job,
        http: httpx2.AsyncClient,
        *,
        token: Token | None,
        gate: WriteGate | None,
        secrets: Secrets,
        log: Log,
        processes: Processes,
        bypass: Collection[str],
    ) -> None:
        self.job, self.processes, self.secrets = job, processes, secrets
        self.folder = job.folder / "relay"
        self.sandbox_env: Mapping[str, str] = {}  # what children get there, in place of `processes.env`
        self.gh_folder: Path | None = None
        services = gate.forge.endpoints if gate and "github" not in bypass else {}
        registries = [url for url, service in services.items() if service == "packages"]
        self.trust = Trust(job, self.folder, for_java=java.builds_with(registries, job))
        self._http, self._log, self._bypass = http, log, bypass
        self.upstream = Upstream(dict(job.environment))
        self._proxy = Proxy(self._app, self._serves, self.trust.context, self.upstream, self._warn_of_distrust)
        self._resources = AsyncExitStack()
        self._socket = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._socket.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self._own = Origin.of(self.url)
        self._model: ModelRouter | None = None
        self._serves_sandbox = False
        self.forge: ForgeRouter | None = None
        if gate and token:
            quarantine = Quarantine(job, processes, gate)
            gate.files_of = quarantine.files_of
            self.forge = ForgeRouter(gate, ForgeTokens(token, job.token, secrets.placeholders), quarantine, self.url)
        self._forge_origins = self.forge.origins if self.forge and "github" not in bypass else set()
        self.origins = {self._own, *self._forge_origins, _ANTHROPIC}

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as resources:
            resources.enter_context(self._socket)
            self.folder.mkdir(exist_ok=True)
            self.trust.add({origin.host for origin in self.origins - {self._own}})
            resources.push_async_callback(self._proxy.stop)
            await self._proxy.listen(self._socket)
            self.gh_folder = await self.listen_for_gh(inside=False)
            self._resources.push_async_exit(resources.pop_all())
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._resources.aclose()

    async def listen(self, bound: socket.socket, policy: HostPolicy) -> None:
        """Serves another socket too, from which others than `origins` are reached only as the policy says."""
        self._serves_sandbox |= not isinstance(policy, _GhSocket)
        await self._proxy.listen(bound, policy)

    async def forge_route(self, *, has_checkout: bool) -> Route:
        """What every child needs to reach the forge, in the sandbox or outside."""
        if not self.forge:
            return Route()
        job, tokens = self.job, self.forge.tokens
        if "github" in self._bypass:
            return route.straight_to_forge(job, await tokens.run.token(), tokens.by_repository)
        if sys.platform == "win32":
            self._log.notice("On Windows gh cannot use the relay. If the agent needs it, set `bypass_relay: github`.")
        api = route.to_api(job, tokens.placeholder, has_checkout=has_checkout)
        git = route.to_git(job, self.url, tokens.placeholder, self.trust.bundle)
        if Origin.of(job.server_url).is_loopback:
            git |= route.to_loopback_lfs(job, self.url, tokens.placeholder, self.folder / "lfs.gitconfig")
        return api | git

    def outside_route(self) -> Route:
        """What a child also needs outside the sandbox, where names do not lead to the relay."""
        if not self._forge_origins:
            return Route()
        store = self.trust.java_store
        for_java = Route({java.OPTIONS: java.options(self.job, self.port, store)} if store else {})
        return (
            self._proxy_route() | for_java | route.from_outside(self.job, self.url, self.trust.bundle, self.gh_folder)
        )

    def sandbox_files(self, model: ModelAccess) -> dict[Path, str]:
        """The files that make programs in the sandbox trust the relay."""
        self.trust.include(model.network.get(EXTRA, "") if model.direct else "")
        return self.trust.sandbox_files()

    def model_route(self, model: ModelAccess, *, in_sandbox: bool = False, settings_env: Collection[str] = ()) -> Route:
        """Lets requests for the model through, and returns what Claude Code needs.

        In the sandbox, its commands do not get the placeholder. `settings_env` has the variables of its settings.
        """
        if model.direct:  # by a tunnel, for which `settings` too may name a proxy and an authority
            self.upstream.variables |= model.network
            self.trust.include(model.network.get(EXTRA, ""))
            found = route.to_provider(model, self._resources)
        else:
            placeholders = self.secrets.placeholders
            placeholder = (placeholders.like if in_sandbox else placeholders.of)(model.credential)
            self._model = ModelRouter(model, placeholder, self.secrets)
            found = route.to_model(model, self.url, placeholder, self._resources if in_sandbox else None)
        if in_sandbox:
            defined = {*route.without_proxy(self.job.environment), *settings_env}
            return route.for_sandbox(found, self.trust.variables(in_sandbox=True), defined)
        return self._proxy_route() | found if self._forge_origins or not model.direct else found

    def _proxy_route(self) -> Route:
        trust = self.trust.variables(in_sandbox=False)
        return route.to_proxy(self.url, self.origins - {self._own}, self.upstream, trust)

    async def listen_for_gh(self, *, inside: bool) -> Path | None:
        """A folder for GH_CONFIG_DIR, if gh cannot use the proxy. The sandbox has one of its own."""
        if not (self._forge_origins and _gh_needs_socket(self.job)):
            return None
        # Not in the run's folder, whose path may be longer than a socket's can be.
        temporary = tempfile.TemporaryDirectory(prefix="handbell-", ignore_cleanup_errors=True)
        folder = self._resources.enter_context(temporary)
        path = str(Path(folder, "gh"))
        Path(folder, "config.yml").write_text(json.dumps({"version": "1", "http_unix_socket": path}), encoding="utf-8")
        unix = socket.socket(socket.AF_UNIX)
        unix.bind(path)
        await self.listen(unix, _GhSocket(inside))
        return Path(folder)

    def _serves(self, origin: Origin) -> bool:
        return origin == self._own or origin in self._forge_origins or (origin == _ANTHROPIC and bool(self._model))

    def _warn_of_distrust(self, host: str) -> None:
        self._log.warning(
            f"A program of the agent's did not accept the relay's certificate for {host}. "
            "Make it trust the file in $SSL_CERT_FILE, or set `bypass_relay`."
        )

    async def _app(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with AsyncExitStack() as resources:
            try:
                call = Call(Request(scope, receive), self._http, resources)
            except ValueError:
                await PlainTextResponse("handbell: The request names no HTTP address.", 400)(scope, receive, send)
                return
            if isinstance(call.policy, _GhSocket):
                call.move_to(self._meant_by_gh(call.origin))
            if self._serves_sandbox and call.policy in (None, _GhSocket(inside=False)):
                call.author = "tool"  # the agent's commands are all inside
            with suppress(ClientDisconnect):
                answer = await self._answer(call)
                await call.body.discard()  # a client that is still sending does not listen
                await answer(scope, receive, send)

    def _meant_by_gh(self, origin: Origin) -> Origin:
        """Through its socket gh names only the host."""
        server = Origin.of(self.job.server_url)
        return server if origin.host == server.host else Origin("https", origin.host, 443)

    def _is_for_model(self, call: Call) -> bool:
        return call.origin == _ANTHROPIC or (call.origin == self._own and call.path.startswith(f"{MODEL}/"))

    async def _dispatch(self, call: Call) -> Response:
        if self._model and self._is_for_model(call):
            return await self._model.answer(call, at_relay=call.origin == self._own)
        if self.forge and self._forge_origins and self._serves(call.origin):
            return await self.forge.answer(call)
        access = "refuse" if call.origin == self._own else access_to(call.origin, call.policy)
        if access == "refuse":
            raise Refusal(not_allowed(call.origin))
        if access == "read" and not call.is_read:
            raise Refusal(f"{call.origin.host} may only be read, unless the workflow names it in `allowed_hosts`.")
        return await call.follow_redirects(await call.forward(), lambda url: url.startswith(_GO_STORAGE))

    async def _answer(self, call: Call) -> Response:
        for_model = self._is_for_model(call)
        try:
            return await self._dispatch(call)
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
        message = f"handbell: {self.secrets.redact(reason)}"
        return _model_failure(message, status) if for_model else _failure(call, message, status)


@dataclass(frozen=True)
class _GhSocket:
    """The policy of gh's socket, through which no other host can be reached."""

    inside: bool

    def __call__(self, host: str, port: int) -> Access:
        return "refuse"


def _gh_needs_socket(job: Job) -> bool:
    """gh trusts only the system's store on macOS and Windows, speaks only HTTPS on 443, and never proxies loopback."""
    server = Origin.of(job.server_url)
    is_unusual = server.is_loopback or server != Origin("https", server.host, 443)
    return sys.platform == "darwin" or (is_unusual and sys.platform != "win32")


def _model_failure(message: str, status: int) -> Response:
    kind = {401: "authentication_error", 502: "api_error"}.get(status, "invalid_request_error")
    headers = {"x-should-retry": "true" if status == 502 else "false"}
    return JSONResponse({"type": "error", "error": {"type": kind, "message": message}}, status, headers)


def _failure(call: Call, message: str, status: int) -> Response:
    """The message in the form that the client shows."""
    if call.headers.get("user-agent", "").startswith("git/"):
        return PlainTextResponse(message, status)
    return JSONResponse({"message": message}, status)
