"""The model's host: what Claude Code asks of it, with the real credential in place of the placeholder."""

import gzip
import re

from starlette.responses import Response

from handbell.auth.federation import BETA
from handbell.auth.model import ModelAccess
from handbell.policy.writes import Refusal
from handbell.relay.call import Call, bearer, rewritten, untouched
from handbell.secrets.store import Secrets

MODEL = "/v1"  # where the relay's own address leads to a gateway
BODY_LIMIT = 64 << 20  # twice what the API takes

# Inference, and then settings, limits, flags and telemetry. Nothing here stores a file or makes a credential.
_SERVED = re.compile(
    r"POST /v1/messages(/count_tokens)?|GET /v1/models(/\w[\w.:@-]*)?"
    r"|GET /api/(claude_cli/bootstrap|claude_code[_/][\w/]+|directory/[\w-]+|oauth/(profile|usage)|web/domain_info)"
    r"|POST /api/(eval|event_logging|claude_code/metrics)(/[\w-]+)*",
    re.ASCII,
)
_DOMAIN_CHECK = "GET /api/web/domain_info"  # WebFetch sends it with no credential
_PASSED = re.compile(r"accept|content-type|user-agent|if-none-match|anthropic-.+|trace(parent|state)|x-.+")
_NOT_PASSED = re.compile(r"x-(api-key|(http-)?method.*|forwarded-.+|original-.+|rewrite-.+)")


class ModelRouter:
    def __init__(self, access: ModelAccess, placeholder: str, secrets: Secrets) -> None:
        self._access, self._placeholder, self._secrets = access, placeholder, secrets

    async def answer(self, call: Call, *, at_relay: bool) -> Response:
        """A gateway is reached at the relay's own address and Anthropic at its own, so neither gets the other's key."""
        if at_relay == self._access.has_gateway and self._placeholder in call.offered():
            return await self._ask(call)
        if not at_relay and f"{call.method} {call.path}" == _DOMAIN_CHECK:
            return untouched(await call.send(call.at(call.url), {}, authorization=None))
        if at_relay or call.listener.policy:
            raise Refusal("In this run the model takes only the credential that handbell gave Claude Code.", 401)
        return await call.forward()

    async def _ask(self, call: Call) -> Response:
        access = self._access
        if not _SERVED.fullmatch(f"{call.method} {call.path}"):
            raise Refusal("The run's credential serves only for inference. For more, set `bypass_relay: model`.", 404)
        headers = call.only([n for n in call.headers if _PASSED.fullmatch(n) and not _NOT_PASSED.fullmatch(n)])
        # gzip is the one encoding in which the relay can also read an error.
        headers["accept-encoding"] = "gzip" if "gzip" in call.headers.get("accept-encoding", "") else "identity"
        headers |= access.headers
        if access.federation:
            headers["anthropic-beta"] = ",".join(filter(None, [headers.get("anthropic-beta"), BETA]))
        body = self._scrubbed(await _plain_body(call)) if call.method == "POST" else None
        call.credential = access.federation
        response = await call.send(call.at(access.base_url + call.path), headers, body, authorization=bearer)
        if response.status_code == 401:
            response.headers["x-should-retry"] = "false"  # or Claude Code tries the same key for three minutes
        if response.is_error:
            await response.aread()
            return rewritten(response, self._secrets.redact(response.text).encode())  # a gateway may quote its key
        return untouched(response)

    def _scrubbed(self, body: bytes) -> bytes:
        """Without the run's secrets, a copy of which the agent may have come across."""
        return self._secrets.scrubbed.redact(body.decode(errors="surrogateescape")).encode(errors="surrogateescape")


async def _plain_body(call: Call) -> bytes:
    body, encoding = await call.body.head(BODY_LIMIT + 1), call.headers.get("content-encoding", "identity")
    if len(body) > BODY_LIMIT:
        raise Refusal(f"A request to the model may have {BODY_LIMIT >> 20} MiB at most.", 413)
    if encoding not in ("identity", "gzip"):
        raise Refusal("A request to the model must be plain or compressed with gzip.", 415)
    return gzip.decompress(body) if encoding == "gzip" else body
