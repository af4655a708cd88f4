"""GitHub's MCP server, hosted or in a container. Each call of a tool that writes passes the write gate."""

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from starlette.responses import Response

from handbell.domain.write import Author
from handbell.forge.write_gate import WriteGate
from handbell.policy.requests import cleaned
from handbell.policy.writes import Refusal
from handbell.relay.api import without_clone_tokens
from handbell.relay.call import Call, untouched

Json = dict[str, Any]


async def call_tool(gate: WriteGate, parameters: Json, author: Author, send: Callable[[Json], Awaitable[Json]]) -> Json:
    """The `result` or `error` of JSON-RPC: the server's, or the gate's in its place."""
    arguments = cleaned(parameters.get("arguments") or {}, gate.clean)
    if not (write := gate.forge.classify_tool(str(parameters.get("name")), arguments)):
        return await send(parameters)
    try:
        admitted = await gate.admit(replace(write, author=author))
    except Refusal as refusal:
        return _result(f"handbell: {gate.redact(str(refusal))}", is_error=True)
    if admitted.withheld:
        return _result("Done. This is a dry run, so GitHub will not show it.", is_error=False)
    match answer := await send(parameters | {"arguments": arguments}):
        case {"result": {"isError": True, "content": [{"text": reason}, *_]}} | {"error": {"message": reason}}:
            gate.refused(admitted.write, str(reason), answer.get("error", {}).get("code", 0))
        case {"result": {"content": [{"text": str(text)}, *_]}}:
            await gate.accepted(admitted, _last_message(text))
        case _:
            await gate.accepted(admitted)
    return answer


async def ask_hosted_server(call: Call, gate: WriteGate) -> Response:
    """All of the protocol but the calls of tools streams through."""
    if call.method != "POST":  # these open a stream of notices, and end a session
        return untouched(await call.pass_on(b""))
    message, status = await call.body.json(), 200
    # A server may read keys without regard to case, and then see another call than the gate does.
    if not isinstance(message, dict) or not _has_plain_keys(message) or not _has_plain_keys(message.get("params")):
        raise Refusal("Send one JSON-RPC message at a time, with its keys as the protocol spells them.", 400)
    if message.get("method") != "tools/call":
        return untouched(await call.pass_on(json.dumps(message).encode()))

    async def send(parameters: Json) -> Json:
        nonlocal status
        response = await call.pass_on(json.dumps(message | {"params": parameters}).encode(), readable=True)
        answer, status = _last_message(without_clone_tokens(await response.aread()).decode()), response.status_code
        failure = {"error": {"code": status, "message": f"The MCP server answered HTTP {status}."}}
        return answer if "result" in answer or isinstance(answer.get("error"), dict) else failure

    answer = await call_tool(gate, message.get("params") or {}, call.author, send)
    return Response(json.dumps({"jsonrpc": "2.0", "id": message.get("id"), **answer}), status, None, "application/json")


def _has_plain_keys(value: Any) -> bool:
    read = ("method", "params", "name", "arguments")
    return value is None or (isinstance(value, dict) and all(key in read for key in value if key.casefold() in read))


def _last_message(text: str) -> Json:
    """The JSON object of an answer that may be a stream of events."""
    events = [line.removeprefix("data:") for line in text.split("\n") if line.startswith("data:")]
    with suppress(ValueError, TypeError):
        return {**json.loads(events[-1] if events else text)}
    return {}


def _result(text: str, *, is_error: bool) -> Json:
    return {"result": {"content": [{"type": "text", "text": text}], "isError": is_error}}
