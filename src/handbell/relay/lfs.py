"""Git LFS. The server answers with addresses and credentials for each transfer; the client gets tickets for them."""

import json
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import httpx2
from starlette.responses import JSONResponse, Response

from handbell.domain.write import File, Write
from handbell.forge.protocol import Credential
from handbell.forge.write_gate import WriteGate
from handbell.policy.writes import Refusal
from handbell.relay.call import Body, Call, basic, rewritten, untouched

TRANSFERS = "/lfs"

_TYPE = "application/vnd.git-lfs+json"
_METHODS = {"download": "GET", "upload": "PUT", "verify": "POST"}


@dataclass(frozen=True)
class _Transfer:
    method: str
    url: str
    headers: Mapping[str, str]
    credential: Credential | None  # unless the address or the headers are signed


class Lfs:
    def __init__(self, gate: WriteGate, relay_url: str) -> None:
        self._gate, self._relay_url = gate, relay_url
        self._tickets: dict[str, _Transfer] = {}

    async def answer(self, call: Call, url: str) -> Response:
        match call.method, url.rpartition("/info/lfs/")[2]:
            case "POST", "objects/batch":
                return await self._batch(call, url)
            case "GET", "locks":
                return untouched(await self._send(call, call.at(url), None))
            case "POST", "locks/verify":
                return untouched(await self._send(call, url, call.body))
            case "POST", path if re.fullmatch(r"locks(/\w+/unlock)?", path):
                if await self._withholds(Write(f"Git LFS: POST {path}")):
                    return JSONResponse({"lock": {"id": "dry-run"}}, media_type=_TYPE)
                return untouched(await self._send(call, url, call.body))
        raise Refusal("The relay serves only Git LFS's batch and locking requests.", 404)

    async def transfer(self, call: Call) -> Response:
        transfer = self._tickets.get(call.path.removeprefix(f"{TRANSFERS}/"))
        if not transfer or transfer.method != call.method:
            raise Refusal("The relay knows of no such transfer.", 404)
        headers = call.only(["accept", "content-type", "range"]) | {**transfer.headers}
        if call.method == "PUT":
            await self._gate.admit(self._upload(await self._gate.scanned("", call.body)))
        call.credential, body = transfer.credential, None if call.method == "GET" else call.body
        return untouched(await call.send(transfer.url, headers, body, authorization=basic))

    async def _batch(self, call: Call, url: str) -> Response:
        request = await call.body.json()
        if not isinstance(request, dict):
            raise Refusal("A Git LFS batch request is a JSON object.", 400)
        if request.get("operation") != "download" and await self._withholds(self._upload()):
            # An object without actions is one that the server has already.
            return JSONResponse({"objects": request.get("objects", [])}, media_type=_TYPE)
        response = await self._send(call, url, json.dumps(request | {"transfers": ["basic"]}).encode())
        content = await response.aread()
        if not response.is_success:
            return rewritten(response, content)
        objects = [self._with_tickets(each, call.credential) for each in json.loads(content).get("objects") or ()]
        return JSONResponse({"transfer": "basic", "objects": objects}, media_type=_TYPE)

    def _with_tickets(self, entry: Mapping[str, Any], credential: Credential | None) -> dict[str, Any]:
        actions = {}
        for name, action in (entry.get("actions") or {}).items():
            if name in _METHODS:
                headers = {key.lower(): value for key, value in (action.get("header") or {}).items()}
                is_signed = entry.get("authenticated") or "authorization" in headers
                needs_token = not is_signed and action["href"].startswith(f"{self._gate.forge.job.server_url}/")
                transfer = _Transfer(_METHODS[name], action["href"], headers, credential if needs_token else None)
                self._tickets[ticket := secrets.token_hex(16)] = transfer
                expiry = {key: action[key] for key in ("expires_in", "expires_at") if key in action}
                actions[name] = {"href": f"{self._relay_url}{TRANSFERS}/{ticket}", **expiry}
        kept = {key: entry[key] for key in ("oid", "size", "error") if key in entry}
        return {**kept, "authenticated": True, "actions": actions}

    def _upload(self, *files: File) -> Write:
        return Write("Git LFS: upload", kind="push", files=files, author=self._gate.pusher)

    async def _withholds(self, write: Write) -> bool:
        return (await self._gate.admit(write)).withheld

    async def _send(self, call: Call, url: str, content: bytes | Body | None) -> httpx2.Response:
        headers = {"accept": _TYPE, "content-type": _TYPE, **call.only(["user-agent"])}
        return await call.send(url, headers, content, authorization=basic)
