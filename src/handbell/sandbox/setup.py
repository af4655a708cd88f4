"""The sandbox around a run's processes. `gather` builds it, since the plan depends on it, and `apply` enters it."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from handbell.auth.model import ModelAccess
from handbell.boot.pending_sdk import wait_for_sdk
from handbell.checkout.revisions import Revisions
from handbell.checkout.state import Checkout
from handbell.checkout.temporary import left_by_earlier_steps
from handbell.domain.errors import Problem
from handbell.domain.policy import Hosts, SandboxPolicy
from handbell.events.request import Request
from handbell.policy.sandbox import choose_sandbox, for_rehearsal, telemetry, without_sandbox
from handbell.policy.tool_request import ToolRequest
from handbell.relay.route import PROXY_VARIABLES
from handbell.relay.server import Relay
from handbell.runner.processes import Processes
from handbell.runner.services import Services
from handbell.sandbox.environment import held_back, without_variables
from handbell.sandbox.hidden_files import denied_files, untracked_in_workspace
from handbell.sandbox.layout import AgentPaths, lay_out
from handbell.sandbox.namespaces import Builder, Namespaces, SandboxUnavailable
from handbell.sandbox.network import Gateway
from handbell.sandbox.registries import (
    committed_registries,
    find_registries,
    job_registries,
    service_ports,
    to_read,
    urls_in,
)
from handbell.secrets.credential_files import common_dir
from handbell.secrets.hiding import machine_logins
from handbell.trusted.configuration import Configuration


@dataclass(frozen=True)
class Sandbox:
    namespaces: Namespaces
    env: Mapping[str, str]
    persistent_folders: Sequence[Path]


def launchers(
    services: Services, outside: Processes, policy: SandboxPolicy, sandbox: Sandbox | None
) -> tuple[Processes, Processes]:
    """One for the agent, checks and handbell's git, whose settings the agent can change, and one for tools."""
    env = held_back(services, outside.env) | {**(sandbox or outside).env}
    if not sandbox:
        return replace(outside, env=without_variables(env, policy.withheld_variables)), outside
    proxies = (name for name in env if name.lower() in PROXY_VARIABLES)  # inside, names lead to the relay
    env = without_variables(env, [*policy.withheld_variables, *proxies])
    if policy.withholds_secrets:
        path = sandbox.namespaces.path_for_tools(sandbox.persistent_folders, env)
        outside = replace(outside, env=outside.env | {"PATH": path})
    return replace(outside, env=env, sandbox=sandbox.namespaces, before_exec=None), outside


