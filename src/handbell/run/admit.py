"""Admit: inputs, event, trigger and who may ask. Nothing is written before this passes."""

import asyncio
import importlib.util
import shutil
from collections.abc import AsyncIterator, Collection, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from handbell.auth.github import choose_token
from handbell.auth.model import model_secrets
from handbell.auth.tokens import GivenToken, Token, connect_as_job
from handbell.boot.pending_sdk import BUNDLED_CLI, pending_sdk
from handbell.checkout.revisions import branch_name
from handbell.checkout.state import find_directory, find_root
from handbell.claude.args import ClaudeArgs, parse_claude_args
from handbell.claude.project import load_servers
from handbell.claude.settings import CAPS_VARIABLE, load_settings, parse_caps
from handbell.delivery.reply import Reply
from handbell.domain.errors import Problem, Skip
from handbell.domain.inputs import Inputs
from handbell.domain.job import Job
from handbell.domain.thread import Account, Event
from handbell.events.access import Lookups, check_access
from handbell.events.parse import about_number, parse_event, read_payload
from handbell.events.request import AgentMode, Mode, Request, choose_mode, unused_inputs
from handbell.events.trigger import mentions_elsewhere
from handbell.forge.connect import connect
from handbell.forge.protocol import Forge
from handbell.policy.writes import protected_by
from handbell.run.connection import Connection, look_up_number, open_gate, read_ahead, with_reply
from handbell.runner.inputs import base_action_inputs, check_retired, given_inputs, readable_inputs
from handbell.runner.log import Log
from handbell.runner.services import Services
from handbell.trusted.plugins import check_plugins


async def admit(services: Services, cleanup: AsyncExitStack) -> tuple[Request, Connection]:
    job, log = services.job, services.log
    given = given_inputs(job.environment)
    inputs, mistakes = readable_inputs(given)
    job_tokens = (job.token, job.variable("ACTIONS_ID_TOKEN_REQUEST_TOKEN"))
    services.secrets.add(*inputs.secrets, *job_tokens, *model_secrets(job.environment))
    if job.variable("HANDBELL_ACTION") == "base":
        _raise_first(mistakes.values())
        return _admit_base_action(services, base_action_inputs(inputs, job))

    retired_warnings, retired_restriction = check_retired(given)
    for warning in retired_warnings:
        log.warning(warning)
    payload = await connect_as_job(services.http, job).translate_event(read_payload(job.event_path))
    event = about_number(parse_event(job.event_name, payload, job.actor), inputs)
    try:
        mode = choose_mode(event, inputs)
    except Skip:
        _raise_first(mistakes.values())
        if mentions_elsewhere(event, payload, inputs.trigger_phrase):
            log.warning(
                f"The agent does not answer a mention in a `{event.name}` event, unless the step has a `prompt`."
            )
        raise
    admission = Admission(services, Request(inputs=inputs, event=event, mode=mode), mistakes, cleanup)
    async with admission.explaining_problems():
        _raise_first([*mistakes.values(), retired_restriction])
        request = make_request(job, log, inputs, event, mode)
        token = admission.choose_token()
    gate = open_gate(services, token, inputs)
    forge = connect(services.http, job, token, gate=gate)
    connection = Connection(token, gate, forge, thread=read_ahead(services, request, token, forge))
    untrusted = await admission.check_actors(token, forge)
    async with admission.explaining_problems(token):
        await token.token()
    if event.is_by_number:
        request, connection = await look_up_number(services, request, connection)
    return replace(request, untrusted_actor=bool(untrusted)), with_reply(services, request, connection)


def _admit_base_action(services: Services, inputs: Inputs) -> tuple[Request, Connection]:
    """The base action reaches GitHub only with a token that the workflow put in the environment."""
    job = services.job
    if token := job.variable("GH_TOKEN") or job.variable("GITHUB_TOKEN"):
        services.secrets.add(token)
    event = Event(name=job.event_name, actor=Account(job.actor))
    request = make_request(job, services.log, inputs, event, AgentMode("the base action", None, inputs.prompt))
    given = GivenToken(token)
    connection = Connection(given, open_gate(services, given, inputs)) if token else Connection()
    return replace(request, is_base_action=True), connection


def _raise_first(problems: Iterable[Problem | None]) -> None:
    for problem in filter(None, problems):
        raise problem


class ExplainedProblem(Problem):
    """A problem that ends the run before it is admitted, with the comment in which the asker is told of it."""

    def __init__(self, problem: Problem, request: Request, reply: Reply) -> None:
        super().__init__(problem.cause, problem.remedy)
        self.request, self.reply = request, reply


