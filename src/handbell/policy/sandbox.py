"""What a run's commands may do, by whose code they run: the sandbox, its shell and hosts, secrets and writes."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

from handbell.claude.settings import merge
from handbell.domain.errors import Problem
from handbell.domain.inputs import Inputs
from handbell.domain.policy import Hosts, SandboxPolicy, ToolPolicy
from handbell.policy.tool_request import ToolRequest
from handbell.policy.tools import plan_tools

_SIGNALS = ("METRICS", "LOGS", "TRACES")
_CREDENTIAL = re.compile(r"OTEL_EXPORTER_OTLP_\w*(HEADERS|CLIENT_KEY)")
_DEFAULT_ENDPOINTS = ("http://localhost:4317", "http://localhost:4318")
_FORK = "the code is a fork's"
_GH_COMMAND = re.compile(r"(\S*/)?gh($|[\s:*])")
_NAME = re.compile(r"(\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*")


@dataclass(frozen=True)
class Telemetry:
    """Claude Code's OpenTelemetry export, as its variables and settings ask for it."""

    endpoints: tuple[str, ...] = ()
    has_credential: bool = False


def telemetry(request: ToolRequest, variables: Mapping[str, str]) -> Telemetry:
    """`variables` are the job's. The repository's settings do not count, since they may open no host."""
    users = (file.values for file in request.project.files if file.is_users)
    settings: Mapping[str, Any] = reduce(merge, (*users, request.settings), {})
    given = {name: str(value).strip() for name, value in {**variables, **settings.get("env", {})}.items()}
    signals = [signal for signal in _SIGNALS if "otlp" in given.get(f"OTEL_{signal}_EXPORTER", "").lower()]
    if not signals or given.get("CLAUDE_CODE_ENABLE_TELEMETRY", "").lower() in ("", "0", "false"):
        return Telemetry()
    endpoints: list[str] = []
    for signal in signals:
        named = given.get(f"OTEL_EXPORTER_OTLP_{signal}_ENDPOINT") or given.get("OTEL_EXPORTER_OTLP_ENDPOINT")
        endpoints += [named] if named else _DEFAULT_ENDPOINTS
    in_variables = any(value for name, value in given.items() if _CREDENTIAL.fullmatch(name))
    return Telemetry(tuple(endpoints), in_variables or bool(settings.get("otelHeadersHelper")))


def choose_sandbox(
    inputs: Inputs,
    request: ToolRequest,
    variables: Mapping[str, str],
    *,
    untrusted_actor: bool,
    fork: bool,
    cloud: bool,
    bot: bool = False,
) -> SandboxPolicy:
    """What the run should get. Whether the runner can build it is found out later."""
    hosts = parse_allowed_hosts(inputs.allowed_hosts)
    tools = plan_tools(request)
    obstacle = next(_obstacles(inputs, request, tools, cloud), "")
    listed = next(_reasons_to_keep_to_rules(request, variables), "")
    writing = next(_reasons_to_write_freely(request, tools, fork), "")
    # Where the workflow says what the repository's own code may do, that code has the job's power.
    is_limited = fork or not (listed or obstacle)
    asker = "the actor is not a person with write access" if untrusted_actor or bot else _FORK if fork else ""
    no_shell = listed or obstacle or writing or asker or next(_limits_on_editing(request, tools), "")
    policy = SandboxPolicy(
        applies=True,
        required=inputs.sandbox == "true",
        shell=not no_shell,
        no_shell=no_shell,
        hosts=hosts | Hosts(open=tuple(filter(_NAME.fullmatch, _fetch_domains(request)))),
        fork=fork,
        withholds_secrets=is_limited,
        commands_only_push=is_limited and not writing,
    )
    if inputs.sandbox == "false":
        return without_sandbox(policy, "`sandbox` is false")
    if inputs.sandbox == "true":
        return replace(policy, reason="`sandbox` is true")
    if against := obstacle if untrusted_actor or fork else listed or obstacle:
        return without_sandbox(policy, against)
    if untrusted_actor:
        return replace(policy, reason="the actor has no write access")
    return replace(policy, reason=_FORK if fork else "tag mode with no allow list")


def without_sandbox(policy: SandboxPolicy, reason: str) -> SandboxPolicy:
    """Outside the sandbox no command runs unasked, so only a fork's code keeps its limits."""
    if not policy.fork:
        return SandboxPolicy(reason=reason)
    return SandboxPolicy(reason=reason, fork=True, withholds_secrets=True, commands_only_push=policy.commands_only_push)