class SandboxSetup:
    """`env` has the variables for children in the sandbox."""

    def __init__(
        self, services: Services, request: Request, relay: Relay, env: Mapping[str, str], cleanup: AsyncExitStack
    ) -> None:
        self._services, self._request, self._relay, self._env, self._cleanup = services, request, relay, env, cleanup
        self._job, self._builder = services.job, Builder(services.job, relay.processes, cleanup)

    async def prepare(self) -> None:
        subject = self._request.event.subject
        if self._choose(None, fork=bool(subject and subject.pull and subject.pull.is_fork)).applies:
            await self._builder.prepare()

    async def registries(self, checkout: Checkout | None, revisions: Revisions | None, *, fork: bool) -> list[str]:
        """The addresses that the job, the machine's settings and the trusted commit name."""
        if not self._choose(None, fork=fork).applies:
            return []
        trusted = revisions and (revisions.trusted or ("" if fork else revisions.start))
        committed = await committed_registries(checkout.git, trusted) if checkout and trusted else []
        return [*job_registries(self._job.environment), *committed]

    async def build(
        self,
        tools: ToolRequest,
        configuration: Configuration,
        checkout: Checkout | None,
        registries: Sequence[str],
        *,
        fork: bool,
        model: ModelAccess,
    ) -> tuple[SandboxPolicy, Sandbox | None]:
        """The policy that is in force, and the sandbox if it applies."""
        bypass, log = self._request.inputs.bypass_relay, self._services.log
        policy = self._choose(tools, fork=fork, cloud=model.direct and "model" not in bypass)
        logins = {} if "github" in bypass else machine_logins(self._job, self._services.secrets)
        if policy.applies:
            hides = policy.withholds_secrets or self._request.untrusted_actor
            paths = replace(await self._paths(tools, configuration, checkout, hides=hides), machine_logins=logins)
            hosts = policy.hosts | to_read(registries) | self._direct(model, tools)
            try:
                return await self._build(replace(policy, hosts=hosts), paths, registries, model)
            except (SandboxUnavailable, OSError) as error:
                if policy.required:
                    raise Problem(
                        f"`sandbox` is true, and this runner cannot build one ({error}).",
                        "Use Linux with sudo or user namespaces, and no container job, or set `sandbox: auto`.",
                    ) from None
                if self._request.untrusted_actor or fork:
                    log.warning(
                        f"There is no sandbox, although {policy.reason}: this runner cannot build one ({error}). "
                        "The agent's commands can reach any host. Set `sandbox: true` to stop such a run."
                    )
                policy = without_sandbox(policy, f"this runner cannot build one ({error})")
        for path in logins:
            log.warning(
                f"The agent can read one of this run's credentials in {path}. The file is older than the job, so it "
                "is left as it is. Set `sandbox: true`, or use a credential that the machine does not keep."
            )
        return policy, None

    async def _build(
        self, policy: SandboxPolicy, paths: AgentPaths, named: Sequence[str], model: ModelAccess
    ) -> tuple[SandboxPolicy, Sandbox]:
        services, job, relay = self._services, self._job, self._relay
        self._builder.methods()  # raises where there is none
        for_gh = await relay.listen_for_gh(self._cleanup, in_sandbox=True)
        paths = replace(paths, model_files=[Path(job.variable(name)) for name in model.needs])
        await asyncio.to_thread(wait_for_sdk, job.environment)  # what lies under an overlay must not change
        view, hidden, logins_removed = lay_out(job, self._env, paths, services.secrets.placeholders.values)
        relay.trust.include(model)
        files, sockets = {**view.files, **relay.trust.sandbox_files()}, map(Path, for_gh.values())
        namespaces = await self._builder.build(replace(view, files=files, read_only=[*view.read_only, *sockets]))
        pristine = await self._builder.start_helper(namespaces.method)  # now, while sudo works
        find = partial(find_registries, services, named, pristine, namespaces.entries, relay.processes, self._env)
        await Gateway(namespaces, relay, services.ledger, find).serve(policy.hosts, self._cleanup)
        reason = f"{policy.reason}; built {namespaces.method}"
        policy = replace(policy, reason=reason, hidden_files=tuple(hidden), removed_logins=tuple(logins_removed))
        return policy, Sandbox(namespaces, {**self._env, **for_gh}, view.persistent)

    def _choose(self, tools: ToolRequest | None, *, fork: bool, cloud: bool = False) -> SandboxPolicy:
        """Without `tools`, from the inputs alone. The settings, which are read later, can rule it out but not in."""
        request, inputs = self._request, self._request.inputs
        tools = tools or ToolRequest(args=request.args, tag_mode=request.mode.gives_tools)
        asker = {"untrusted_actor": request.untrusted_actor, "bot": request.event.actor.is_bot}
        policy = choose_sandbox(inputs, tools, self._job.environment, fork=fork, cloud=cloud, **asker)
        return for_rehearsal(policy, inputs, tools, cloud=cloud) if self._job.variable("HANDBELL_REHEARSAL") else policy

    def _direct(self, model: ModelAccess, tools: ToolRequest) -> Hosts:
        """The services that are reached past the relay, with the job's own."""
        job = self._job
        urls = [model.base_url, *model.fixed.values(), job.variable("ANTHROPIC_BASE_URL")] if model.direct else []
        urls += (job.server_url, job.api_url) if "github" in self._request.inputs.bypass_relay else ()
        hosts = to_read(urls_in(" ".join([*urls, *telemetry(tools, job.environment).endpoints])))
        return Hosts(open=hosts.readable, ports=hosts.ports) | service_ports(job.environment)

    async def _paths(
        self, tools: ToolRequest, configuration: Configuration, checkout: Checkout | None, *, hides: bool
    ) -> AgentPaths:
        request, added = self._request, configuration.settings.get("permissions", {}).get("additionalDirectories", ())
        # A workflow in agent mode often leaves the agent a file there, and must work on a fork as it does otherwise.
        shows_temporary = hides and (request.mode.gives_context or not request.untrusted_actor)
        temporary = left_by_earlier_steps(self._job) if shows_temporary else []
        untracked, ignored = await untracked_in_workspace(self._job, checkout) if hides else ([], set())
        return AgentPaths(
            claude=request.claude,
            directory=request.directory,
            git_dirs=[checkout.git_dir, common_dir(checkout.git_dir)] if checkout else [],
            added=[*request.args.passed("--add-dir"), *added],
            rules=[given.rule for given in tools.named],
            hooks=configuration.all_settings.get("hooks"),
            readable=[*tools.readable, *configuration.plugin_folders, *temporary],
            denied=await denied_files(checkout.git, request.directory, tools.denied) if checkout and hides else [],
            services=[Path(self._env["SSH_AUTH_SOCK"]).parent] if request.inputs.ssh_signing_key else [],
            left_by_steps=[*temporary, *untracked],
            ignored=ignored,
        )
