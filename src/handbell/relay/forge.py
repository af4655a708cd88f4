"""The forge's hosts: which service a request is for, and which credential its placeholder stands for."""

import re
from collections.abc import Collection, Mapping

from starlette.responses import PlainTextResponse, Response

from handbell.auth.tokens import GivenToken, Token
from handbell.domain.origin import Origin
from handbell.forge.protocol import Credential, Service
from handbell.forge.write_gate import WriteGate
from handbell.policy.writes import Refusal
from handbell.relay import api
from handbell.relay.call import Call, basic, plain_path, untouched
from handbell.relay.git import TRANSFERS, GitHttp, repository_of
from handbell.relay.mcp import ask_hosted_server
from handbell.relay.quarantine import Quarantine
from handbell.runner.processes import Processes
from handbell.secrets.matcher import Matcher
from handbell.secrets.store import Placeholders, looks_like_placeholder

# The API at the relay's own address has Enterprise Server's paths, as gh expects of any host that it does not know.
REST, GRAPHQL, SITE = "/api/v3", "/api/graphql", "/site"
# The run's git always sends its placeholder in this header, though like any git it first asks without credentials.
GIT_HEADER = "x-handbell-git"
_UNMINTED = "ghs_" + "0" * 36


class ForgeTokens:
    """A token serves as itself only where the workflow meant it to. Elsewhere its placeholder stands for the run's."""

    def __init__(self, run: Token, job_token: str, placeholders: Placeholders) -> None:
        self.run = run
        self.placeholder = placeholders.of(run.current or _UNMINTED)
        self.by_repository: Mapping[str, str] = {}
        self._job_token, self._placeholders = job_token, placeholders
        self._others: dict[str, str] = {}  # by placeholder
        self._handed_over: set[str] = set()
        self._for_registries = {job_token}

    def add(self, tokens: Collection[str], by_repository: Mapping[str, str], handed_over: str) -> None:
        """`handed_over` is the text of the agent's variables and of its package managers' logins."""
        self.by_repository = by_repository
        for token in filter(None, {*tokens, self._job_token}):
            self._others[placeholder := self._placeholders.of(token)] = token
            if Matcher([placeholder]).within(handed_over):
                self._handed_over.add(token)

    def add_for_registries(self, token: str) -> str:
        """Takes a token that a registry has issued, and returns its placeholder."""
        self._for_registries.add(token)
        self._others[placeholder := self._placeholders.of(token)] = token
        return placeholder

    def credential_for(self, offered: Collection[str], service: Service | None, repository: str) -> Credential | None:
        """None unless a placeholder or one of the tokens is offered. `repository` is given for git's requests."""
        if held := next((each for each in (self.run.current, *self._others.values()) if each and each in offered), ""):
            return GivenToken(held)  # by a custom tool, or from a copy that was missed: it passes the gate too
        token = next((self._others[each] for each in offered if each in self._others), "")
        if not token and self.placeholder not in offered:
            return None
        if repository and (token not in self._handed_over or token == self._job_token):
            token = self.by_repository.get(repository, "")
        elif token not in self._handed_over and not (service == "packages" and token in self._for_registries):
            token = ""
        return GivenToken(token) if token else self.run


class ForgeRouter:
    def __init__(self, gate: WriteGate, token: Token, processes: Processes, relay_url: str) -> None:
        self._job = job = gate.forge.job
        self.gate, self._relay_url = gate, relay_url
        self.tokens = ForgeTokens(token, job.token, gate.secrets.placeholders)
        self._git = GitHttp(gate, quarantine := Quarantine(processes, gate), relay_url)
        gate.files_of = quarantine.files_of
        self._services = gate.forge.endpoints
        self.origins = {Origin.of(url) for url in self._services}
        aliases = {relay_url + REST: job.api_url, job.server_url + REST: job.api_url, relay_url + SITE: job.server_url}
        if job.graphql_url:
            spellings = (relay_url + GRAPHQL, f"{relay_url}{REST}/graphql", f"{job.api_url}/graphql")
            aliases |= dict.fromkeys(spellings, job.graphql_url)
        self._bases = _longest_first(aliases | {url: url for url in self._services})

    async def answer(self, call: Call) -> Response:
        if call.url.startswith(f"{self._relay_url}{TRANSFERS}/"):
            return await self._git.lfs.transfer(call)
        came_by_alias = call.url.startswith(f"{self._relay_url}/")
        service = self._locate(call)
        repository = repository_of(call.path) if service == "site" else ""
        unknown = (offered := call.offered()) - self.gate.secrets.placeholders.values
        # A URL may have its token from a variable that is not set, or from a file that a killed run has left.
        if call.headers.get("authorization") == basic("") or any(map(looks_like_placeholder, unknown)):
            offered.add(call.headers.get(GIT_HEADER, ""))
        call.credential = self.tokens.credential_for(offered, service, repository)
        if not (call.credential and service):
            answer = await self._without_placeholder(call, is_git=bool(repository))
        elif repository:
            answer = await self._git.answer(call)
        else:
            answer = await self._with_placeholder(call, service)
        real, alias = f"{self._job.api_url}/", f"{self._relay_url}{REST}/"
        for name in ("link", "location"):
            if came_by_alias and name in answer.headers:
                answer.headers[name] = answer.headers[name].replace(real, alias)
        return answer

    def _locate(self, call: Call) -> Service | None:
        """Gives the call its real address, and its path below the service's."""
        for prefix, base in self._bases.items():
            if f"{call.url}/".startswith(f"{prefix}/"):
                call.path = call.url.removeprefix(prefix)
                call.url = base + call.path
                return self._services[base]
        if call.url.startswith(f"{self._relay_url}/"):
            raise Refusal("Not Found: the relay's own address serves $GITHUB_API_URL and $GITHUB_GRAPHQL_URL.", 404)
        return None

    async def _without_placeholder(self, call: Call, *, is_git: bool) -> Response:
        """It uses no credential of the run's, so the write gate does not apply."""
        if is_git and GIT_HEADER in call.headers and "authorization" not in call.headers:
            return PlainTextResponse("", 401, {"www-authenticate": 'Basic realm="handbell"'})
        if call.listener.policy and not (call.is_read or (is_git and call.path.endswith("/git-upload-pack"))):
            raise Refusal(f"From the sandbox, {call.origin.host} can be written to only with $GITHUB_TOKEN.")
        return await call.forward()

    async def _with_placeholder(self, call: Call, service: Service) -> Response:
        path = plain_path(call.path)
        match service:
            case "api":
                return await call.follow_redirects(await api.rest(call, self.gate), self._is_elsewhere)
            case "graphql":
                return await api.graphql(call, self.gate)
            case "uploads":
                return await api.upload(call, self.gate)
            case "packages":
                answer = await api.packages(call, self.gate, self.tokens.add_for_registries)
                return await call.follow_redirects(answer, self._is_elsewhere)
            case "mcp":
                return await ask_hosted_server(call, self.gate)
        if not call.is_read or (service == "site" and re.match(r"/*api\b", path, re.IGNORECASE)):
            raise Refusal("The run's token may only read pages and files here. Write with git or the API.")
        return untouched(await call.pass_on())

    def _is_elsewhere(self, url: str) -> bool:
        return Origin.of(url) not in self.origins


def _longest_first(bases: Mapping[str, str]) -> dict[str, str]:
    """With each prefix spelled as a call's address is."""
    spelled = {Origin.of(url).url + re.sub(r"^\w+://[^/]*", "", url): base for url, base in bases.items()}
    return dict(sorted(spelled.items(), key=lambda pair: -len(pair[0])))
