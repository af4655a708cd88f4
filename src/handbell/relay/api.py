"""The forge's REST and GraphQL APIs, and its uploads."""

import json
import re
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Any

import httpx2
from starlette.responses import JSONResponse, Response

from handbell.domain.job import Job
from handbell.domain.write import Write
from handbell.forge.answers import detail_of, json_object
from handbell.forge.write_gate import Admitted, WriteGate
from handbell.policy.requests import cleaned
from handbell.policy.writes import Refusal
from handbell.relay.call import Call, plain_path, rewritten

# No other header is passed on, so none can override the method, encode the body or ask for a part of the answer.
_PASSED = ("accept", "x-github-api-version", "graphql-features", "if-none-match", "if-modified-since", "time-zone")
_CLONE_TOKEN = re.compile(rb'("temp_(?:clone|download)_token\\*"\s*:\s*\\*")[^"\\]+(?=\\*")')  # in JSON within JSON too
_LONGEST_CLONE_TOKEN = 2048


def without_clone_tokens(text: bytes) -> bytes:
    return _CLONE_TOKEN.sub(rb"\1", text)


class Api:
    def __init__(self, job: Job, gate: WriteGate) -> None:
        self._job = job
        self._gate = gate

    async def rest(self, call: Call) -> Response:
        path, url = plain_path(call.path).removeprefix("/"), call.at(call.url)
        if path.lower().lstrip("/").startswith("graphql"):
            raise Refusal(self._job.platform.lacks.get("graphql", "GraphQL is served at $GITHUB_GRAPHQL_URL."), 404)
        classifier = self._gate.forge.classifier
        if classifier.is_upload(call.method, path):
            return await self.upload(call)
        if classifier.is_read(call.method, path):
            return _streamed(await (self._send_stream(call, url) if call.method == "POST" else self._send(call, url)))
        # Cleaning comes first, because it could change the name of a branch.
        body = cleaned(await call.body.json(), self._gate.clean)
        write = classifier.classify(call.method, path, call.query, body)
        admitted = await self._gate.admit(replace(write, author=call.author))
        if admitted.withheld:
            return self._dry_run_answer(call, body)
        return await self._record(await self._send(call, url, body), admitted)

    async def upload(self, call: Call) -> Response:
        path = plain_path(call.path).removeprefix("/")
        write = Write(f"{call.method} /{path}", files=(await self._gate.scanned("", call.body),))
        admitted = await self._gate.admit(replace(write, author=call.author))
        if admitted.withheld:
            return self._dry_run_answer(call, None)
        return await self._record(await self._send_stream(call, call.at(call.url)), admitted)

    async def graphql(self, call: Call) -> Response:
        if call.method != "POST":
            raise Refusal("Send GraphQL with POST.", 405)
        operation = self._gate.forge.read_graphql(await call.body.json(), self._gate.clean)
        admitted = await self._gate.admit_all([replace(each, author=call.author) for each in operation.writes.values()])
        if any(each.withheld for each in admitted):
            return JSONResponse({"data": operation.dry_run_data(self._job.url)})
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
        """Sends a body as it was parsed, never as it came, so the forge cannot read it differently."""
        headers, content = call.only(_PASSED) | {"accept-encoding": "gzip"}, None
        if body is not None:
            headers["content-type"], content = "application/json", json.dumps(body).encode()
        return await call.send(call.method, url, headers, content, credential=call.credential)

    async def _send_stream(self, call: Call, url: str) -> httpx2.Response:
        headers = call.only([*_PASSED, "content-type"])
        return await call.send(call.method, url, headers, call.body, credential=call.credential)

    async def _record(self, response: httpx2.Response, admitted: Admitted) -> Response:
        result = await _parsed(response)
        if response.is_success:
            await self._gate.accepted(admitted, result)
        elif response.is_error:
            self._gate.refused(admitted.write, detail_of(response), response.status_code)
        return rewritten(response, without_clone_tokens(response.content))

    def _dry_run_answer(self, call: Call, body: Any) -> Response:
        if call.method == "DELETE":
            return Response(status_code=204)
        echoed = {key: body[key] for key in ("title", "body", "name") if isinstance(body, dict) and key in body}
        answer = {**echoed, "id": 0, "number": 0, "html_url": self._job.url}
        return JSONResponse(answer, 201 if call.method == "POST" else 200)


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
