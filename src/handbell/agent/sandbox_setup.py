"""The sandbox around a run's processes. `gather` builds it, since the plan depends on it, and `apply` moves in."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path

from handbell.agent.configuration import Configuration
from handbell.auth.model import ModelAccess
from handbell.boot.pending_sdk import wait_for_sdk
from handbell.credentials.credential_files import common_dir
from handbell.domain.errors import Problem
from handbell.domain.sandbox import Hosts, SandboxPolicy
from handbell.policy.sandbox import choose_sandbox, for_rehearsal, telemetry
from handbell.policy.tool_request import ToolRequest
from handbell.relay.inside import Inside
from handbell.relay.server import Relay
from handbell.request import Request
from handbell.runner.services import Services
from handbell.sandbox.builder import Builder
from handbell.sandbox.environment import without_secrets
from handbell.sandbox.hosts import from_addresses, from_job, from_lock_files
from handbell.sandbox.layout import Needs, lay_out
from handbell.sandbox.namespaces import Namespaces, SandboxUnavailable
from handbell.sandbox.processes import Processes
from handbell.sandbox.repositories import keep_git_settings
from handbell.sandbox.tools_git import path_for_tools
from handbell.workspace.checkout import Checkout
from handbell.workspace.denied import denied_files
from handbell.workspace.lock_files import download_addresses
from handbell.workspace.revisions import Revisions


class SandboxSetup:
    def __init__(
        self, services: Services, request: Request, relay: Relay, processes: Processes, cleanup: AsyncExitStack
    ) -> None:
        self._services, self._request = services, request
        self._relay, self._processes, self._cleanup = relay, processes, cleanup
        self._builder = Builder(services.job, processes, cleanup)
        self._namespaces: Namespaces | None = None
        self._gh_folder: Path | None = None
        self._lasting: Sequence[Path] = ()
        # What is learned later can only speak against it.
        known = ToolRequest(args=request.args, tag_mode=request.mode.gives_tools)
        self._is_likely = self._choose(known, fork=False, cloud=False).applies

    async def prepare(self) -> None:
        if self._is_likely:
            await self._builder.prepare()

    async def find_hosts(self, checkout: Checkout | None, revisions: Revisions | None) -> Hosts:
        if not self._is_likely:
            return Hosts()
        trusted = revisions.trusted or revisions.start if revisions else ""
        locked = await download_addresses(checkout.git, trusted) if checkout and trusted else []
        return from_lock_files(locked) | from_job(self._services.job.environment)

    async def build(
        self,
        tools: ToolRequest,
        configuration: Configuration,
        checkout: Checkout | None,
        hosts: Hosts,
        *,
        fork: bool,
        model: ModelAccess,
    ) -> SandboxPolicy:
        """What is in force."""
        job, request = self._services.job, self._request
        cloud = model.direct and "model" not in request.inputs.bypass_relay
        policy = self._choose(tools, fork=fork, cloud=cloud)
        policy = replace(policy, fork=fork)
        if not policy.applies:
            return policy
        hosts = policy.hosts | hosts | self._past_relay(model, tools)
        inside = Inside(self._relay, hosts, self._services.ledger)
        self._gh_folder = await self._relay.listen_for_gh(inside=True)
        needs = self._needs(tools, configuration, checkout)
        if policy.shell and checkout:
            denied = await denied_files(checkout.git, request.directory, tools.denied)
            needs = replace(needs, denied=denied)
        try:
            self._builder.require_linux()
            await asyncio.to_thread(wait_for_sdk, job.environment)  # what lies under an overlay must not change
            view = lay_out(job, self._processes.env, needs, self._relay.placeholders.values)
            self._namespaces, way = await self._builder.build(view, inside.addresses)
        except (SandboxUnavailable, OSError) as error:
            if policy.required:
                raise Problem(
                    f"`sandbox` is true, and this runner cannot build one ({error}).",
                    "Use a Linux machine with sudo or user namespaces, and no container job, or set `sandbox: auto`.",
                ) from None
            return SandboxPolicy(reason=f"this runner cannot build one ({error})", fork=fork)
        self._lasting = view.lasting
        await inside.serve(self._namespaces, self._cleanup)
        self._cleanup.enter_context(keep_git_settings(job, view.lasting, needs.git_dirs, self._services.log))
        self._cleanup.push_async_callback(self._move_out)
        return replace(policy, reason=f"{policy.reason}; built {way}", hosts=hosts)

    def move_in(self, policy: SandboxPolicy) -> None:
        """From here on every child starts inside, handbell's own git too, as the agent can set what git runs."""
        processes = self._processes
        processes.sandbox = self._namespaces
        env = without_secrets(processes.env, self._services.job) if policy.shell else processes.env
        processes.sandbox_env = env | ({"GH_CONFIG_DIR": str(self._gh_folder)} if self._gh_folder else {})
        if policy.shell and self._namespaces:
            folder = self._builder.folder / "programs"
            path = path_for_tools(self._namespaces, folder, self._lasting, processes.sandbox_env)
            processes.env = processes.env | {"PATH": path}

    async def _move_out(self) -> None:
        await self._processes.end_all()
        self._processes.sandbox = None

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
        return from_addresses([*urls, *telemetry(tools, job.environment).endpoints])

    def _needs(self, tools: ToolRequest, configuration: Configuration, checkout: Checkout | None) -> Needs:
        request, env = self._request, self._processes.env
        added = configuration.settings.get("permissions", {}).get("additionalDirectories", ())
        sockets = [self._gh_folder]
        if request.inputs.ssh_signing_key:
            sockets.append(Path(env["SSH_AUTH_SOCK"]).parent)
        return Needs(
            claude=request.claude,
            directory=request.directory,
            git_dirs=[checkout.git_dir, common_dir(checkout.git_dir)] if checkout else [],
            added=[*request.args.passed("--add-dir"), *added],
            rules=[given.rule for given in tools.named],
            hooks=configuration.all_settings.get("hooks"),
            readable=[*tools.readable, *configuration.plugin_folders],
            services=[*filter(None, sockets)],
        )