@dataclass(frozen=True)
class Admission:
    services: Services
    request: Request
    unreadable: Collection[str]  # names of inputs
    cleanup: AsyncExitStack

    def choose_token(self) -> Token:
        token = choose_token(self.services, self.request.inputs)
        self.cleanup.push_async_callback(token.revoke)
        return token

    async def check_actors(self, token: Token, forge: Forge) -> list[Account]:
        """Checks with the job's own token, so a refused actor causes no minting. A member's is minted meanwhile."""
        job, request, clients = self.services.job, self.request, [forge]
        if job.token and not token.current:
            clients.insert(0, connect_as_job(self.services.http, job))
            if request.event.actor_is_member:
                minting = asyncio.create_task(token.token())
                # A failure is raised again at the token's next use.
                minting.add_done_callback(lambda task: task.cancelled() or task.exception())

        async def may_write(login: str) -> bool | None:
            for client in clients:
                if (answer := await client.can_write(login)) is not None:
                    return answer
            return None

        lookups = Lookups(may_write, clients[0].find_account, job.platform.establish_access)
        untrusted = await check_access(request.event, request.mode.trigger, request.inputs, lookups)
        for account in untrusted:
            self.services.log.warning(
                f"{account.login} has no write access, and is let in by `allowed_non_write_users`."
            )
        return untrusted

    @asynccontextmanager
    async def explaining_problems(self, token: Token | None = None) -> AsyncIterator[None]:
        """If a person with write access asked, a `Problem` is reported in a comment, with any token that works."""
        try:
            yield
        except Problem as problem:
            if reply := await self._reply(token):
                raise ExplainedProblem(problem, self.request, reply) from problem
            raise

    async def _reply(self, own: Token | None) -> Reply | None:
        services, job, inputs, event = self.services, self.services.job, self.request.inputs, self.request.event
        if not (event.subject and self.request.mode.asker) or inputs.dry_run or "dry_run" in self.unreadable:
            return None
        token: Token = GivenToken(job.token)
        with suppress(Problem, Skip):
            own = own or self.choose_token()
            if await self.check_actors(own, connect(services.http, job, own)):
                return None
            await own.token()
            token = own
        with suppress(Problem):
            forge = connect(services.http, job, token, gate=open_gate(services, token, inputs))
            if token.current and not await self.check_actors(token, forge):
                return Reply(services, self.request, forge)
        return None


def make_request(job: Job, log: Log, inputs: Inputs, event: Event, mode: Mode) -> Request:
    log.info(f"Mode: {mode.name}, because of {mode.why}.")
    directory = find_directory(job, inputs.working_directory)
    root = find_root(job, directory)
    if root is None and (mode.has_working_branch or inputs.commits_by_api):
        raise Problem(
            f"There is no git checkout in {directory}.",
            "Add an `actions/checkout` step before this one; if it has a `path`, give that as `working_directory`.",
        )
    args = validate(job, inputs, event)
    for warning in (*args.warnings, *unused_inputs(mode, event, inputs, job.platform)):
        log.warning(warning)
    claude = _find_claude(inputs.path_to_claude_code_executable, job)
    return Request(inputs=inputs, args=args, event=event, mode=mode, claude=claude, directory=directory, root=root)


def validate(job: Job, inputs: Inputs, event: Event) -> ClaudeArgs:
    """Files count as empty here, since their trusted versions have yet to be fetched."""
    args = parse_claude_args(inputs.claude_args)
    load_servers(args.mcp_configs, lambda path: "")
    load_settings([inputs.settings, *args.settings], lambda path: "")
    check_plugins(inputs)
    protected_by(inputs.protected_paths)
    parse_caps(job.variable(CAPS_VARIABLE))
    if event.subject:
        branch_name(inputs, event.subject, datetime.now(), "0" * 40)
    if inputs.bot_id and not inputs.bot_id.isdecimal():
        raise Problem(f"The input `bot_id` is {inputs.bot_id!r}, not a number.", "Give the account's id, or remove it.")
    if inputs.commits_by_api and (reason := job.platform.lacks.get("api_commits")):
        raise Problem(
            f"`use_commit_signing` cannot work here. {reason}", "Remove it, and set `ssh_signing_key` instead."
        )
    if inputs.dry_run and "github" in inputs.bypass_relay:
        raise Problem(
            "`dry_run` cannot hold back writes that `bypass_relay: github` sends past the relay.",
            "Remove one of the two.",
        )
    if inputs.tools:
        from handbell.tools.custom.declared import parse_tools_input  # YAML and JSON Schema are slow to load

        parse_tools_input(inputs.tools)
    return args


def _find_claude(given: str, job: Job) -> Path:
    """On a cold runner the program is there only after `wait_for_sdk`."""
    if given:
        found = shutil.which(job.workspace / Path(given).expanduser()) or shutil.which(given, path=job.variable("PATH"))
        if not found:
            raise Problem(
                f"`path_to_claude_code_executable` is {given!r}, where there is no program.",
                "Install Claude Code in an earlier step, or remove the input.",
            )
        return Path(found).absolute()
    if package := pending_sdk(job.environment):
        return package / BUNDLED_CLI
    sdk = importlib.util.find_spec("claude_agent_sdk")
    assert sdk and sdk.origin
    bundled = Path(sdk.origin).parent / BUNDLED_CLI
    if not bundled.is_file():
        raise Problem(
            "The SDK brings no Claude Code for this platform.",
            "Install it in an earlier step, and name it in `path_to_claude_code_executable`.",
        )
    return bundled
