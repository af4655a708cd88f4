"""The forge's package registries. Publishing moves no ref, but is a write like any other."""

import json

from starlette.responses import JSONResponse, Response

from handbell.domain.write import Write
from handbell.forge.answers import json_object
from handbell.forge.write_gate import WriteGate
from handbell.relay.call import Call, rewritten, untouched
from handbell.relay.tokens import ForgeTokens

_AUDITS = "/-/npm/v1/security/"  # npm asks by POST


async def ask_registry(call: Call, gate: WriteGate, tokens: ForgeTokens) -> Response:
    if call.is_read and call.path.strip("/") == "token":
        return await _log_in(call, gate, tokens)
    if call.is_read or (call.method == "POST" and call.path.startswith(_AUDITS)):
        return untouched(await call.pass_on())
    what, content = f"{call.method} {call.origin.host}{call.path}", await gate.scanned("", call.body)
    admitted = await gate.admit(Write(what, files=(content,), author=call.author))
    if admitted.withheld:
        return JSONResponse({}, 201)
    response = await call.pass_on()
    if response.is_error:
        gate.refused(admitted.write, f"The registry answered HTTP {response.status_code}.", response.status_code)
    else:
        await gate.accepted(admitted)
    return untouched(response)


async def _log_in(call: Call, gate: WriteGate, tokens: ForgeTokens) -> Response:
    """A container registry trades the token for another, which may be the same in base64. It stays here too."""
    response = await call.pass_on(readable=True)
    await response.aread()
    if not (answer := json_object(response)):
        return rewritten(response, response.content)  # a package of that name, say
    for key in answer.keys() & {"token", "access_token", "refresh_token"}:
        gate.secrets.add(token := str(answer[key]))
        answer[key] = tokens.add_for_registries(token)
    return rewritten(response, json.dumps(answer).encode())
