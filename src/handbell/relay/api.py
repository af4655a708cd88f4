"""GitHub's REST and GraphQL APIs, for scripts and gh. Both reach them under Enterprise Server's paths."""

import json
import re
from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import urlsplit

import httpx2
from starlette.responses import JSONResponse, Response

from handbell.domain.job import Job
from handbell.domain.write import Write
from handbell.forge.github import classify_rest
from handbell.forge.github.answers import detail_of, json_object
from handbell.forge.github.client import Credential
from handbell.forge.write_gate import Admitted, WriteGate
from handbell.policy.writes import UNCLASSIFIED, Refusal, cleaned
from handbell.relay.call import Call, rewritten, untouched

REST, GRAPHQL, UPLOADS = "/api/v3", "/api/graphql", "/api/uploads"
REDIRECT_LIMIT = 5

# No other header is passed on, so none can override the method, encode the body or ask for a part of the answer.
_PASSED = ("accept", "x-github-api-version", "graphql-features", "if-none-match", "if-modified-since", "time-zone")
_CLONE_TOKEN = re.compile(rb'("temp_(?:clone|download)_token"\s*:\s*)"[^"]+"')
_LONGEST_CLONE_TOKEN = 2048
_ASSETS = re.compile(r"repos/[\w.-]+/[\w.-]+/releases/\d+/assets")


def without_clone_tokens(text: bytes) -> bytes:
    return _CLONE_TOKEN.sub(rb'\1""', text)


