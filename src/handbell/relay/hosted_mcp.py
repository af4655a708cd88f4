"""GitHub's hosted MCP server. Each call of a tool passes the write gate; the rest of the protocol streams through."""

import json
from contextlib import suppress
from dataclasses import replace
from typing import Any

import httpx2
from starlette.responses import JSONResponse, Response

from handbell.forge.write_gate import WriteGate
from handbell.policy.requests import cleaned
from handbell.policy.writes import Refusal
from handbell.relay.api import without_clone_tokens
from handbell.relay.call import Call, rewritten, untouched

WITHHELD = "Done. This is a dry run, so GitHub will not show it."


async def ask_hosted_server(call: Call, gate: WriteGate) -> Response:
    if call.method != "POST":  # these open a stream of notices, and end a session
        return untouched(await call.pass_on(b""))
    message = await call.body.json()
    # A server may read keys without regard to case, and then see another call than the gate does.
    if not isinstance(message, dict) or not _has_plain_keys(message) or not _has_plain_keys(message.get("params")):
        raise Refusal("Send one JSON-RPC message at a time, with its keys as the protocol spells them.", 400)
    if message.get("method") != "tools/call":
        return untouched(await call.pass_on(json.dumps(message).encode()))
    parameters = message.get("params") or {}
    arguments = cleaned(parameters.get("arguments") or {}, gate.clean)
    if not (write := gate.forge.classify_tool(str(parameters.get("name")), arguments)):
        return _returned(await _send(call, message))
    try:
        admitted = await gate.admit(replace(write, author=call.author))
    except Refusal as refusal:
        return _result(message, f"handbell: {gate.redact(str(refusal))}", is_error=True)
    if admitted.withheld:
        return _result(message, WITHHELD, is_error=False)
    response = await _send(call, message | {"params": parameters | {"arguments": arguments}})
    match _last_message(response.text):
        case {"result": {"isError": True, "content": [{"text": reason}, *_]}} | {"error": {"message": reason}}:
            gate.refused(write, str(reason))
        case {"result": {"content": [{"text": str(text)}, *_]}}:
            await gate.accepted(admitted, _last_message(text))
        case {"result": _}:
            await gate.accepted(admitted)
        case _:
            gate.refused(write, f"The MCP server answered HTTP {response.status_code}.", response.status_code)
    return _returned(response)


async def _send(call: Call, message: dict[str, Any]) -> httpx2.Response:
    response = await call.pass_on(json.dumps(message).encode(), readable=True)
    await response.aread()
    return response


def _returned(response: httpx2.Response) -> Response:
    return rewritten(response, without_clone_tokens(response.content))


def _has_plain_keys(value: Any) -> bool:
    read = ("method", "params", "name", "arguments")
    return value is None or (isinstance(value, dict) and all(key in read for key in value if key.casefold() in read))


def _last_message(text: str) -> Any:
    """The JSON of an answer that may be a stream of events."""
    events = [line.removeprefix("data:") for line in text.split("\n") if line.startswith("data:")]
    with suppress(ValueError):
        return json.loads(events[-1] if events else text)
    return None


def _result(request: dict[str, Any], text: str, *, is_error: bool) -> Response:
    result = {"content": [{"type": "text", "text": text}], "isError": is_error}
    return JSONResponse({"jsonrpc": "2.0", "id": request.get("id"), "result": result})
