"""The model API: inference only, with the real credential in place of the placeholder."""

import re

from starlette.responses import Response

from handbell.auth.federation import BETA
from handbell.auth.model import ModelAccess
from handbell.policy.writes import Refusal
from handbell.relay.call import Call, rewritten, untouched
from handbell.text.redact import Redactor

MODEL = "/v1"

_INFERENCE = re.compile(r"POST /v1/messages(/count_tokens)?|GET /v1/models(/\w[\w.:@-]*)?", re.ASCII)
_PASSED = re.compile(r"accept|content-(type|encoding)|user-agent|anthropic-.+|trace(parent|state)|x-.+")
_NOT_PASSED = re.compile(r"x-(api-key|(http-)?method.*|forwarded-.+|original-.+|rewrite-.+)")


async def ask_model(call: Call, access: ModelAccess, redact: Redactor) -> Response:
    if not _INFERENCE.fullmatch(f"{call.method} {call.path}"):
        raise Refusal("The relay serves only the model's inference requests.", 404)
    headers = call.only([name for name in call.headers if _PASSED.fullmatch(name) and not _NOT_PASSED.fullmatch(name)])
    # gzip is the one encoding in which the relay can also read an error.
    headers["accept-encoding"] = "gzip" if "gzip" in call.headers.get("accept-encoding", "") else "identity"
    headers |= access.headers
    if access.federation:
        headers["anthropic-beta"] = ",".join(filter(None, [headers.get("anthropic-beta"), BETA]))
    url, body = call.at(access.base_url + call.path), call.body if call.method == "POST" else None
    response = await call.send(call.method, url, headers, body, credential=access.federation)
    if response.status_code == 401:
        response.headers["x-should-retry"] = "false"  # or Claude Code tries the same key for three minutes
    if response.is_error:
        await response.aread()
        return rewritten(response, redact(response.text).encode())  # a gateway may quote the key that it was sent
    return untouched(response)
