"""git and Git LFS over HTTP, for any repository on the server. Fetches stream through; pushes pass the write gate.

For each transfer of LFS the server names an address and a credential. The client gets a ticket in their place.
"""

import json
import re
import secrets
from collections.abc import AsyncIterable, AsyncIterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import httpx2
from starlette.responses import JSONResponse, Response

from handbell.domain.errors import Problem
from handbell.domain.write import Author, File, Move, Write
from handbell.forge.protocol import Credential
from handbell.forge.write_gate import WriteGate
from handbell.policy.writes import Refusal, is_repository
from handbell.relay.call import Body, Call, basic, rewritten, untouched
from handbell.relay.push import (
    COMMANDS_LIMIT,
    Push,
    RefUpdate,
    advertise_for_push,
    asking_for_whole_packs,
    read_push,
    read_report,
    write_report,
)
from handbell.relay.quarantine import Pack, Quarantine

COMPARISON_LIMIT = 8  # questions to GitHub about the ancestry of one pushed ref

_PATH = re.compile(r"/+([^/]+/[^/]+)/+(info/refs|git-upload-pack|git-receive-pack|info/lfs/[\w/]+)", re.ASCII)
_PASSED = ("accept", "content-type", "git-protocol", "user-agent")
_ANOTHER_REF_REFUSED = "Not sent, because another ref of this push was refused."
TRANSFERS = "/lfs"

_TYPE = "application/vnd.git-lfs+json"
_METHODS = {"download": "GET", "upload": "PUT", "verify": "POST"}


def repository_of(path: str) -> str:
    """`owner/name` in lower case if the path is one of git's or LFS's, and else nothing."""
    found = _PATH.fullmatch(path)
    return found[1].lower().removesuffix(".git") if found and is_repository(found[1]) else ""