class Api:
    def __init__(self, job: Job, credential: Credential, gate: WriteGate) -> None:
        self._job = job
        self._credential = credential
        self._gate = gate
        self._uploads_url = (
            job.api_url.removesuffix(REST) + UPLOADS
            if job.api_url.endswith(REST)
            else job.api_url.replace("://api.", "://uploads.", 1)
        )

    async def for_script(self, call: Call, relay_url: str) -> Response:
        """Links to the API lead back to the relay. A redirect elsewhere is the client's to follow."""
        answer = await self._answer(call, call.path)
        for name in ("link", "location"):
            if name in answer.headers:
                answer.headers[name] = answer.headers[name].replace(f"{self._job.api_url}/", f"{relay_url}{REST}/")
        return answer

    async def for_gh(self, call: Call) -> Response:
        """gh sends every request through its socket, so a download's redirect is followed here, without the token."""
        answer = await self._answer(call, self._path_for(call.headers.get("host", ""), call.path))
        for _ in range(REDIRECT_LIMIT):
            location = answer.headers.get("location", "")
            leaves = location.startswith(("https://", "http://")) and not location.startswith(f"{self._job.api_url}/")
            if call.method != "GET" or answer.status_code // 100 != 3 or not leaves:
                break
            answer = untouched(await call.send("GET", location, {"accept-encoding": "identity"}))
        return answer

    def _path_for(self, host: str, path: str) -> str:
        name = urlsplit(f"//{host}").hostname
        server = urlsplit(self._job.server_url).hostname
        if name == server and path.startswith("/api/"):
            return path
        if name == urlsplit(self._job.api_url).hostname != server:
            return REST + path
        if name == f"uploads.{server}":
            return UPLOADS + path
        raise Refusal(f"In this run gh reaches only the API of {self._job.host}, not {host}.")

    async def _answer(self, call: Call, path: str) -> Response:
        if path in (GRAPHQL, f"{REST}/graphql"):
            return await self._graphql(call)
        if path.startswith(f"{UPLOADS}/"):
            return await self._upload(call, path.removeprefix(UPLOADS))
        if f"{path}/".startswith(f"{REST}/"):
            return await self._rest(call, path.removeprefix(REST))
        raise Refusal("Not Found: the relay serves GitHub's API at $GITHUB_API_URL and $GITHUB_GRAPHQL_URL.", 404)

    async def _rest(self, call: Call, raw_path: str) -> Response:
        path, url = classify_rest.plain_path(raw_path).removeprefix("/"), call.at(self._job.api_url + raw_path)
        if path.lower().lstrip("/").startswith("graphql"):
            raise Refusal("GraphQL is served at $GITHUB_GRAPHQL_URL.", 404)
        if classify_rest.is_read(call.method, path):
            return _streamed(await (self._send_stream(call, url) if call.method == "POST" else self._send(call, url)))
        # Cleaning comes first, because it could change the name of a branch.
        body = cleaned(await call.body.json(), self._gate.clean)
        write = classify_rest.classify(call.method, path, call.query, body)
        admitted = await self._gate.admit(write)
        if admitted.withheld:
            return self._imagine(call, body)
        return await self._record(await self._send(call, url, body), admitted)

    async def _upload(self, call: Call, raw_path: str) -> Response:
        path = classify_rest.plain_path(raw_path).removeprefix("/")
        is_asset = call.method == "POST" and _ASSETS.fullmatch(path)
        write = Write(f"{call.method} /{path}", objection="" if is_asset else UNCLASSIFIED)
        admitted = await self._gate.admit(write)
        if admitted.withheld:
            return self._imagine(call, None)
        return await self._record(await self._send_stream(call, call.at(self._uploads_url + raw_path)), admitted)

    async def _graphql(self, call: Call) -> Response:
        # GraphQL's parser is slow to load, and the relay is wanted early.
        from handbell.forge.github.classify_graphql import read_operation

        if call.method != "POST":
            raise Refusal("Send GraphQL with POST.", 405)
        operation = read_operation(await call.body.json(), self._gate.clean)
        admitted = await self._gate.admit_all(list(operation.writes.values()))
        if any(each.withheld for each in admitted):
            return JSONResponse({"data": operation.imagined_data(self._job.url)})
        response = await self._send(call, self._job.graphql_url, operation.request)
        if not admitted:
            return _streamed(response)
        result = await _parsed(response)
        for key, each in zip(operation.writes, admitted, strict=True):
            errors = [error for error in result.get("errors") or () if (error.get("path") or [key])[0] == key]
            if not errors and (data := (result.get("data") or {}).get(key)):
                await self._gate.accepted(each, data)
            else:
                self._gate.refused(each.write, detail_of(response))
        return rewritten(response, response.content)

    async def _send(self, call: Call, url: str, body: Any = None) -> httpx2.Response:
        """Sends a body as it was parsed, never as it came, so GitHub cannot read it differently."""
        headers, content = call.only(_PASSED), None
        if body is not None:
            headers["content-type"], content = "application/json", json.dumps(body).encode()
        return await call.send(call.method, url, headers, content, credential=self._credential)

    async def _send_stream(self, call: Call, url: str) -> httpx2.Response:
        return await call.send(
            "POST", url, call.only([*_PASSED, "content-type"]), call.body, credential=self._credential
        )

    async def _record(self, response: httpx2.Response, admitted: Admitted) -> Response:
        result = await _parsed(response)
        if response.is_success:
            await self._gate.accepted(admitted, result)
        elif response.is_error:
            self._gate.refused(admitted.write, detail_of(response))
        return rewritten(response, without_clone_tokens(response.content))

    def _imagine(self, call: Call, body: Any) -> Response:
        if call.method == "DELETE":
            return Response(status_code=204)
        echoed = {key: body[key] for key in ("title", "body", "name") if isinstance(body, dict) and key in body}
        imagined = {**echoed, "id": 0, "number": 0, "html_url": self._job.url}
        return JSONResponse(imagined, 201 if call.method == "POST" else 200)


def _streamed(response: httpx2.Response) -> Response:
    is_json = re.search("json|javascript", response.headers.get("content-type", ""))  # `?callback=` gives the latter
    return rewritten(response, _scrubbed(response.aiter_bytes()) if is_json else response.aiter_bytes())


async def _scrubbed(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Holds back the end of each chunk, where a token may have begun."""
    held = b""
    async for chunk in chunks:
        text = without_clone_tokens(held + chunk)
        yield text[:-_LONGEST_CLONE_TOKEN]
        held = text[-_LONGEST_CLONE_TOKEN:]
    yield held


async def _parsed(response: httpx2.Response) -> dict[str, Any]:
    await response.aread()
    return json_object(response)