def for_rehearsal(policy: SandboxPolicy, inputs: Inputs, request: ToolRequest, *, cloud: bool) -> SandboxPolicy:
    """`handbell try` uses the sandbox even where a runner would not, to protect the user's machine."""
    needs_machine = cloud or any(server.config for server in plan_tools(request).servers)
    if policy.applies or inputs.sandbox == "false" or needs_machine:
        return policy
    hosts = parse_allowed_hosts(inputs.allowed_hosts) | Hosts(open=("*",))
    return replace(policy, applies=True, reason="this is a rehearsal", no_shell=policy.reason, hosts=hosts)


def describe_sandbox(policy: SandboxPolicy, forge_name: str) -> str:
    if not policy.applies:
        return f"Sandbox: none, since {policy.reason}."
    hosts = policy.hosts
    reachable = [forge_name, *hosts.open, *(f"{name} (to read)" for name in ("package registries", *hosts.readable))]
    reachable += (f"localhost:{port}" for port in hosts.ports)
    shell = "Any command may run" if policy.shell else f"Commands need a rule, since {policy.no_shell}"
    reach = "any host" if "*" in hosts.open else f"only {', '.join(reachable)}"
    return f"Sandbox: in force ({policy.reason}). {shell}. They reach {reach}."


def parse_allowed_hosts(entries: Iterable[str]) -> Hosts:
    hosts = Hosts()
    for entry in " ".join(entries).split():
        name, colon, port = entry.partition(":")
        name = _canonical(name)
        is_local = name in ("localhost", "127.0.0.1")
        has_port = port.isascii() and port.isdecimal() and len(port) <= 5 and 0 < int(port) < 1 << 16
        if is_local and has_port:
            hosts |= Hosts(ports=(int(port),))
        elif _NAME.fullmatch(name) and not is_local and (has_port or not colon):
            hosts |= Hosts(open=(f"{name}:{int(port)}" if has_port else name,))
        else:
            raise Problem(
                f"The input `allowed_hosts` has {entry!r}, which is neither a host's name nor a local port.",
                "Write `example.com`, `*.example.com`, `example.com:8443` or `localhost:5432`, with no scheme or path. "
                "For the open network, set `sandbox: false`.",
            )
    return hosts


def _canonical(name: str) -> str:
    with suppress(UnicodeError):
        name = name.encode("idna").decode()
    return name.lower().removesuffix(".")


def _fetch_domains(request: ToolRequest) -> list[str]:
    """Those that the rules for WebFetch name, with `*` for every host."""
    scopes = (named.rule.scope or "*" for named in request.named if named.rule.tool == "WebFetch")
    return [_canonical(scope.removeprefix("domain:").strip()) for scope in scopes]


def _reasons_to_keep_to_rules(request: ToolRequest, variables: Mapping[str, str]) -> Iterator[str]:
    if not request.tag_mode:
        yield "the run is in agent mode"
    if request.has_allow_list:
        yield "the workflow has an allow list"
    if telemetry(request, variables).has_credential:  # a command could read it from Claude Code's process
        yield "the agent holds a credential for OpenTelemetry"


def _obstacles(inputs: Inputs, request: ToolRequest, tools: ToolPolicy, cloud: bool) -> Iterator[str]:
    """What the sandbox would break, or could not keep from a shell."""
    if request.bypassed:
        yield "the workflow bypasses permissions"
    yield from (f"the workflow starts the MCP server {server.name}" for server in tools.servers if server.config)
    if "*" in _fetch_domains(request):
        yield "the workflow allows WebFetch for every host"
    if inputs.bypass_relay:
        yield "the agent holds a credential, by `bypass_relay`"
    if merge(request.project.settings, request.settings).get("apiKeyHelper"):
        yield "the agent holds the credential of `apiKeyHelper`"
    if cloud:
        yield "the agent holds a cloud provider's credential"


def _reasons_to_write_freely(request: ToolRequest, tools: ToolPolicy, fork: bool) -> Iterator[str]:
    """What grants writes to the forge. The relay cannot tell one program from another, so all commands get them."""
    for given in (*request.named, *request.inherited) if fork else request.inherited:
        if given.rule.covers_tool("Bash") or (given.rule.tool == "Bash" and _GH_COMMAND.match(given.rule.scope or "")):
            yield f"{given.source} allows {given.rule}"
    if request.bypassed:
        yield "the workflow bypasses permissions"
    for server in tools.servers:
        if server.config and "github" in server.name.lower():
            yield f"the workflow starts the MCP server {server.name}"


def _limits_on_editing(request: ToolRequest, tools: ToolPolicy) -> Iterator[str]:
    """A shell can edit, so a workflow that keeps the agent from editing gets none."""
    offered = {offer.name for offer in tools.tools}
    yield from (f"the tool {name} is not offered" for name in ("Bash", "Edit", "Write") if name not in offered)
    if request.permission_mode not in ("acceptEdits", "auto"):
        yield f"the permission mode is {request.permission_mode}"
