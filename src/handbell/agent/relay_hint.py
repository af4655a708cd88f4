"""Notices a program that went round the relay or did not trust it. The relay cannot, since no request reaches it."""

import re
from collections.abc import Collection

from handbell.claude.calls import ToolCall
from handbell.runner.log import Log
from handbell.text.templating import render

_UNAUTHORISED = r"\b(HTTP\S*|status|code|error)\W{0,4}E?401\b|\b401\W{0,3}Unauthori[sz]ed|^401$"
_DISTRUSTED = (
    r"certificate signed by unknown authority|unable to get local issuer|CERTIFICATE_VERIFY_FAILED"
    r"|UNABLE_TO_VERIFY_LEAF|PKIX path building|UnknownIssuer"
)
# For each value of `bypass_relay`: the service's own words for a placeholder, and what names the service.
_SIGNS = {
    "github": (r"Bad credentials|Invalid username or (token|password)", r"github|ghcr\.io|GH_TOKEN"),
    "model": (r"invalid x-api-key|Invalid bearer token", r"anthropic"),
}


class RelayHint:
    def __init__(self, bypassed: Collection[str], log: Log) -> None:
        self._signs = {service: signs for service, signs in _SIGNS.items() if service not in bypassed}
        self._log = log

    def after(self, call: ToolCall) -> str:
        """What to tell the agent of a call's output. It is said once for each service, and logged too."""
        if call.commands and all(command.only_reads or command.reads_github for command in call.commands):
            return ""  # it shows somebody's text, or is gh, which uses the relay
        text = f"{call.tool} {call.argument('command')}\n{call.output}"
        for service, (words, name) in self._signs.items():
            if _has(words, call.output) or (_has(f"{_UNAUTHORISED}|{_DISTRUSTED}", call.output) and _has(name, text)):
                del self._signs[service]
                self._log.notice(hint := render("agent/relay_hint.md", service=service))
                return hint
        return ""


def _has(pattern: str, text: str) -> bool:
    return bool(re.search(pattern, text, re.IGNORECASE | re.MULTILINE))
