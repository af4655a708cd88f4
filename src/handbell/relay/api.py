"""The forge's REST and GraphQL APIs, its uploads, and its package registries."""

import json
import re
from collections.abc import AsyncIterator, Callable
from dataclasses import replace
from typing import Any

import httpx2
from starlette.responses import JSONResponse, Response

from handbell.domain.write import Write
from handbell.forge.answers import detail_of, json_object
from handbell.forge.write_gate import Admitted, WriteGate
from handbell.policy.requests import cleaned
from handbell.policy.writes import Refusal
from handbell.relay.call import Body, Call, bearer, plain_path, rewritten, untouched

# No other header is passed on, so none can override the method, encode the body or ask for a part of the answer.
_PASSED = ("accept", "x-github-api-version", "graphql-features", "if-none-match", "if-modified-since", "time-zone")
_CLONE_TOKEN = re.compile(rb'("temp_(?:clone|download)_token\\*"\s*:\s*\\*")[^"\\]+(?=\\*")')  # in JSON within JSON too
_LONGEST_CLONE_TOKEN = 2048
_AUDITS = "/-/npm/v1/security/"  # npm asks by POST


def without_clone_tokens(text: bytes) -> bytes:
    return _CLONE_TOKEN.sub(rb"\1", text)


async def rest(call: Call, gate: WriteGate) -> Response:
    path, url = plain_path(call.path).removeprefix("/"), call.at(call.url)
    if path.lower().lstrip("/").startswith("graphql"):
        raise Refusal(gate.forge.job.platform.lacks.get("graphql", "GraphQL is served at $GITHUB_GRAPHQL_URL."), 404)
    classifier = gate.forge.classifier
    if classifier.is_upload(call.method, path):
        return await upload(call, gate)
    if classifier.is_read(call.method, path):
        return _streamed(await _send(call, url, call.body if call.method == "POST" else None))
    # Cleaning comes first, because it could change the name of a branch.
    body = cleaned(await call.body.json(), gate.clean)
    return await _write(call, gate, classifier.classify(call.method, path, call.query, body), body)


async def upload(call: Call, gate: WriteGate) -> Response:
    what = f"{call.method} /{plain_path(call.path).removeprefix('/')}"
    return await _write(call, gate, Write(what, files=(await gate.scanned("", call.body),)), call.body)


async def packages(call: Call, gate: WriteGate, placeholder_for: Callable[[str], str]) -> Response:
    """Publishing moves no ref, but is a write like any other."""
    if call.is_read and call.path.strip("/") == "token":
        # A container registry trades the token for another, which may be the same in base64. It stays here too.
        answer = await _parsed(response := await call.pass_on(readable=True))
        for key in answer.keys() & {"token", "access_token", "refresh_token"}:
            gate.secrets.add(token := str(answer[key]))
            answer[key] = placeholder_for(token)
        return rewritten(response, json.dumps(answer).encode() if answer else response.content)
    if call.is_read or (call.method == "POST" and call.path.startswith(_AUDITS)):
        return untouched(await call.pass_on())
    write = Write(f"{call.method} {call.origin.host}{call.path}", files=(await gate.scanned("", call.body),))
    if (admitted := await gate.admit(replace(write, author=call.author))).withheld:
        return JSONResponse({}, 201)
    return await _record(await call.pass_on(readable=True), gate, admitted)


async def graphql(call: Call, gate: WriteGate) -> Response:
    if call.method != "POST":
        raise Refusal("Send GraphQL with POST.", 405)
    operation = gate.forge.read_graphql(await call.body.json(), gate.clean)
    admitted = await gate.admit_all([replace(each, author=call.author) for each in operation.writes.values()])
    if any(each.withheld for each in admitted):
        return JSONResponse({"data": operation.withheld_data(gate.forge.job.url)})
    response = await _send(call, gate.forge.job.graphql_url, operation.request)
    if not admitted:
        return _streamed(response)
    result = await _parsed(response)
    for key, each in zip(operation.writes, admitted, strict=True):
        errors = [error for error in result.get("errors") or () if (error.get("path") or [key])[0] == key]
        if not errors and (data := (result.get("data") or {}).get(key)):
            await gate.accepted(each, data)
        else:
            gate.refused(each.write, detail_of(response))
    return rewritten(response, response.content)


async def _write(call: Call, gate: WriteGate, write: Write, body: Any) -> Response:
    admitted = await gate.admit(replace(write, author=call.author))
    if not admitted.withheld:
        return await _record(await _send(call, call.at(call.url), body), gate, admitted)
    if call.method == "DELETE":
        return Response(status_code=204)
    echoed = {key: body[key] for key in ("title", "body", "name") if isinstance(body, dict) and key in body}
    answer = {**echoed, "id": 0, "number": 0, "html_url": gate.forge.job.url}
    return JSONResponse(answer, 201 if call.method == "POST" else 200)


async def _send(call: Call, url: str, body: Any) -> httpx2.Response:
    """Sends JSON as it was parsed, never as it came, so the forge cannot read it differently."""
    headers = call.only(_PASSED) | {"accept-encoding": "gzip"}
    if isinstance(body, Body):
        headers |= call.only(["content-type"])
    elif body is not None:
        headers["content-type"], body = "application/json", json.dumps(body).encode()
    return await call.send(url, headers, body, authorization=bearer)


async def _record(response: httpx2.Response, gate: WriteGate, admitted: Admitted) -> Response:
    result = await _parsed(response)
    if response.is_success:
        await gate.accepted(admitted, result)
    elif response.is_error:
        gate.refused(admitted.write, detail_of(response), response.status_code)
    return rewritten(response, without_clone_tokens(response.content))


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