class GitHttp:
    def __init__(self, gate: WriteGate, quarantine: Quarantine, relay_url: str) -> None:
        self._job, self._gate, self._quarantine, self.lfs = gate.forge.job, gate, quarantine, Lfs(gate, relay_url)

    async def answer(self, call: Call) -> Response:
        found = _PATH.fullmatch(call.path)
        assert found
        repository, url = repository_of(call.path), f"{self._job.server_url}/{found[1]}/{found[2]}"
        match call.method, found[2], call.query:
            case "GET", "info/refs", "service=git-receive-pack" if self._gate.dry_run:
                return await self._refs_for_dry_run(call, url)
            case "GET", "info/refs", "service=git-receive-pack":
                return await self._refs_for_push(call, repository, url)
            case "GET", "info/refs", "service=git-upload-pack":
                return untouched(await self._send(call, call.at(url), "accept-encoding"))
            case "POST", "git-upload-pack", "":
                return untouched(await self._send(call, url, "accept-encoding", "content-encoding"))
            case "POST", "git-receive-pack", "":
                return await self._push(call, repository, url)
            case _, path, _ if path.startswith("info/lfs/"):
                return await self.lfs.answer(call, url)
        raise Refusal("The relay serves only git's smart protocol.", 404)

    async def _send(self, call: Call, url: str, *also_passed: str) -> httpx2.Response:
        headers = call.only([*_PASSED, *also_passed])
        body = call.body if call.method == "POST" else None
        response = await call.send(url, headers, body, authorization=basic)
        if response.status_code == 401:  # git would take that for a request to ask someone for a password
            raise Refusal(f"{self._job.platform.name} did not accept this run's token for the repository.")
        return response

    async def _refs_for_push(self, call: Call, repository: str, url: str) -> Response:
        response = await self._send(call, call.at(url))
        content = await response.aread()
        if response.status_code == 403:
            reason = f"The token may not write to it. {self._job.platform.remedy('contents: write')}"
            self._gate.refused(Write(f"git push to {repository}", kind="push", author=self._gate.pusher), reason)
        return rewritten(response, asking_for_whole_packs(content) if response.is_success else content)

    async def _refs_for_dry_run(self, call: Call, url: str) -> Response:
        """A dry run needs no permission to write, so it does not ask GitHub whether it has one."""
        response = await call.send(f"{url}?service=git-upload-pack", call.only(["user-agent"]), authorization=basic)
        content = await response.aread()
        if not response.is_success:
            return rewritten(response, content)
        return Response(advertise_for_push(content), media_type="application/x-git-receive-pack-advertisement")

    async def _push(self, call: Call, repository: str, url: str) -> Response:
        push = read_push(await call.body.head(COMMANDS_LIMIT))
        if not push.commands:  # before a large push, git sends an empty one to see whether it may
            return _result(b"")
        writes = {write.moves[0].ref: write for write in await self._describe(call, push, repository)}
        try:
            admitted = await self._gate.admit_all(list(writes.values()))
        except Refusal as refusal:
            reasons = {ref: refusal.reasons.get(write.what, _ANOTHER_REF_REFUSED) for ref, write in writes.items()}
            return _result(write_report(push, reasons))
        if admitted[0].withheld:
            return _result(write_report(push, {}))
        response = await self._send(call, url)
        report = dict(read_report(push, await response.aread()))
        unconfirmed = f"{self._job.platform.name} did not confirm it (HTTP {response.status_code})."
        for ref, each in zip(writes, admitted, strict=True):
            if reason := report.get(ref, unconfirmed):
                self._gate.refused(each.write, reason)
            else:
                await self._gate.accepted(each)
        return rewritten(response, response.content)

    async def _describe(self, call: Call, push: Push, repository: str) -> list[Write]:
        writes = [_write(repository, command, self._gate.pusher) for command in push.commands]
        tips = [command.new for command in push.commands if command.kind != "delete"]
        if not tips:
            return writes
        try:
            async with self._quarantine.holding(_after(push.pack_offset, call.body), tips[0]) as pack:
                return [await self._with_content(write, pack) for write in writes]
        except Problem as problem:
            objection = f"handbell could not read what this push holds, so it is not sent. {problem.cause}"
            remedy = " Push with `--no-thin`." if "unresolved delta" in problem.cause else ""
            return [replace(write, objection=objection + remedy) for write in writes]

    async def _with_content(self, write: Write, pack: Pack) -> Write:
        """A push does not say whether it is forced, so that is looked into where it matters."""
        [move], gate = write.moves, self._gate
        if gate.may_restore(move) and await self._contains(move, pack, gate.policy.start):
            forge = gate.forge.of_repository(move.repository)
            move = replace(move, restores=not await forge.is_ancestor(gate.policy.start, move.old))
        if await gate.force_matters(move) and await self._contains(move, pack, move.old):
            move = replace(move, kind="forward")
        return replace(write, moves=(move,), files=await self._quarantine.files_of(move, pack))

    async def _contains(self, move: Move, pack: Pack, ancestor: str) -> bool:
        """Whether the pushed commit is known to descend from `ancestor`."""
        commits, forge = pack.ancestry(move.new), self._gate.forge.of_repository(move.repository)
        if ancestor in commits:
            return True
        for on_forge in [commit for commit in commits if commit not in pack.found.parents][:COMPARISON_LIMIT]:
            if await forge.is_ancestor(ancestor, on_forge):
                return True
        return False


def _write(repository: str, command: RefUpdate, author: Author) -> Write:
    action = "deletion of" if command.kind == "delete" else f"{command.new[:7]} to"
    move = Move(command.kind, repository, command.ref, old=command.old, new=command.new)
    return Write(f"git push: {action} {command.ref} in {repository}", kind="push", moves=(move,), author=author)


async def _after(offset: int, chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    async for chunk in chunks:
        yield chunk[offset:]
        offset = max(offset - len(chunk), 0)


def _result(report: bytes) -> Response:
    return Response(report, media_type="application/x-git-receive-pack-result")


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
                if (await self._gate.admit(Write(f"Git LFS: POST {path}"))).withheld:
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
        if request.get("operation") != "download" and (await self._gate.admit(self._upload())).withheld:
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

    async def _send(self, call: Call, url: str, content: bytes | Body | None) -> httpx2.Response:
        headers = {"accept": _TYPE, "content-type": _TYPE, **call.only(["user-agent"])}
        return await call.send(url, headers, content, authorization=basic)
