"""The sandbox around a run's processes. `gather` builds it, since the plan depends on it, and `apply` enters it."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path

from handbell.auth.model import ModelAccess
from handbell.boot.pending_sdk import wait_for_sdk
from handbell.checkout.revisions import Revisions
from handbell.checkout.state import Checkout
from handbell.checkout.temporary import left_by_earlier_steps
from handbell.domain.errors import Problem
from handbell.domain.sandbox import Hosts, SandboxPolicy
from handbell.events.request import Request
from handbell.policy.sandbox import choose_sandbox, for_rehearsal, telemetry, without_sandbox
from handbell.policy.tool_request import ToolRequest
from handbell.relay.route import without_proxy
from handbell.relay.server import Relay
from handbell.runner.processes import Processes
from handbell.runner.services import Services
from handbell.sandbox.builder import Builder
from handbell.sandbox.denied_files import denied_files
from handbell.sandbox.environment import withheld_variables, without_variables
from handbell.sandbox.hosts import committed_registries, job_registries, service_ports, to_read, urls_in
from handbell.sandbox.layout import AgentPaths, lay_out
from handbell.sandbox.namespaces import Namespaces, SandboxUnavailable
from handbell.sandbox.network import Gateway
from handbell.sandbox.registries import Registries
from handbell.sandbox.tools_git import path_for_tools
from handbell.sandbox.withholding import untracked_in_workspace
from handbell.secrets.credential_files import common_dir
from handbell.secrets.hiding import machine_logins
from handbell.trusted.configuration import Configuration


class SandboxSetup:
    def __init__(
        self, services: Services, request: Request, relay: Relay, processes: Processes, cleanup: AsyncExitStack
    ) -> None:
        self._services, self._request = services, request
        self._relay, self._processes, self._cleanup = relay, processes, cleanup
        self._builder = Builder(services.job, processes, cleanup)
        self._namespaces: Namespaces | None = None
        self._gh_folder: Path | None = None
        self.persistent_folders: Sequence[Path] = ()

    async def prepare(self) -> None:
        subject = self._request.event.subject
        if self._is_likely(fork=bool(subject and subject.pull and subject.pull.is_fork)):
            await self._builder.prepare()

    async def named_registries(
        self, checkout: Checkout | None, revisions: Revisions | None, *, fork: bool
    ) -> list[str]:
        """The addresses that the job, the machine's settings and the trusted commit name."""
        if not self._is_likely(fork=fork):
            return []
        job = self._services.job
        trusted = revisions and (revisions.trusted or ("" if fork else revisions.start))
        committed = await committed_registries(checkout.git, trusted) if checkout and trusted else []
        return [*job_registries(job.environment), *committed]

    async def build(
        self,
        tools: ToolRequest,
        configuration: Configuration,
        checkout: Checkout | None,
        registries: Sequence[str],
        *,
        fork: bool,
        model: ModelAccess,
    ) -> SandboxPolicy:
        """The policy that is in force."""
        job, request, log = self._services.job, self._request, self._services.log
        cloud = model.direct and "model" not in request.inputs.bypass_relay
        policy = self._choose(tools, fork=fork, cloud=cloud)
        logins = {} if "github" in request.inputs.bypass_relay else machine_logins(job, self._services.secrets)
        if policy.applies:
            paths = self._agent_paths(tools, configuration, checkout)
            paths = replace(
                paths, machine_logins=logins, model_files=[Path(job.variable(name)) for name in model.needs]
            )
            if policy.withholds_secrets or request.untrusted_actor:
                paths = await self._with_files_to_hide(paths, tools, checkout)
            hosts = policy.hosts | to_read(registries) | service_ports(job.environment) | self._past_relay(model, tools)
            policy = await self._build(replace(policy, hosts=hosts), paths, registries, model)
        for path in () if policy.applies else logins:
            log.warning(
                f"The agent can read one of this run's credentials in {path}. The file is older than the job, so it "
                "is left as it is. Set `sandbox: true`, or use a credential that the machine does not keep."
            )
        return policy

    async def _build(
        self, policy: SandboxPolicy, paths: AgentPaths, named: Sequence[str], model: ModelAccess
    ) -> SandboxPolicy:
        services, job, env = self._services, self._services.job, self._relay.sandbox_env
        self._gh_folder = await self._relay.listen_for_gh(inside=True)
        paths = replace(paths, services=[*paths.services, *filter(None, [self._gh_folder])])
        try:
            self._builder.require_linux()
            await asyncio.to_thread(wait_for_sdk, job.environment)  # what lies under an overlay must not change
            view, hidden, removed_logins = lay_out(
                job, self._processes.env, paths, services.secrets.placeholders.values
            )
            files = self._relay.sandbox_files(model)
            view = replace(view, files={**view.files, **files})
            self._namespaces, method = await self._builder.build(view)
            pristine = await self._builder.prepare_pristine(method)
        except (SandboxUnavailable, OSError) as error:
            self._namespaces = None
            if policy.required:
                raise Problem(
                    f"`sandbox` is true, and this runner cannot build one ({error}).",
                    "Use a Linux machine with sudo or user namespaces, and no container job, or set `sandbox: auto`.",
                ) from None
            if self._request.untrusted_actor or policy.fork:
                self._services.log.warning(
                    f"There is no sandbox, although {policy.reason}: this runner cannot build one ({error}). "
                    "The agent's commands can reach any host. Set `sandbox: true` to stop such a run."
                )
            return without_sandbox(policy, f"this runner cannot build one ({error})")
        self.persistent_folders = view.persistent
        registries = Registries(named, pristine, self._processes, env, services.http, services.log)
        await Gateway(self._namespaces, self._relay, services.ledger, self._cleanup).serve(
            policy.hosts, registries.find
        )
        return replace(
            policy,
            reason=f"{policy.reason}; built {method}",
            hidden_files=tuple(hidden),
            removed_logins=tuple(removed_logins),
        )

    def launchers(self, outside: Processes, policy: SandboxPolicy) -> tuple[Processes, Processes]:
        """One for the agent, checks and handbell's git, whose settings the agent can change, and one for tools."""
        env = withheld_variables(self._services, outside.env)
        if not self._namespaces:
            return replace(outside, env=without_variables(env | outside.env, policy.withheld_variables)), outside
        env = without_variables(without_proxy({**env, **self._relay.sandbox_env}), policy.withheld_variables)
        if self._gh_folder:
            env["GH_CONFIG_DIR"] = str(self._gh_folder)
        if policy.withholds_secrets:
            path = path_for_tools(self._namespaces, self._builder.folder / "programs", self.persistent_folders, env)
            outside = replace(outside, env=outside.env | {"PATH": path})
        return replace(outside, env=env, sandbox=self._namespaces, before_exec=None), outside

    def _is_likely(self, *, fork: bool) -> bool:
        """From the inputs alone. The settings, which are read later, can rule the sandbox out but not in."""
        known = ToolRequest(args=self._request.args, tag_mode=self._request.mode.gives_tools)
        return self._choose(known, fork=fork, cloud=False).applies

    def _choose(self, tools: ToolRequest, *, fork: bool, cloud: bool) -> SandboxPolicy:
        request = self._request
        untrusted, bot = request.untrusted_actor, request.event.actor.is_bot
        policy = choose_sandbox(
            request.inputs,
            tools,
            self._services.job.environment,
            untrusted_actor=untrusted,
            fork=fork,
            cloud=cloud,
            bot=bot,
        )
        is_rehearsal = self._services.job.variable("HANDBELL_REHEARSAL")
        return for_rehearsal(policy, request.inputs, tools, cloud=cloud) if is_rehearsal else policy

    def _past_relay(self, model: ModelAccess, tools: ToolRequest) -> Hosts:
        job = self._services.job
        urls = [model.base_url, *model.fixed.values(), job.variable("ANTHROPIC_BASE_URL")] if model.direct else []
        urls += (job.server_url, job.api_url) if "github" in self._request.inputs.bypass_relay else ()
        hosts = to_read(urls_in(" ".join([*urls, *telemetry(tools, job.environment).endpoints])))
        return Hosts(open=hosts.readable, ports=hosts.ports)

    def _agent_paths(self, tools: ToolRequest, configuration: Configuration, checkout: Checkout | None) -> AgentPaths:
        request, env = self._request, self._processes.env
        added = configuration.settings.get("permissions", {}).get("additionalDirectories", ())
        return AgentPaths(
            claude=request.claude,
            directory=request.directory,
            git_dirs=[checkout.git_dir, common_dir(checkout.git_dir)] if checkout else [],
            added=[*request.args.passed("--add-dir"), *added],
            rules=[given.rule for given in tools.named],
            hooks=configuration.all_settings.get("hooks"),
            readable=[*tools.readable, *configuration.plugin_folders],
            services=[Path(env["SSH_AUTH_SOCK"]).parent] if request.inputs.ssh_signing_key else [],
        )

    async def _with_files_to_hide(self, paths: AgentPaths, tools: ToolRequest, checkout: Checkout | None) -> AgentPaths:
        job, request = self._services.job, self._request
        # A workflow in agent mode often leaves the agent a file there, and must work on a fork as it does otherwise.
        shows_temporary = request.mode.gives_context or not request.untrusted_actor
        temporary = left_by_earlier_steps(job) if shows_temporary else []
        untracked, ignored = await untracked_in_workspace(job, checkout)
        return replace(
            paths,
            readable=[*paths.readable, *temporary],
            denied=await denied_files(checkout.git, request.directory, tools.denied) if checkout else [],
            left_by_steps=[*temporary, *untracked],
            ignored=ignored,
        )
